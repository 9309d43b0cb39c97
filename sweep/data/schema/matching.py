"""Reads a column as an existing variable, under any spelling of its values."""

from dataclasses import dataclass, field

import numpy as np

from sweep.data.cohort import Variable
from sweep.data.readers.source import Cells
from sweep.data.schema.cells import (
    BOOLEAN_VALUES,
    NUMERIC_MISSING_STRINGS,
    get_level_key,
    get_unpadded_key,
    match_level_keys,
    parse_number_candidates,
    strip_cell,
)
from sweep.data.schema.numbers import read_numbers
from sweep.errors import InputError


@dataclass(frozen=True)
class MatchedColumn:
    """A column read as a variable.

    Attributes:
        values: Shape (row,): the number or the level index. NaN where the cell is missing or unmatched.
        unmatched: By row index, the text of each cell that is neither missing nor a value of the variable's type.
    """

    values: np.ndarray
    unmatched: dict[int, str] = field(default_factory=dict)


def match_variable(cells: Cells, variable: Variable) -> MatchedColumn:
    """Read `cells` as `variable`. Raises InputError if their number format or their coding is ambiguous."""
    if variable.levels:
        return _look_up_cells(cells, _map_levels_to_indices(variable))
    value_by_key = _map_strings_to_numbers(variable)
    is_labeled_indicator = not variable.measured and (variable.labels or cells.labels)
    if not is_labeled_indicator:
        numbers = read_numbers(cells, allow_infinite=True)  # the checks of the model invalidate only that row
        if numbers.problem:
            raise InputError(numbers.problem)
        if not numbers.invalid_strings:
            return MatchedColumn(numbers.values)
        value_by_key |= _map_cells_to_numbers(cells, numbers.values)
    elif not variable.labels and not any(get_level_key(label) in BOOLEAN_VALUES for label in cells.labels.values()):
        return MatchedColumn(read_numbers(cells).values)
    column = _look_up_cells(cells, value_by_key | dict.fromkeys(NUMERIC_MISSING_STRINGS, np.nan))
    if is_labeled_indicator and "0" in map(get_level_key, column.unmatched.values()):
        codes = ", ".join(f"{code} = {label}" for code, label in variable.labels)
        raise InputError(
            f"Column '{cells.name}' holds '0', but the model was trained on the codes {codes}. Recode the column."
        )
    return column


def _map_levels_to_indices(variable: Variable) -> dict[str, float]:
    """Return the level index for the key of each level, of its code and of its yes/no synonyms."""
    indices = {get_level_key(level): float(index) for index, level in enumerate(variable.levels)}
    codes = {code: indices[get_level_key(label)] for code, label in variable.labels if get_level_key(label) in indices}
    index_by_boolean = {BOOLEAN_VALUES[key]: index for key, index in indices.items() if key in BOOLEAN_VALUES}
    if len(index_by_boolean) < 2:
        return codes | indices
    synonyms = {
        key: index_by_boolean[boolean]
        for key, boolean in BOOLEAN_VALUES.items()
        if not (variable.labels and key.isdigit())  # 0 and 1 could conflict with the variable's own codes
    }
    return synonyms | codes | indices


def _map_strings_to_numbers(variable: Variable) -> dict[str, float]:
    """Return the number for the key of each value label, code and yes/no string of a numeric variable."""
    labels = {code: get_level_key(label) for code, label in variable.labels}
    if variable.measured or not any(label in BOOLEAN_VALUES for label in labels.values()):
        candidates = {label: parse_number_candidates(code) for code, label in labels.items()}
        number_by_label = {label: numbers["."] for label, numbers in candidates.items() if "." in numbers}
        return number_by_label if variable.measured else BOOLEAN_VALUES | number_by_label
    codes = {code: BOOLEAN_VALUES[label] for code, label in labels.items() if label in BOOLEAN_VALUES}
    # If 1 is the code for no, a 0 must stay unmatched: it shows that the table has another coding.
    has_conflict = any(BOOLEAN_VALUES.get(code, boolean) != boolean for code, boolean in codes.items())
    return {key: boolean for key, boolean in BOOLEAN_VALUES.items() if not (has_conflict and key.isdigit())} | codes


def _map_cells_to_numbers(cells: Cells, values: np.ndarray) -> dict[str, float]:
    """Return the number for the key of each distinct cell that `values`, of shape (row,), has a number for."""
    strings, indices = cells.distinct
    numbers = np.empty(len(strings))
    numbers[indices] = values
    return {get_level_key(text): number for text, number in zip(strings, numbers, strict=True) if np.isfinite(number)}


def _look_up_cells(cells: Cells, value_by_key: dict[str, float]) -> MatchedColumn:
    """Map each cell to its value. A value label takes precedence over its code, which may differ between files."""
    strings, indices = cells.distinct
    missing_keys = cells.cell_format.missing_keys
    has_matching_labels = any(get_level_key(label) in value_by_key for label in cells.labels.values())
    values = np.full(len(strings), np.nan)
    unmatched_strings = {}
    codes = [get_level_key(text) for text in strings]
    labels = [cells.labels.get(code, text) for code, text in zip(codes, strings, strict=True)]
    keys = match_level_keys([get_level_key(label) for label in labels], value_by_key)
    for index, (code, label, key) in enumerate(zip(codes, labels, keys, strict=True)):
        if key in value_by_key:
            values[index] = value_by_key[key]
        elif key in missing_keys or code in missing_keys or get_unpadded_key(code) in missing_keys:
            continue
        elif code in value_by_key and not has_matching_labels:
            values[index] = value_by_key[code]
        else:
            unmatched_strings[index] = strip_cell(label)
    unmatched_rows = np.flatnonzero(np.isin(indices, list(unmatched_strings)))
    return MatchedColumn(values[indices], {row: unmatched_strings[indices[row]] for row in unmatched_rows.tolist()})
