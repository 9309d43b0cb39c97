"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import batched, product
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineWorkbook

from sweep.config.data import ReadSettings
from sweep.data.limits import MAX_WORKBOOK_BYTES
from sweep.data.readers.header import build_source, count_nonempty_cells, find_header, find_header_index
from sweep.data.readers.sheet_selection import format_sample_rows, select_sheet
from sweep.data.readers.sheet_styles import CellIndex, load_sheet
from sweep.data.readers.source import CHUNK_ROWS, Chunk, Source
from sweep.data.schema.cells import format_cell, normalize_text, parse_number_candidates
from sweep.errors import InputError

Grid = list[list[Any]]
MergedRange = tuple[range, range]  # row and column indices in a grid


def open_workbook(path: Path, read_options: ReadSettings, expected_names: Sequence[str]) -> Source:
    """Open the sheet of `path` that `read_options` names, or that has the most `expected_names`."""
    _check_decompressed_size(path)
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    name, notes = select_sheet(workbook, read_options.sheet, expected_names)
    sheet, styles = load_sheet(path, workbook, name)
    # data.header_row is the row number that the spreadsheet displays, so it counts leading empty rows.
    skips_empty_area = read_options.header_row is None
    grid: Grid = sheet.to_python(skip_empty_area=skips_empty_area)
    if not any(map(count_nonempty_cells, format_sample_rows(grid))):
        raise InputError(f"Sheet '{name}' of {path} is empty. Select another in data.sheet.")
    origin = sheet.start if skips_empty_area and sheet.start else (0, 0)
    merged_ranges = _locate_ranges(styles.merged_ranges, origin, grid)

    header_options = _merge_header_rows(grid, merged_ranges, read_options, expected_names)
    header = find_header(format_sample_rows(grid), header_options, expected_names)
    percent_cells = [(row - origin[0], column - origin[1]) for row, column in styles.percent_cells]
    _mark_mixed_percentages(grid, percent_cells, header.first_data_row)
    for rows, columns in merged_ranges:
        is_banner = len(columns) == len(grid[0]) > 1  # a section title or a footnote
        if rows.start >= header.first_data_row and not is_banner:
            _fill_range(grid, rows, columns)
    chunks = _build_chunks(grid[header.first_data_row :])
    return build_source(header, format_sample_rows(grid), chunks, read_options, notes=notes)


def is_workbook_archive(path: Path) -> bool:
    """Return whether the ZIP file at `path` is a workbook rather than a compressed table."""
    with zipfile.ZipFile(path) as archive:
        return any(name == "content.xml" or name.lower().startswith(("xl/", "xl\\")) for name in archive.namelist())


def _check_decompressed_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path} decompresses to more than the limit of {MAX_WORKBOOK_BYTES // 2**30} GiB for a "
                    "workbook. Save the sheet as CSV."
                )


def _locate_ranges(sheet_ranges: list[tuple[CellIndex, CellIndex]], origin: CellIndex, grid: Grid) -> list[MergedRange]:
    """Convert `sheet_ranges` to indices in a `grid` whose first cell is at `origin`, and clip them to it."""
    merged_ranges = []
    for (top, left), (bottom, right) in sheet_ranges:
        rows = range(top - origin[0], min(bottom - origin[0] + 1, len(grid)))
        columns = range(left - origin[1], min(right - origin[1] + 1, len(grid[0])))
        if rows and columns and rows.start >= 0 and columns.start >= 0:
            merged_ranges.append((rows, columns))
    return merged_ranges


def _fill_range(grid: Grid, rows: range, columns: range) -> None:
    value = grid[rows.start][columns.start]
    for row, column in product(rows, columns):
        grid[row][column] = value


def _merge_header_rows(
    grid: Grid, merged_ranges: list[MergedRange], read_options: ReadSettings, expected_names: Sequence[str]
) -> ReadSettings:
    """Combine a header of several rows into its last row, and return read options that select that row.

    Such a header has names merged downward, beside group titles above the names of their columns.
    """
    if read_options.names:
        return read_options
    index = find_header_index(format_sample_rows(grid), read_options, expected_names)
    header_ranges = [(rows, columns) for rows, columns in merged_ranges if index in rows and len(rows) > 1]
    if not header_ranges:
        return read_options
    last_index = min(rows[-1] for rows, _ in header_ranges)
    first_index = min(rows.start for rows, _ in header_ranges)
    for column in range(len(grid[0])):
        names = [row[column] for row in grid[first_index : last_index + 1] if row[column] != ""]
        grid[last_index][column] = names[-1] if names else ""
    return read_options.model_copy(update={"header_row": last_index + 1})


def _mark_mixed_percentages(grid: Grid, percent_cells: list[CellIndex], first_data_row: int) -> None:
    """Replace 0.55 by "55%" where a column mixes percent-formatted cells with larger plain numbers such as 60.

    The column is then rejected if it is used, as the same cells would be in a text file.
    """
    rows_by_column: dict[int, set[int]] = {}
    for row, column in percent_cells:
        if first_data_row <= row < len(grid) and 0 <= column < len(grid[0]) and type(grid[row][column]) in (int, float):
            rows_by_column.setdefault(column, set()).add(row)
    for column, percent_rows in rows_by_column.items():
        max_fraction = max(abs(grid[row][column]) for row in percent_rows)
        plain_cells = (grid[row][column] for row in range(first_data_row, len(grid)) if row not in percent_rows)
        if any(_exceeds_limit(cell, min(2 * max_fraction, max(max_fraction, 1))) for cell in plain_cells):
            for row in percent_rows:
                grid[row][column] = f"{100 * grid[row][column]:g}%"


def _exceeds_limit(cell: object, limit: float) -> bool:
    """Return whether `cell` is a number, possibly stored as text, whose absolute value exceeds `limit`."""
    candidates = parse_number_candidates(normalize_text(format_cell(cell)))
    return bool(candidates) and min(map(abs, candidates.values())) > limit


def _build_chunks(rows: Grid) -> Iterator[Chunk]:
    for batch in batched(rows, CHUNK_ROWS, strict=False):
        yield [pa.array(map(_format_sheet_cell, column), pa.string()) for column in zip(*batch, strict=True)]


def _format_sheet_cell(cell: object) -> str | None:
    if isinstance(cell, timedelta):
        cell = cell / timedelta(days=1)
    text = format_cell(cell)
    # A fourth decimal prevents the point in a numeric cell such as 1.234 from being read as a thousands separator.
    has_three_decimals = isinstance(cell, float) and text[-4:-3] == "." and "e" not in text
    return text + "0" if has_three_decimals else text or None
