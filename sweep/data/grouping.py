"""Keeps the rows of one patient, and copies of one row, on the same side of every split."""

from dataclasses import dataclass, replace

import numpy as np

from sweep.data.checks.duplicates import find_copies, find_partial_copies
from sweep.data.checks.identifiers import has_repeats, is_identifier, is_patient_name
from sweep.data.checks.repeated_patients import could_be_key, find_unlinked_columns, sample_rows, score_patient_key
from sweep.data.column_selection import ColumnDecision, ColumnSelector
from sweep.data.decisions import DecisionRequiredError, SafeChoice
from sweep.data.row_selection import RowSelection
from sweep.data.schema.columns import Column, format_examples, read_column
from sweep.errors import InputError


@dataclass(frozen=True)
class Grouping:
    """Codes that are equal for rows that belong together. Each array has one entry per included row, or is None."""

    groups: np.ndarray | None  # folds.group merged with copies: these share every fold
    patients: np.ndarray | None  # patients merged with copies: these do not cross the holdout
    identifier_names: tuple[str, ...]  # variables that are identifiers once copies are disregarded
    notes: tuple[str, ...]


def group_rows(
    selection: RowSelection,
    selector: ColumnSelector,
    decisions: list[ColumnDecision],
    ids: Column | None,
    groups: Column | None,
) -> Grouping:
    """Find the copies and the repeated patients among the included rows of `selection`.

    `ids` and `groups` are the columns of `data.id` and `folds.group`. Raises DecisionRequiredError if a patient's
    rows could fall in different folds, and InputError if they must be merged into one row.
    """
    rows = np.flatnonzero(selection.is_included)
    variables = [decision.column for decision in decisions if not decision.exclusion_reason]
    variable_names = {column.name for column in variables}
    keys = _list_key_candidates(selection, decisions, rows)
    _reject_long_format(selection, selector, decisions, keys, rows)
    if ids is not None and groups is None and has_repeats(ids.take(rows)):
        raise _make_group_error(ids, rows, f"data.id '{ids.name}' repeats", groups)

    values, outcome = [column.take(rows).values for column in variables], selection.outcome[rows]
    copies = find_copies(values, outcome)
    group_codes = None if groups is None else _encode_column(groups, rows)
    compared = [Column(selection.data.outcome, "number", selection.outcome.astype(float)), *variables]
    keys = [key for key in keys if key.name not in selector.allowed | (selector.categorical & variable_names)]
    if key := _find_patient_key(keys, compared, rows, _merge_codes(group_codes, copies)):
        cause = f"Column '{key.name}' identifies patients who have several rows"
        raise _make_group_error(key, rows, cause, groups, " If it does not identify patients, add it to data.allow.")

    notes = []
    patient_codes = None
    if groups is None:
        copies = _add_partial_copies(copies, values, outcome)
        for key in filter(_is_patient_identifier, keys):
            if _crosses_units(key, rows, np.arange(len(rows)) if copies is None else copies):
                notes.append(f"The identifier '{key.name}' repeats. Rows with the same value share a fold.")
                patient_codes = group_codes = _merge_codes(group_codes, _encode_column(key, rows))
    elif ids is not None and _crosses_units(ids, rows, _encode_column(groups, rows)):
        notes.append(
            f"Some values of '{ids.name}' occur in several groups of '{groups.name}'. If they are "
            f'the same patients, set folds.group = "{ids.name}".'
        )
    elif selection.data.holdout:
        # Groups may be centres, which a holdout by date has to cross.
        group_keys = [key for key in keys if key.name == groups.name]
        are_patients = _is_patient_identifier(groups) or _find_patient_key(group_keys, compared, rows, None)
        patients = groups if are_patients else ids
        patient_codes = None if patients is None else _encode_column(patients, rows)

    identifier_names: tuple[str, ...] = ()
    if copies is not None:
        original_rows = rows[np.unique(copies, return_index=True)[1]]
        candidates = [column for column in variables if not selector.is_requested(column.name)]
        identifier_names = tuple(column.name for column in candidates if is_identifier(column.take(original_rows)))
        notes.append(
            f"{len(rows) - len(original_rows):,} row(s) are copies of other rows or repeat their patient, which "
            f"leaves {len(original_rows):,} distinct ones. Duplicates share a fold."
        )
    return Grouping(
        _merge_codes(group_codes, copies), _merge_codes(patient_codes, copies), identifier_names, tuple(notes)
    )


