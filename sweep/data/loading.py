"""Builds the cohort that a study's `[data]` table describes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sweep.config.data import DataSettings
from sweep.data.cohort import Cohort, Variable
from sweep.data.column_selection import MAX_MISSING_FRACTION, ColumnDecision, ColumnSelector, reject_problems
from sweep.data.column_settings import get_column_settings
from sweep.data.grouping import Grouping, group_rows
from sweep.data.readers.source import Cells
from sweep.data.row_selection import RowSelection, make_labels
from sweep.data.schema.columns import Column, is_zero_one, read_category
from sweep.data.table import Table
from sweep.data.threads import map_in_threads
from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROW_COUNT = 4_000


@dataclass(frozen=True)
class CheckedTable:
    """A table that has passed every check. Row indices refer to the table's data rows."""

    selection: RowSelection
    training_rows: np.ndarray
    holdout_rows: np.ndarray
    decisions: list[ColumnDecision]
    exclusion_reasons: dict[str, str]  # column name: why it is not a variable, in the table's order
    group_codes: np.ndarray | None  # (row,) over all rows of the table
    by: Column | None
    id_cells: Cells | None
    notes: tuple[str, ...]


def load_cohort(
    data: DataSettings, *, group: str | None = None, by: str | None = None, frame: pd.DataFrame | None = None
) -> Cohort:
    """Read and check the table of `data`. `group` and `by` are the keys of `[folds]`; a `frame` replaces the file."""
    checked = check_table(Table(Path(data.path) if frame is None else frame, data), data, group=group, by=by)
    training_rows, holdout_rows = checked.training_rows, checked.holdout_rows
    # Levels come from both subsets, so that the two cohorts share their variables.
    used_rows = np.union1d(training_rows, holdout_rows) if len(holdout_rows) else training_rows
    columns = [decision.column.take(used_rows) for decision in checked.decisions if not decision.exclusion_reason]
    if not columns:
        listed = "; ".join(f"{name}: {reason}" for name, reason in list(checked.exclusion_reasons.items())[:12])
        raise InputError(f"No column is left to predict from ({listed}). See data.predictors and data.exclude.")
    variables = [_make_variable(column, data) for column in columns]

    def make_cohort(rows: np.ndarray) -> Cohort:
        values = _stack_columns(columns, np.searchsorted(used_rows, rows))
        cohort = checked.selection.make_cohort(rows, variables, values)
        if checked.id_cells is not None:
            typed_ids, indices = checked.id_cells.distinct
            cohort = replace(cohort, ids=tuple(typed_ids[index] for index in indices[rows].tolist()))
        if checked.group_codes is None:
            return cohort
        return replace(cohort, group=np.unique(checked.group_codes[rows], return_inverse=True)[1].astype(np.int64))

    return replace(
        make_cohort(training_rows),
        by=None if checked.by is None else make_labels(checked.by.take(training_rows), "folds.by"),
        flow=tuple(checked.selection.flow),
        left_out=checked.exclusion_reasons,
        notes=checked.notes,
        holdout=make_cohort(holdout_rows) if len(holdout_rows) else None,
    )


def check_table(
    table: Table, data: DataSettings, *, group: str | None, by: str | None, read_excluded: bool = False
) -> CheckedTable:
    """Select the rows and columns of `table`. Raises DecisionRequiredError if the study leaves an ambiguity.

    `group` and `by` are the keys of `[folds]`. `read_excluded` also reads the columns that the study excludes.
    """
    selection = RowSelection(table, data)
    id_cells = None if data.id is None else table.get_cells(data.id, "data.id")
    ids = None if id_cells is None else read_category(id_cells)
    groups, by_column = (
        None if name is None else read_category(table.get_cells(name, key))
        for name, key in ((group, "folds.group"), (by, "folds.by"))
    )
    for column in (groups, by_column):
        if column is not None:
            selection.require_column(column)
    training_rows, holdout_rows = selection.split_holdout()
    included_rows = np.flatnonzero(selection.is_included)

    selector = ColumnSelector(selection, training_rows, group, by)
    decisions = selector.decide_columns(read_excluded=read_excluded)
    # Grouping comes first: an identifier of repeated patients would otherwise be reported as target leakage.
    grouping = group_rows(selection, selector, decisions, ids, groups)
    decisions = [_exclude_identifier(decision, grouping) for decision in decisions]
    reject_problems(decisions)

    if len(holdout_rows):
        holdout_rows = _separate_holdout(selection, grouping, holdout_rows, groups)
    group_codes = None
    if grouping.groups is not None:
        group_codes = np.full(table.row_count, -1)
        group_codes[included_rows] = grouping.groups
    reasons = {decision.column.name: decision.exclusion_reason for decision in decisions} | selector.declared_exclusions
    notes = [*selection.notes, *grouping.notes]
    for column_notes in map_in_threads(lambda decision: _list_column_notes(decision, training_rows), decisions):
        notes += column_notes
    return CheckedTable(
        selection=selection,
        training_rows=training_rows,
        holdout_rows=holdout_rows,
        decisions=decisions,
        exclusion_reasons={name: reason for name in table.source.names if (reason := reasons.get(name))},
        group_codes=group_codes,
        by=by_column,
        id_cells=id_cells,
        notes=tuple(dict.fromkeys(notes)),
    )


