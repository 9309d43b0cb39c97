"""Ambiguities that a study must settle, each with the safe choice that `sweep init` writes."""

from dataclasses import dataclass
from typing import Any

from sweep.errors import InputError


@dataclass(frozen=True)
class SafeChoice:
    """A value for one study key. A list extends the list that the key already holds."""

    key: tuple[str, ...]  # such as ("data", "columns", "age", "missing")
    value: Any
    reason: str


class DecisionRequiredError(InputError):
    """The study is rejected until it settles an ambiguity. Applying `choices` settles it."""

    def __init__(self, message: str, choices: tuple[SafeChoice, ...] = ()) -> None:
        super().__init__(message)
        self.choices = choices
