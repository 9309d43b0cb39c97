"""The common representation of every format: named columns of cells, in chunks of rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.config.base import suggest_name
from sweep.data.column_settings import get_column_read_options
from sweep.data.limits import MAX_COLUMNS
from sweep.data.schema.cells import CellFormat, format_cell, normalize_text, strip_cell
from sweep.errors import InputError

CHUNK_ROWS = 50_000

Chunk = Sequence[pa.Array]  # one string or numeric array per column
DeclaredKind = Literal["category", "date"]

# The placeholders that pandas, R and Spark write for a column without a name.
_PLACEHOLDER_NAME = re.compile(r"|unnamed: \d+|\.\.\.\d+|_c\d+|__index_level_\d+__")


@dataclass(frozen=True)
class Cells:
    """One unparsed column.

    Attributes:
        name: The column name.
        array: The cells, as strings or numbers.
        cell_format: How the table writes missing values and numbers.
        labels: Value labels, by the level key of the code.
        label: The variable label, or "".
        declared_kind: The kind that the file's column type implies, if any.
    """

    name: str
    array: pa.Array | pa.ChunkedArray
    cell_format: CellFormat
    labels: dict[str, str]
    label: str = ""
    declared_kind: DeclaredKind | None = None

    @cached_property
    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The distinct cells as strings, and the (row,) index of each row's cell among them."""
        encoded = pc.dictionary_encode(self.array, null_encoding="encode")
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        return [format_cell(cell) for cell in encoded.dictionary.to_pylist()], np.asarray(encoded.indices)

    @cached_property
    def distinct_counts(self) -> list[int]:
        """The row count of each of the `distinct` cells."""
        strings, string_indices = self.distinct
        return np.bincount(string_indices, minlength=len(strings)).tolist()


@dataclass(frozen=True)
class Source:
    """An opened table.

    Attributes:
        header: The column names as stored.
        chunks: The data rows. It can be iterated once.
        cell_format: How the table writes missing values and numbers.
        labels: Value labels, by column index.
        notes: Messages about how the file was interpreted, which every command prints.
        may_have_empty_rows: Whether the format is edited by hand, so that an empty row may be mere layout.
        variable_labels: Variable labels, by column index.
        declared_kinds: The kinds that the file's column types imply, by column index.
        text_encoding: The codec of a text file; None for other formats.
    """

    header: Sequence[str]
    chunks: Iterator[Chunk]
    cell_format: CellFormat
    labels: dict[int, dict[str, str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    may_have_empty_rows: bool = False
    variable_labels: dict[int, str] = field(default_factory=dict)
    declared_kinds: dict[int, DeclaredKind] = field(default_factory=dict)
    text_encoding: str | None = None

    def __post_init__(self) -> None:
        check_column_count(len(self.header))

    @cached_property
    def names(self) -> list[str]:
        """The stripped column names; `unnamed_N` for column N if it has none."""
        return [
            f"unnamed_{index + 1}" if self.is_unnamed(index) else strip_cell(name)
            for index, name in enumerate(self.header)
        ]

    @cached_property
    def _indices_by_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(normalize_text(name), []).append(index)
        return indices

    def is_unnamed(self, column_index: int) -> bool:
        return bool(_PLACEHOLDER_NAME.fullmatch(normalize_text(self.header[column_index])))

    def has_column(self, name: str) -> bool:
        return normalize_text(name) in self._indices_by_name

    def get_column_index(self, name: str, study_key: str) -> int:
        """Look up a column, ignoring case and whitespace. `study_key` is the key that names it, for messages."""
        if not self.has_column(name):
            raise InputError(
                f"{study_key} names '{name}', but the table has no such column. {suggest_name(name, self.names)}"
            )
        index, *duplicate_indices = self._indices_by_name[normalize_text(name)]
        if duplicate_indices:
            raise InputError(
                f"Duplicate column name: columns {index + 1} and {duplicate_indices[0] + 1} are both named '{name}'. "
                "Rename or remove one in the file."
            )
        return index

    def get_variable_label(self, name: str) -> str:
        """Return the file's variable label for column `name`, or "" if it has none."""
        return self.variable_labels.get(self.get_column_index(name, "The study"), "")

    def get_cells(self, column_index: int, array: pa.Array | pa.ChunkedArray) -> Cells:
        """Attach the metadata of column `column_index` to an `array` of its cells."""
        name, cell_format = self.names[column_index], self.cell_format
        read_options = get_column_read_options(cell_format.read_options, name)
        if read_options is not cell_format.read_options:
            cell_format = replace(cell_format, read_options=read_options)
        return Cells(
            name,
            array,
            cell_format,
            self.labels.get(column_index, {}),
            self.variable_labels.get(column_index, ""),
            self.declared_kinds.get(column_index),
        )


def check_column_count(column_count: int) -> None:
    """Raise InputError if `column_count` exceeds MAX_COLUMNS."""
    if column_count > MAX_COLUMNS:
        raise InputError(f"The table has {column_count:,} columns; the limit is {MAX_COLUMNS:,}. Export fewer.")


def drop_empty_rows(chunk: Chunk) -> Chunk:
    """Remove the rows in which every cell is null or whitespace."""
    empty_indices = np.arange(len(chunk[0]))
    for array in chunk:
        cells = array if len(empty_indices) == len(array) else array.take(empty_indices)
        if pa.types.is_string(cells.type):
            is_empty = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True)
        else:
            is_empty = pc.is_null(cells, nan_is_null=True)
        empty_indices = empty_indices[np.asarray(is_empty)]
        if not len(empty_indices):
            return chunk
    return drop_rows(chunk, empty_indices)


def drop_rows(chunk: Chunk, row_indices: np.ndarray) -> Chunk:
    """Remove the rows at `row_indices` from every array of `chunk`."""
    remaining_indices = np.delete(np.arange(len(chunk[0])), row_indices)
    return [array.take(remaining_indices) for array in chunk]