def _exclude_identifier(decision: ColumnDecision, grouping: Grouping) -> ColumnDecision:
    if decision.column.name not in grouping.identifier_names:
        return decision
    return ColumnDecision(decision.column, "an identifier of copied rows (data.allow keeps it)", is_identifier=True)


def _separate_holdout(
    selection: RowSelection, grouping: Grouping, holdout_rows: np.ndarray, groups: Column | None
) -> np.ndarray:
    """Return `holdout_rows` without the copies and patients of the training rows, and count both in the flow."""
    included_rows = np.flatnonzero(selection.is_included)
    is_holdout = np.isin(included_rows, holdout_rows)
    if grouping.patients is not None:
        is_shared = np.isin(grouping.patients[is_holdout], grouping.patients[~is_holdout])
        reason = "in data.holdout, but a copy of a training row or from a patient who has one"
        selection.exclude_rows(np.isin(np.arange(selection.table.row_count), holdout_rows[is_shared]), reason)
        holdout_rows = holdout_rows[~is_shared]
        selection.check_both_classes(holdout_rows, "rows in data.holdout")
    if groups is not None:
        shared = np.intersect1d(groups.values[included_rows[~is_holdout]], groups.values[holdout_rows])
        if len(shared):
            selection.notes.append(
                f"{len(shared):,} values of '{groups.name}' are on both sides of data.holdout, so the validation may "
                "be optimistically biased."
            )
    reason = f"held out for validation: {selection.data.holdout}"
    selection.exclude_rows(np.isin(np.arange(selection.table.row_count), holdout_rows), reason)
    return holdout_rows


def _list_column_notes(decision: ColumnDecision, training_rows: np.ndarray) -> list[str]:
    column = decision.column
    notes = list(column.notes)
    if not decision.exclusion_reason and (fraction := column.is_missing[training_rows].mean()) > MAX_MISSING_FRACTION:
        notes.append(f"Column '{column.name}' is {fraction:.0%} missing, so most of its values are imputed.")
    return notes


def _make_variable(column: Column, data: DataSettings) -> Variable:
    settings = get_column_settings(data, column.name)
    # With these labels, a later table that codes the answer as 1 and 2 is an error instead of a wrong risk.
    labels = column.labels or ({"0": "no", "1": "yes"} if column.kind == "yes/no" else {})
    return Variable(
        column.name,
        column.levels,
        tuple(labels.items()),
        measured=not column.levels and not is_zero_one(column.values),
        label=settings.label or column.label or None,
        unit=settings.unit,
    )


def _stack_columns(columns: list[Column], rows: np.ndarray) -> np.ndarray:
    values = np.empty((len(rows), len(columns)))

    # Blocks fit the CPU cache: filling whole columns of a row-major array is several times slower.
    def fill_block(start: int) -> None:
        block = slice(start, start + _BLOCK_ROW_COUNT)
        source_rows = block if len(rows) == len(columns[0].values) else rows[block]
        values[block] = np.array([column.values[source_rows] for column in columns]).T

    map_in_threads(fill_block, range(0, len(rows), _BLOCK_ROW_COUNT))
    return values
