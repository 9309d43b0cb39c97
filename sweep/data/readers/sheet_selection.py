"""Selects the sheet of a workbook that holds the table."""

from collections.abc import Sequence

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from sweep.config.base import suggest_name
from sweep.config.data import ReadSettings
from sweep.data.readers.header import SAMPLE_ROW_COUNT, count_expected_names, find_header_index
from sweep.data.schema.cells import format_cell, normalize_text
from sweep.errors import InputError


def select_sheet(
    workbook: CalamineWorkbook, requested: str | int | None, expected_names: Sequence[str]
) -> tuple[str, list[str]]:
    """Return the name of the sheet to read, and a note that names any other candidate sheets.

    Unless a sheet is `requested` by name or 1-based number, it is the first visible one whose header has the most
    `expected_names`, which passes over cover sheets and codebooks.
    """
    hidden_names = {sheet.name for sheet in workbook.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}
    if requested is not None:
        return _resolve_sheet(workbook.sheet_names, hidden_names, str(requested)), []
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if len(names) == 1 and not hidden_names:
        return names[0], []
    scores = {name: _score_sheet(workbook, name, expected_names) for name in names}
    selected = max(names, key=lambda name: (name not in hidden_names, scores[name]))
    best = max(names, key=scores.__getitem__)
    if selected in hidden_names or scores[selected] <= 0 < scores[best]:
        raise InputError(
            f"Only the hidden sheet '{best}' has the required columns. Unhide it, or set data.sheet = \"{best}\"."
        )
    # A sheet with most of the selected sheet's columns may be another version of the table.
    min_score = scores[selected] // 2 + 1 if scores[selected] > 0 else 0
    alternatives = [
        f"'{name}' (hidden)" if name in hidden_names else f"'{name}'"
        for name in names
        if name != selected and scores[name] >= min_score
    ]
    note = f"Read sheet '{selected}', not {', '.join(alternatives)}; data.sheet selects another."
    return selected, [note] if alternatives else []


def format_sample_rows(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    """Format the first SAMPLE_ROW_COUNT of a sheet's `rows` as strings."""
    return [[format_cell(cell) for cell in row] for row in rows[:SAMPLE_ROW_COUNT]]


def _score_sheet(workbook: CalamineWorkbook, name: str, expected_names: Sequence[str]) -> int:
    """Count the `expected_names` in the header of sheet `name`. A sheet without data rows scores -1."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows = format_sample_rows(sheet.to_python(nrows=SAMPLE_ROW_COUNT))
    if len(rows) < 2:
        return -1
    index = find_header_index(rows, ReadSettings(), ())
    return count_expected_names(rows[index], expected_names)


def _resolve_sheet(names: list[str], hidden_names: set[str], requested: str) -> str:
    for name in names:
        if normalize_text(name) == normalize_text(requested):
            return name
    if not (requested.isdecimal() and 1 <= int(requested) <= len(names)):
        raise InputError(f"data.sheet is '{requested}', but there is no such sheet. {suggest_name(requested, names)}")
    counted_names = names[: int(requested)]
    if counted_hidden := hidden_names.intersection(counted_names):
        raise InputError(
            f"data.sheet = {requested} is ambiguous, because sheet '{min(counted_hidden)}' is hidden. "
            f"Set data.sheet to a name: {', '.join(map(repr, names))}."
        )
    return counted_names[-1]
