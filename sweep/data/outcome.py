"""Classifies each value of the outcome column as an event or a non-event."""

import re
from collections import Counter

import numpy as np
import tomlkit

from sweep.config.data import Constant, DataSettings
from sweep.data.checks.missing_codes import is_conventional_code
from sweep.data.decisions import DecisionRequiredError, SafeChoice
from sweep.data.filters.conditions import match_constants
from sweep.data.schema.cells import BOOLEAN_VALUES, format_cell, get_level_key, normalize_text
from sweep.data.schema.columns import MAX_DISCRETE_LEVELS, Column, format_examples, is_zero_one
from sweep.data.schema.numbers import read_numbers
from sweep.data.table import Table
from sweep.errors import InputError

# These patterns only rank the proposals of `sweep init`. A run never classifies a value by its text.
_UNKNOWN_STATUS = re.compile(
    r"unk|not (known|recorded|available|done|assessed|reported|stated)|no (data|info|record|follow)|lost|ltfu|missing"
    r"|withdr|refus|declin|pending|censor|unclear|uncertain|undeterm|indeterm|drop|unbek|onbek|inconnu|desconoc"
)
_NON_EVENT_STATUS = re.compile(
    r"\b(alive|living|surviv\w*|discharged?|home|recover\w*|healthy|none|negative|no|nein|nee|non"
    r"|lebt|lebend|überlebt|levend|in leven|vivante?|viv[oa])\b"
)
_MIN_ORDINAL_NON_EVENTS = 3


def find_events(table: Table, column: Column, data: DataSettings, is_included: np.ndarray, strict: bool) -> np.ndarray:
    """Return whether each row of the outcome `column` is an event, shape (row,).

    Without `data.positive`, the rows marked in `is_included` must be 0/1 or yes/no. With `strict`, a value of
    `data.positive` that the column lacks is an error.
    """
    if column.kind == "blank":
        raise InputError(f"The outcome '{column.name}' is missing in every row. Check data.outcome.")
    if data.positive is None:
        return _find_binary_events(table, column, is_included)
    is_event = match_constants(column, _to_list(data.positive), "data.positive", strict=strict)
    if not is_event.any():
        raise InputError(
            f"The outcome has one class only: no row of '{column.name}' is {data.positive!r}. "
            f"Choose data.positive from {format_examples(column.list_values(), 12)}."
        )
    return is_event


def check_disjoint_classes(column: Column, data: DataSettings, is_event: np.ndarray) -> None:
    """Reject a value of the outcome `column` that is an event and is also listed in `data.negative`."""
    is_negative = match_constants(column, _to_list(data.negative), "data.negative", strict=False)
    if overlap := _count_values(column, is_negative & is_event):
        raise InputError(
            f"data.negative lists {format_examples(list(overlap))}, which is the event in '{column.name}'. "
            "Remove it from data.negative or from data.positive."
        )


def check_non_events(column: Column, data: DataSettings, is_non_event: np.ndarray) -> tuple[str, ...]:
    """Return the non-event values of the outcome `column`, with their codes if it is labelled.

    `is_non_event`, shape (row,), marks the included rows that have neither the event nor a competing event. Raises
    DecisionRequiredError unless `data.negative` lists all their values, or is unset and they have a single value.
    """
    declared = _to_list(data.negative)
    is_declared = match_constants(column, declared, "data.negative", strict=False)
    undeclared = _count_values(column, is_non_event & ~is_declared)
    if len(undeclared) > (1 if data.negative is None else 0):
        listed = ", ".join(f"'{value[:40]}' ({count:,} rows)" for value, count in undeclared.most_common(12))
        missing_key = f"data.columns.{tomlkit.key(column.name).as_string()}.missing"
        hint = f"List non-events in data.negative, and values that mean an unknown outcome in {missing_key}."
        if data.horizon is not None:
            hint = (
                "List the values that mean censoring in data.negative, and select those that prevent the event, such "
                "as death from another cause, with data.competing."
            )
        if declared and not is_declared.any():
            hint = (
                f"No row has the non-event {format_examples(list(map(format_cell, declared)))}, so the table may code "
                f"the outcome another way, with another value as the event. {hint}"
            )
        raise DecisionRequiredError(
            f"The outcome '{column.name}' has values that are not declared as the event or as non-events: {listed}. "
            f"{hint} Events belong in data.positive.",
            _propose_choices(column, data, undeclared),
        )
    values = [*map(format_cell, declared), *undeclared]
    keys = set(map(get_level_key, values))
    return (*values, *(code for code, label in column.labels.items() if get_level_key(label) in keys))