def _add_partial_copies(copies: np.ndarray | None, values: list[np.ndarray], outcome: np.ndarray) -> np.ndarray | None:
    """Extend `copies` with the partial copies among the distinct rows; exact ones would count as evidence."""
    if copies is None:
        return find_partial_copies(values, outcome)
    _, original_rows, original_of_row = np.unique(copies, return_index=True, return_inverse=True)
    partial_copies = find_partial_copies([column[original_rows] for column in values], outcome[original_rows])
    return copies if partial_copies is None else partial_copies[original_of_row]


def _find_patient_key(
    keys: list[Column], compared: list[Column], rows: np.ndarray, units: np.ndarray | None
) -> Column | None:
    """Return the column of `keys` that most clearly links a patient's rows across `units`, if any does."""
    variable_names = {column.name for column in compared}
    units = np.arange(len(rows)) if units is None else units
    scores = {
        key.name: score_patient_key(key, compared, rows, units, is_variable=key.name in variable_names) for key in keys
    }

    def rank_key(key: Column) -> tuple[bool, int, float]:
        # A measurement that is constant within patients links them too, but an identifier is excluded or has
        # more distinct values.
        if key.name not in variable_names:
            return True, 0, scores[key.name]
        return False, len(np.unique(key.values[rows])), scores[key.name]

    return max((key for key in keys if scores[key.name]), key=rank_key, default=None)


def _is_patient_identifier(column: Column) -> bool:
    return is_patient_name(column.name) and is_identifier(column)


def _list_key_candidates(selection: RowSelection, decisions: list[ColumnDecision], rows: np.ndarray) -> list[Column]:
    """Return the columns that could identify patients. Excluding such a column does not make its rows independent."""
    table, sample = selection.table, sample_rows(rows)
    columns = {decision.column.name: decision.column for decision in decisions}
    candidates = []
    for name in table.source.names:
        if name in columns:
            if could_be_key(columns[name].take(sample), len(rows)) or _is_patient_identifier(columns[name]):
                candidates.append(columns[name])
        else:
            cells = table.get_cells(name, "")
            if could_be_key(read_column(replace(cells, array=cells.array.take(sample))), len(rows)):
                candidates.append(table.read_column(name, ""))
    return candidates


def _reject_long_format(
    selection: RowSelection,
    selector: ColumnSelector,
    decisions: list[ColumnDecision],
    keys: list[Column],
    rows: np.ndarray,
) -> None:
    exempt = selector.allowed | selector.declared_exclusions.keys()
    columns = [decision.column for decision in decisions if decision.column.name not in exempt]
    if unlinked := find_unlinked_columns(keys, columns, selection.is_eligible, rows):
        key_name, names = unlinked
        raise InputError(
            f"The table has several rows for each '{key_name}', and {format_examples(names)} are filled in only one "
            "of them, so they are missing in rows that have an outcome. The table needs one row per patient: merge "
            "each patient's rows in the file, select one with data.rows, or add these columns to data.exclude."
        )


def _make_group_error(
    key: Column, rows: np.ndarray, cause: str, groups: Column | None, hint: str = ""
) -> DecisionRequiredError:
    values = key.values[rows]
    values = values[~np.isnan(values)]
    counts = f"{len(np.unique(values)):,} values in {len(values):,} rows"
    replaced = "" if groups is None else f" in place of '{groups.name}'"
    message = (
        f"{cause} ({counts}), so one patient could be both trained and tested on. "
        f'Set folds.group = "{key.name}"{replaced}.{hint}'
    )
    choice = SafeChoice(("folds", "group"), key.name, f"one patient's rows must share a fold: {counts}")
    return DecisionRequiredError(message, (choice,) if groups is None else ())


def _encode_column(column: Column, rows: np.ndarray) -> np.ndarray:
    """Return an integer code per row index in `rows`. Each missing value gets its own code."""
    return np.unique(column.values[rows], return_inverse=True, equal_nan=False)[1].astype(np.int64)


def _crosses_units(key: Column, rows: np.ndarray, units: np.ndarray) -> bool:
    """Return whether one value of `key` occurs under several codes of `units`."""
    codes = _encode_column(key, rows)
    unit_of_code = np.empty(len(rows), units.dtype)
    unit_of_code[codes] = units
    return bool((unit_of_code[codes] != units).any())


def _merge_codes(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Return codes that are equal for rows connected through either array. Codes lie in [0, row count)."""
    if first is None or second is None:
        return second if first is None else first
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    row_count = len(first)
    edges = coo_array((np.ones(row_count), (first, second + row_count)), shape=(2 * row_count, 2 * row_count))
    return connected_components(edges, directed=False)[1][first].astype(np.int64)
