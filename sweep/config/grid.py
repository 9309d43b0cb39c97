"""The `[grid]` table."""

from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from sweep.config.base import Settings

MAX_UNITS, MAX_MEMBERS, MAX_AXIS_LENGTH, MAX_CANDIDATES = 1024, 200, 10_000, 1_000_000
AUTO_DECAY = (0.4, 0.6, 0.9, 1.4)  # multiples of √(rows · p · (1 − p)), for cross-entropy and tanh


def _expand_integer_range(value: Any) -> Any:
    """Accept a list, one number, or { from = 1, to = 25 }."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if set(value) != {"from", "to"} or not all(
        type(end) is int and 0 <= end <= MAX_AXIS_LENGTH for end in value.values()
    ):
        raise ValueError(f"a range is written {{ from = 1, to = 25 }}, with integers up to {MAX_AXIS_LENGTH}")
    return list(range(value["from"], value["to"] + 1))


def _expand_log_range(value: Any) -> Any:
    """Accept a list, one number, or { from = 1, to = 100, steps = 85 }."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    start, stop, steps = value.get("from"), value.get("to"), value.get("steps")
    if len(value) != 3 or type(steps) is not int or not {type(start), type(stop)} <= {int, float}:
        raise ValueError("a range is written { from = 1, to = 100, steps = 85 }")
    if not (0 < value["from"] < np.inf and 0 < value["to"] < np.inf and 1 <= steps <= MAX_AXIS_LENGTH):
        raise ValueError(f"a logarithmic range needs from and to above 0, and 1 to {MAX_AXIS_LENGTH} steps")
    # Rounded, so that the study is the same on every machine.
    return [float(f"{number:.12g}") for number in np.geomspace(value["from"], value["to"], steps)]


def _parse_architecture(value: Any) -> Any:
    layers = value if isinstance(value, list) else [value]
    if layers in ([0], []):
        return []
    if len(layers) > 2 or not all(type(units) is int and 1 <= units <= MAX_UNITS for units in layers):
        raise ValueError(f"write 0 (no hidden layer), 1 to {MAX_UNITS} units, or two layers such as [8, 4]")
    return layers


def _parse_auto_decay(value: Any) -> Any:
    if isinstance(value, str) and value != "auto":
        raise ValueError('write "auto", a list of numbers, { from = 1, to = 100, steps = 85 } or { multiples = … }')
    return None if value == "auto" else value


def _get_decay_form(value: Any) -> str:
    is_multiples = isinstance(value, DecayMultiples) or (isinstance(value, dict) and "multiples" in value)
    return "multiples" if is_multiples else "absolute"


Axis = Field(min_length=1, max_length=MAX_AXIS_LENGTH)
Architecture = Annotated[list[int], BeforeValidator(_parse_architecture)]
Decays = Annotated[list[Annotated[float, Field(ge=0, le=1e12)]], BeforeValidator(_expand_log_range), Axis]


class DecayMultiples(Settings):
    """Weight decay in multiples of √(rows · p · (1 − p)) of each training set."""

    multiples: Decays


DecayForms = Annotated[
    Annotated[Decays, Tag("absolute")] | Annotated[DecayMultiples, Tag("multiples")], Discriminator(_get_decay_form)
]


class GridSettings(Settings):
    """The hyperparameters to search. `weight_decay` is None for "auto"."""

    hidden: Annotated[list[Architecture], BeforeValidator(_expand_integer_range), Axis] = Field(
        [[], [4], [14]], description="Architectures: 0 for no hidden layer, 14, or [8, 4]; or { from, to }"
    )
    weight_decay: Annotated[DecayForms | None, BeforeValidator(_parse_auto_decay)] = Field(
        None,
        description='"auto"; absolute values, as a list or { from, to, steps } on a log scale; or either form in '
        '{ multiples = … }, in the units of "auto"',
    )
    ensemble: Annotated[
        list[Annotated[int, Field(ge=1, le=MAX_MEMBERS)]], BeforeValidator(_expand_integer_range), Axis
    ] = Field([1, 2, 4], description="Ensemble sizes; or { from, to }")
    step_size: Annotated[list[Annotated[float, Field(gt=0)]], BeforeValidator(_expand_log_range), Axis] = Field(
        [0.03], description="Step sizes to try, with `sgd`"
    )
    passes: Annotated[
        list[Annotated[int, Field(ge=1, le=MAX_AXIS_LENGTH)]], BeforeValidator(_expand_integer_range), Axis
    ] = Field([40], description="Numbers of epochs to try, with `sgd`")
    strategy: Literal["exhaustive", "race"] = Field(
        "exhaustive", description="`race` prunes candidates that can no longer be the best"
    )
    metric: Literal["auc", "log_loss"] = Field(
        "auc", description="The validation score that selects the best candidate"
    )

    @property
    def has_relative_decay(self) -> bool:
        """Whether the decays are multiples of √(rows · p · (1 − p)): "auto" or { multiples = … }."""
        return not isinstance(self.weight_decay, list)

    @property
    def listed_decays(self) -> list[float] | None:
        """The absolute values or the multiples, or None for "auto"."""
        return self.weight_decay.multiples if isinstance(self.weight_decay, DecayMultiples) else self.weight_decay

    @field_validator("hidden", "weight_decay", "ensemble", "step_size", "passes")
    @classmethod
    def _reject_duplicates(cls, axis: Any) -> Any:
        values = axis.multiples if isinstance(axis, DecayMultiples) else axis
        if values and len(set(map(str, values))) < len(values):
            raise ValueError("a value is listed twice")
        return axis

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        axes = (self.hidden, self.listed_decays or AUTO_DECAY, self.ensemble, self.step_size, self.passes)
        if (size := prod(map(len, axes))) > MAX_CANDIDATES:
            raise ValueError(f"{size:,} candidates are over the limit of {MAX_CANDIDATES:,}: shorten an axis")
        return self
