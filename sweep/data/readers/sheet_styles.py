"""Reads the cell formatting that changes a sheet's values: percent formats and merged ranges."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from io import StringIO
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook

CellIndex = tuple[int, int]  # zero-based row and column on the sheet

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
# Built-in formats 9 and 10 are "0%" and "0.00%".
_XLSX_PERCENT_STYLE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')


@dataclass(frozen=True)
class SheetStyles:
    """The first and last cell of each of a sheet's `merged_ranges`, and its `percent_cells`."""

    merged_ranges: list[tuple[CellIndex, CellIndex]]
    percent_cells: list[CellIndex]


def load_sheet(path: Path, workbook: CalamineWorkbook, name: str) -> tuple[CalamineSheet, SheetStyles]:
    """Load sheet `name` of the `workbook` at `path`. Calamine exposes no number formats, so they are read apart."""
    if not zipfile.is_zipfile(path):
        percent_cells = list(_find_xls_percent_cells(path, name))
    else:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
            if "content.xml" in members:
                return workbook.get_sheet_by_name(name, load_merged_cells=False), _read_ods_styles(archive, name)
            has_percent_style = "xl/styles.xml" in members and _XLSX_PERCENT_STYLE.search(archive.read("xl/styles.xml"))
        percent_cells = list(_find_xlsx_percent_cells(path, name)) if has_percent_style else []
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    return sheet, SheetStyles(sheet.merged_cell_ranges, percent_cells)


def _is_percent_format(number_format: str) -> bool:
    """A quoted or escaped percent sign is a literal that does not scale the value."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _find_xlsx_percent_cells(path: Path, name: str) -> Iterator[CellIndex]:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # it warns of features that it cannot write
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)[name]
        sheet.reset_dimensions()  # some writers record a wrong size
        for row in sheet.iter_rows():
            for cell in row:
                if cell.value is not None and "%" in cell.number_format and _is_percent_format(cell.number_format):
                    yield cell.row - 1, cell.column - 1


def _find_xls_percent_cells(path: Path, name: str) -> Iterator[CellIndex]:
    import xlrd

    options = {"formatting_info": True, "on_demand": True, "ignore_workbook_corruption": True, "logfile": StringIO()}
    with xlrd.open_workbook(path, **options) as book:
        percent_keys = {
            key for key, number_format in book.format_map.items() if _is_percent_format(number_format.format_str or "")
        }
        percent_styles = {style.xf_index for style in book.xf_list if style.format_key in percent_keys}
        if not percent_styles:
            return
        sheet = book.sheet_by_name(name)
        for row_index in range(sheet.nrows):
            for column_index in range(sheet.ncols):
                if sheet.cell_xf_index(row_index, column_index) in percent_styles:
                    yield row_index, column_index


def _read_ods_styles(archive: zipfile.ZipFile, name: str) -> SheetStyles:
    styles = SheetStyles([], [])
    row_index, is_selected = 0, False
    with archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, events=("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                row_index, is_selected = 0, element.get(f"{_TABLE}name") == name
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                row_count = _get_count(element, "rows-repeated")
                if is_selected:
                    _add_ods_row_styles(styles, element, range(row_index, row_index + row_count))
                row_index += row_count
                element.clear()
    return styles


def _add_ods_row_styles(styles: SheetStyles, row: ElementTree.Element, row_indices: range) -> None:
    column_index = 0
    for cell in row:
        column_count = _get_count(cell, "columns-repeated")
        if cell.get(f"{_OFFICE}value-type") == "percentage":
            styles.percent_cells.extend(product(row_indices, range(column_index, column_index + column_count)))
        height, width = _get_count(cell, "rows-spanned"), _get_count(cell, "columns-spanned")
        if height * width > 1:
            last_cell = (row_indices.start + height - 1, column_index + width - 1)
            styles.merged_ranges.append(((row_indices.start, column_index), last_cell))
        column_index += column_count


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_TABLE}number-{attribute}", 1))
