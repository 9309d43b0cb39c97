"""Reads a new table as the variables of a trained model. No column type is inferred from its cells."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sweep.config.base import suggest_name
from sweep.config.data import ReadSettings
from sweep.data.cohort import Variable
from sweep.data.readers.formats import open_source
from sweep.data.readers.source import Source, drop_empty_rows
from sweep.data.schema.cells import normalize_text
from sweep.data.schema.columns import format_examples
from sweep.data.schema.matching import MatchedColumn, match_variable
from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class RowChunk:
    """Consecutive rows: one column for each variable, and the identifiers as text if the table has them."""

    columns: list[MatchedColumn]
    identifiers: list[str] | None


class NewRowReader:
    """Reads `table` in chunks as `variables`. Raises InputError if it lacks one of their columns.

    Attributes:
        notes: Messages on how the table is read.
    """

    def __init__(
        self, table: Path | pd.DataFrame, variables: Sequence[Variable], options: ReadSettings, id_name: str | None
    ) -> None:
        self._variables = variables
        self._source = open_source(table, options, [variable.name for variable in variables])
        self._column_indices = get_variable_indices(self._source, variables)
        id_column = find_column_name(self._source, id_name) if id_name else None
        self._id_index = self._source.get_column_index(id_column, "data.id") if id_column else None
        self.notes = list(self._source.notes)
        if id_name and not id_column:
            self.notes.append(f"The table has no column '{id_name}' (data.id), so the output has no identifiers.")

    def read_chunks(self) -> Iterator[RowChunk]:
        """Yield the rows in the table's order. Raises InputError if there are none."""
        source = self._source
        # In a table with only the model's columns, an empty row may be a patient whose values are all missing.
        drops_empty_rows = source.may_have_empty_rows and len(source.names) > len(self._variables)
        row_count = 0
        for chunk in map(drop_empty_rows, source.chunks) if drops_empty_rows else source.chunks:
            if not len(chunk[0]):
                continue
            row_count += len(chunk[0])
            columns = [
                match_variable(source.get_cells(index, chunk[index]), variable)
                for variable, index in zip(self._variables, self._column_indices, strict=True)
            ]
            identifiers = None
            if self._id_index is not None:
                strings, indices = source.get_cells(self._id_index, chunk[self._id_index]).distinct
                identifiers = [strings[index] for index in indices.tolist()]
            yield RowChunk(columns, identifiers)
        if not row_count:
            raise InputError("The table has a header but no rows.")


def get_variable_indices(source: Source, variables: Sequence[Variable]) -> list[int]:
    """Return the column index of each variable. Raises InputError, naming every column that `source` lacks."""
    if absent := [variable.name for variable in variables if not source.has_column(variable.name)]:
        raise InputError(
            f"The table lacks columns that the model needs: {format_examples(absent, 20)}. Add them, empty where "
            f"unknown, or rename them. For '{absent[0]}': {suggest_name(absent[0], source.names)}"
        )
    return [source.get_column_index(variable.name, "The model") for variable in variables]


def find_column_name(source: Source, name: str) -> str | None:
    """Return `name` if `source` has it, or else the one column that differs only in spaces and punctuation."""
    if source.has_column(name):
        return name
    matches = [candidate for candidate in source.names if _strip_punctuation(candidate) == _strip_punctuation(name)]
    return matches[0] if len(matches) == 1 else None


def _strip_punctuation(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize_text(name))