def _find_binary_events(table: Table, column: Column, is_included: np.ndarray) -> np.ndarray:
    codes = read_numbers(table.get_cells(column.name, "data.outcome"))
    if codes.invalid_strings and not column.labels:
        is_event, is_binary = column.values == 1, column.kind == "yes/no"
    else:
        is_event = codes.values == 1
        one_means_no = BOOLEAN_VALUES.get(get_level_key(column.labels.get("1", "1"))) == 0
        is_binary = not codes.invalid_strings and not one_means_no and is_zero_one(codes.values[is_included])
    if not is_binary:
        values = [f"{code} = {label}" for code, label in column.labels.items()] or column.list_values()
        raise InputError(
            f"The outcome '{column.name}' holds {format_examples(values, 12)}, so the event is ambiguous. "
            "Name the value or values in data.positive (--positive), and any that mean an unknown outcome in "
            f"data.columns.{tomlkit.key(column.name).as_string()}.missing."
        )
    return is_event


def _to_list(constants: Constant | list[Constant] | None) -> list[Constant]:
    if constants is None:
        return []
    return constants if isinstance(constants, list) else [constants]


def _count_values(column: Column, mask: np.ndarray) -> Counter[str]:
    """Count the rows of each value under `mask`, in sorted order. The values are written as in a study."""
    names = ("no", "yes") if column.kind == "yes/no" else column.levels
    values, counts = np.unique(column.values[mask], return_counts=True)
    written = [names[int(value)] if names else format_cell(value) for value in values.tolist()]
    return Counter(dict(zip(written, counts.tolist(), strict=True)))


def _propose_choices(column: Column, data: DataSettings, undeclared: Counter[str]) -> tuple[SafeChoice, ...]:
    """Propose the clear non-events as `data.negative`, and the other values as missing or as competing events."""
    is_numeric = column.kind == "number"
    if not is_numeric and len(undeclared) > MAX_DISCRETE_LEVELS:
        return ()
    unknown = _find_numeric_codes(undeclared) if is_numeric else _search_values(_UNKNOWN_STATUS, undeclared)
    known = Counter({value: count for value, count in undeclared.items() if value not in unknown})
    negative = [] if data.negative is not None else _guess_non_events(column, data, known or undeclared)
    if data.horizon is not None and not is_numeric:
        negative += [value for value in unknown if value not in negative]  # follow-up ended: censoring
    remaining = [value for value in undeclared if value not in negative]
    competing = [value for value in remaining if value in known and data.horizon and data.competing is None]
    missing = [value for value in remaining if value not in competing]

    def to_constants(values: list[str]) -> list[Constant]:
        return [tomlkit.value(value).unwrap() if is_numeric else value for value in values]

    choices = []
    if negative:
        meaning = "censoring" if data.horizon else "non-events"
        choices.append(SafeChoice(("data", "negative"), to_constants(negative), f"taken as {meaning}"))
    if competing:
        condition = f"`{column.name}` in {to_constants(competing)!r}"
        reason = "taken as competing events; move censoring to data.negative"
        choices.append(SafeChoice(("data", "competing"), condition, reason))
    if missing:
        reason = "taken as an unknown outcome, so these rows are excluded; move any non-event to data.negative"
        choices.append(SafeChoice(("data", "columns", column.name, "missing"), to_constants(missing), reason))
    return tuple(choices)


def _search_values(pattern: re.Pattern[str], values: Counter[str]) -> list[str]:
    return [value for value in values if pattern.search(normalize_text(value))]


def _find_numeric_codes(values: Counter[str]) -> list[str]:
    """Return the conventional missing codes that do not continue the scale of the other values."""
    numbers = set(map(float, values))
    return [value for value in values if is_conventional_code(float(value)) and float(value) - 1 not in numbers]


def _guess_non_events(column: Column, data: DataSettings, counts: Counter[str]) -> list[str]:
    most_frequent = counts.most_common(1)[0][0]
    if column.kind != "number":
        return _search_values(_NON_EVENT_STATUS, counts) or [most_frequent]
    numbers = np.array(list(map(float, counts)))
    events = column.values[match_constants(column, _to_list(data.positive), "data.positive", strict=False)]
    is_one_sided = (numbers < events.min()).all() or (numbers > events.max()).all()
    if is_one_sided and len(numbers) >= _MIN_ORDINAL_NON_EVENTS and data.horizon is None:
        return list(counts)  # an ordinal scale that data.positive dichotomizes
    return ["0" if "0" in counts else most_frequent]
