"""A whole table in memory, whose columns are parsed on demand."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sweep.config.data import DataSettings
from sweep.data.limits import MAX_CELLS
from sweep.data.readers.formats import open_source
from sweep.data.readers.source import Cells, drop_empty_rows
from sweep.data.schema.cells import normalize_text
from sweep.data.schema.columns import Column, format_examples, read_category, read_column
from sweep.data.schema.numbers import read_numbers
from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_TOTAL_LABELS = {"total", "totals", "grand total", "sum"}


class Table:
    """The non-empty rows of `table`, read with the options in `data`.

    `expected_names` are the columns that the caller needs besides those in `data`; they identify the sheet and the
    header. In each method, `study_key` is the key that names the column, for error messages.
    """

    def __init__(self, table: Path | pd.DataFrame, data: DataSettings, expected_names: Sequence[str] = ()) -> None:
        self.source = open_source(table, data, [data.outcome, *(data.predictors or ()), *data.exclude, *expected_names])
        self.row_count = 0
        self._categorical_names = {normalize_text(name) for name in data.categorical}
        self.resolve_name(data.outcome, "data.outcome")  # fail before reading the rows
        chunks = []
        for chunk in map(drop_empty_rows, self.source.chunks):
            chunks.append(chunk)
            self.row_count += len(chunk[0])
            if self.row_count * len(chunk) > MAX_CELLS:
                raise InputError(f"The table exceeds the limit of {MAX_CELLS:,} cells. Export fewer rows or columns.")
        if not self.row_count:
            raise InputError("The table has a header but no rows.")
        self._arrays = [_concatenate_arrays(arrays) for arrays in zip(*chunks, strict=True)]
        self.notes = list(self.source.notes)
        if self.source.may_have_empty_rows:
            self._drop_total_row()

    def _drop_total_row(self) -> None:
        """Drop the last row if its first non-empty cell is the only "Total" in that column."""
        array = next((array for array in self._arrays if array[-1].is_valid), self._arrays[0])
        label = array[-1].as_py() or ""
        last_index = self.row_count - 1
        if (
            last_index
            and normalize_text(label).rstrip(":") in _TOTAL_LABELS
            and array.index(label).as_py() == last_index
        ):
            self.row_count = last_index
            self._arrays = [array[:last_index] for array in self._arrays]
            self.notes.append(f"The last row begins with '{label}' and is not read as a patient.")

    def resolve_name(self, name: str, study_key: str) -> str:
        """Return column `name` with the case and spacing that it has in the table."""
        return self.source.names[self.source.get_column_index(name, study_key)]

    def get_cells(self, name: str, study_key: str) -> Cells:
        """Return the unparsed cells of column `name`."""
        index = self.source.get_column_index(name, study_key)
        return self.source.get_cells(index, self._arrays[index])

    def read_column(self, name: str, study_key: str) -> Column:
        """Parse column `name`: as a category if it is in data.categorical, otherwise as its inferred kind."""
        cells = self.get_cells(name, study_key)
        return read_category(cells) if normalize_text(name) in self._categorical_names else read_column(cells)

    def read_numbers(self, name: str, study_key: str) -> np.ndarray:
        """Parse column `name` as (row,) float64, or raise InputError. A labelled column gives its codes."""
        cells = self.get_cells(name, study_key)
        numbers = read_numbers(cells)
        if numbers.problem:
            raise InputError(numbers.problem)
        if numbers.invalid_strings:
            raise InputError(
                f"{study_key} needs numbers in column '{cells.name}', but it contains "
                f"{format_examples(numbers.invalid_strings)}. Correct these cells, or add them to data.missing."
            )
        return numbers.values

    def release_column(self, name: str) -> None:
        """Free the cells of column `name`, which cannot be read afterwards."""
        self._arrays[self.source.get_column_index(name, "")] = None
        pa.default_memory_pool().release_unused()


def _concatenate_arrays(arrays: Sequence[pa.Array]) -> pa.ChunkedArray:
    # An array of nulls can have another type than the rest of its column.
    types = {array.type for array in arrays if array.null_count < len(array)}
    common_type = types.pop() if len(types) == 1 else pa.string()
    typed_arrays = [array if array.type == common_type else array.cast(common_type) for array in arrays]
    return pa.chunked_array(typed_arrays, common_type)
