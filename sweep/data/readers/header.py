"""Finds the header among the first rows of a text file or a sheet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from sweep.config.data import ReadSettings
from sweep.data.readers.metadata_rows import Rows, count_metadata_rows, get_question_labels
from sweep.data.readers.source import Chunk, Source, drop_rows
from sweep.data.schema.cells import CellFormat, infer_decimal_mark, is_number, normalize_text, parse_number_candidates
from sweep.errors import InputError

SAMPLE_ROW_COUNT = 200


@dataclass(frozen=True)
class Header:
    """The column `names`, and the index of the `first_data_row` among the sampled rows.

    `metadata_rows` are the rows of labels or units between the names and the data.
    """

    names: list[str]
    first_data_row: int
    metadata_rows: Rows = field(default_factory=list)


def count_nonempty_cells(row: Sequence[str]) -> int:
    return len(list(filter(str.strip, row)))


def count_expected_names(row: Sequence[str], expected_names: Sequence[str]) -> int:
    return len(set(map(normalize_text, row)) & set(map(normalize_text, expected_names)))


def get_modal_width(rows: Rows) -> int:
    """Return the most frequent cell count of the non-empty `rows`, or 0 if there are none."""
    width_counts = Counter(len(row) for row in rows if count_nonempty_cells(row))
    return max(width_counts, key=lambda width: (width_counts[width], width), default=0)


def find_header_index(rows: Rows, read_options: ReadSettings, expected_names: Sequence[str]) -> int:
    """Return the index of the row with the most `expected_names`. Ties go to the first row that is not a title."""
    if header_row := read_options.header_row:
        if header_row > len(rows):
            raise InputError(f"data.header_row is {header_row}, but only {len(rows)} rows were searched.")
        return header_row - 1
    cell_counts = [count_nonempty_cells(row) for row in rows]
    max_title_cells = max(cell_counts) / 2
    scores = [
        (count_expected_names(row, expected_names), cell_count > max_title_cells)
        for row, cell_count in zip(rows, cell_counts, strict=True)
    ]
    return scores.index(max(scores))


def find_header(rows: Rows, read_options: ReadSettings, expected_names: Sequence[str]) -> Header:
    """Find the header in the first `rows`, which are not all empty. `expected_names` are columns the caller needs."""
    if read_options.names:
        return _apply_given_names(rows, read_options.names, read_options)
    index = find_header_index(rows, read_options, expected_names)
    names, later_rows = list(rows[index]), rows[index + 1 :]
    is_mostly_numeric = sum(map(is_number, names)) > count_nonempty_cells(names) / 2
    if is_mostly_numeric and not count_expected_names(names, expected_names) and not read_options.header_row:
        raise InputError(
            f"The table seems to have no header: its first row is {', '.join(names[:5])}, … "
            "Give the column names in data.names (--names), or the header's row in data.header_row."
        )
    metadata_count = count_metadata_rows(later_rows, CellFormat(read_options))
    names = _align_names(names, [row for row in later_rows[metadata_count:] if count_nonempty_cells(row)])
    return Header(names, index + 1 + metadata_count, later_rows[:metadata_count])


def build_source(
    header: Header,
    rows: Rows,
    chunks: Iterator[Chunk],
    read_options: ReadSettings,
    *,
    notes: Sequence[str] = (),
    is_point_ambiguous: bool = False,
) -> Source:
    """Build the source of a text file or sheet from its `header`, its first `rows` and its `chunks` of data rows."""
    cells_with_marks = {cell for row in rows[header.first_data_row :] for cell in row if "," in cell or "." in cell}
    decimal = infer_decimal_mark(parse_number_candidates(normalize_text(cell)) for cell in cells_with_marks)
    metadata_notes = [
        f"The row below the header with '{next(filter(str.strip, row))[:40]}' is read as labels or units, not as data."
        for row in header.metadata_rows
        if count_nonempty_cells(row)
    ]
    indexed_names = [(index, name) for index, name in enumerate(header.names) if name and not is_number(name)]
    if len(indexed_names) > 1:
        chunks = (_drop_repeated_headers(chunk, indexed_names) for chunk in chunks)
    return Source(
        header.names,
        chunks,
        CellFormat(read_options, decimal, is_point_ambiguous),
        notes=(*notes, *metadata_notes),
        may_have_empty_rows=True,
        variable_labels=get_question_labels(header.metadata_rows),
    )


def _align_names(names: list[str], data_rows: Rows) -> list[str]:
    """Add or remove an empty name where the header is one cell shorter or longer than every data row."""
    widths = {len(row) for row in data_rows}
    if widths == {len(names) + 1}:
        if not any(row[-1].strip() for row in data_rows):  # each row ends in a separator
            return [*names, ""]
        if len({row[0] for row in data_rows}) == len(data_rows) > 1:  # R's row names
            return ["", *names]
    if widths == {len(names) - 1} and not names[-1].strip():
        return names[:-1]
    return names


def _apply_given_names(rows: Rows, names: list[str], read_options: ReadSettings) -> Header:
    if (width := get_modal_width(rows)) != len(names):
        raise InputError(f"data.names has {len(names)} names, but the table has {width} columns.")
    index = find_header_index(rows, read_options, names)
    if read_options.header_row or count_expected_names(rows[index], names) > width / 2:
        return Header(names, index + 1)
    return Header(names, next(index for index, row in enumerate(rows) if len(row) == width))


def _drop_repeated_headers(chunk: Chunk, indexed_names: list[tuple[int, str]]) -> Chunk:
    """Remove the copies of the header that concatenated or paginated exports contain."""
    is_header = np.ones(len(chunk[0]), dtype=bool)
    for index, name in indexed_names:
        # Each concatenated file may start with a byte order mark.
        is_header &= np.asarray(pc.equal(pc.utf8_ltrim(chunk[index], "\ufeff"), name).fill_null(False))
        if not is_header.any():
            return chunk
    return drop_rows(chunk, np.flatnonzero(is_header))
