"""The base class of every table in a study file."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from sweep.errors import InputError

_MAX_LISTED_NAMES = 20
_MAX_LISTED_ERRORS = 30


class Settings(BaseModel):
    """Immutable and strictly typed. An unknown key is an error that suggests the closest known key."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            problems = [f"unknown key '{key}'. {suggest_name(str(key), known)}" for key in values if key not in known]
            if problems:
                raise ValueError(" Also: ".join(problems))
        return values


def suggest_name(name: str, known: list[str]) -> str:
    """Return a sentence that suggests the entry of `known` closest to the mistyped `name`, or lists the entries."""
    by_casefold = {candidate.casefold(): candidate for candidate in known}
    if closest := get_close_matches(name.casefold(), by_casefold, n=1):
        return f"Did you mean '{by_casefold[closest[0]]}'?"
    return f"Choose from: {', '.join(known[:_MAX_LISTED_NAMES])}{', …' if len(known) > _MAX_LISTED_NAMES else '.'}"


def parse_settings[T: Settings](settings_type: type[T], values: dict[str, Any], name: str) -> T:
    """Validate `values` as `settings_type`. Raises an InputError, headed by `name`, that lists every invalid key."""
    try:
        return settings_type.model_validate(values)
    except ValidationError as error:
        problems = list(dict.fromkeys(map(_format_error, error.errors())))
        raise InputError("\n  ".join([f"{name} cannot be used:", *problems[:_MAX_LISTED_ERRORS]])) from None


def _format_error(error: Any) -> str:
    # A key is `table.key`, with two more parts under `columns`. Later parts name list items and union members.
    location = error["loc"]
    depth = location.index("columns") + 3 if "columns" in location[:2] else 2
    key = ".".join(part for part in location[:depth] if isinstance(part, str))
    if error["type"] == "missing":
        return f"{key} is missing: add it."
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if not isinstance(error["input"], dict):
        problem += f" (found {error['input']!r:.60})"
    return f"{key}: {problem}" if key else problem
