"""Reads an external cohort under a study's rules for the outcome and the included rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sweep.config.data import DataSettings
from sweep.data.cohort import Cohort, Variable
from sweep.data.filters.expressions import list_columns, parse_condition
from sweep.data.new_rows import find_column_name, get_variable_indices
from sweep.data.readers.source import Source
from sweep.data.row_selection import RowSelection
from sweep.data.schema.columns import format_examples, read_category
from sweep.data.schema.matching import MatchedColumn, match_variable
from sweep.data.table import Table

if TYPE_CHECKING:
    import pandas as pd


class ValidationTable:
    """A table with the outcome and the `variables` of a trained model. `data` holds this table's read options.

    Attributes:
        problems: A message for each rule of the study that cannot be applied and so changes the population.
    """

    def __init__(self, table: Path | pd.DataFrame, variables: Sequence[Variable], data: DataSettings) -> None:
        self._variables = variables
        self._table = Table(table, data, [variable.name for variable in variables])
        get_variable_indices(self._table.source, variables)
        self.problems: list[str] = []
        self._notes: list[str] = []
        self._selection = RowSelection(self._table, self._drop_inapplicable_keys(data), strict=False)
        self._selection.check_both_classes(self.row_indices, "rows to validate on")

    @property
    def source(self) -> Source:
        return self._table.source

    @property
    def row_indices(self) -> np.ndarray:
        """The indices of the included rows among the table's data rows."""
        return np.flatnonzero(self._selection.is_included)

    def read_variable(self, variable: Variable) -> MatchedColumn:
        """Return the included rows of the column of `variable`."""
        cells = self._table.get_cells(variable.name, "The model")
        return match_variable(replace(cells, array=cells.array.take(self.row_indices)), variable)

    def build_cohort(self, values: np.ndarray, is_valid: np.ndarray, group_name: str | None) -> Cohort:
        """Exclude the included rows that are not `is_valid`, and return the others as a cohort.

        Args:
            values: Shape (included row, variable).
            is_valid: Shape (included row,).
            group_name: The column whose equal values mark correlated rows, such as those of one patient.
        """
        selection = self._selection
        is_invalid = np.zeros(self._table.row_count, bool)
        is_invalid[self.row_indices[~is_valid]] = True
        selection.exclude_rows(is_invalid, "an invalid value")
        selection.check_both_classes(self.row_indices, "rows to validate on")
        cohort = selection.make_cohort(self.row_indices, self._variables, values[is_valid])
        groups = self._read_groups(group_name) if group_name else None
        return replace(cohort, group=groups, flow=tuple(selection.flow), notes=(*selection.notes, *self._notes))

    def _read_groups(self, name: str) -> np.ndarray | None:
        """Return the group code of each included row, or None if column `name` is absent or never repeats."""
        column_name = find_column_name(self.source, name)
        if column_name is None:
            self._notes.append(f"The table has no column '{name}', so its rows are assumed to be independent.")
            return None
        codes = read_category(self._table.get_cells(column_name, "folds.group")).values[self.row_indices]
        distinct, groups = np.unique(codes, return_inverse=True, equal_nan=False)
        return groups.astype(np.int64) if len(distinct) < len(codes) else None

    def _drop_inapplicable_keys(self, data: DataSettings) -> DataSettings:
        """Return `data` without the keys whose columns the table lacks, and record a message for each."""
        has_column = self.source.has_column
        changes: dict[str, object] = {}
        for key in ("required", "scores", "subgroups"):
            names = getattr(data, key)
            present = [name for name in names if has_column(name) or has_column(name.removeprefix("-"))]
            changes[key] = present
            self._notes += [f"The table has no column '{name}' (data.{key})." for name in names if name not in present]
        if data.rows is not None:
            absent = [name for name in list_columns(parse_condition(data.rows, "data.rows")) if not has_column(name)]
            if absent:
                changes["rows"] = None
                self.problems.append(
                    f"data.rows ({data.rows}) is not applied: the table lacks {format_examples(absent)}."
                )
        return data.model_copy(update=changes)
