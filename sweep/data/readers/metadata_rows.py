"""Detects rows of labels, units or Qualtrics identifiers between the column names and the data."""

from collections.abc import Sequence

from sweep.data.schema.cells import (
    ANNOTATED_NUMBER,
    BOOLEAN_VALUES,
    NUMERIC_MISSING_STRINGS,
    CellFormat,
    is_number,
    normalize_text,
    strip_cell,
)

Rows = Sequence[Sequence[str]]

MAX_METADATA_ROWS = 4
_MIN_NUMERIC_FRACTION = 0.8
_MIN_ROWS_PER_LEVEL = 5


def count_metadata_rows(rows: Rows, cell_format: CellFormat) -> int:
    """Count the leading `rows` that describe the columns and are not data. `rows` are those below the header."""
    missing_keys = cell_format.missing_keys | NUMERIC_MISSING_STRINGS

    def normalize_row(row: Sequence[str]) -> dict[int, str]:
        return {index: text for index, cell in enumerate(row) if (text := normalize_text(cell)) not in missing_keys}

    candidates = []
    for row in rows[:MAX_METADATA_ROWS]:
        cells = normalize_row(row)
        if any(is_number(text) or ANNOTATED_NUMBER.fullmatch(text) for text in cells.values()):
            break
        candidates.append(cells)
    if not candidates:
        return 0

    data_columns: dict[int, list[str]] = {}
    for row in rows[len(candidates) :]:
        for index, text in normalize_row(row).items():
            data_columns.setdefault(index, []).append(text)
    metadata_count = 0
    for index, cells in enumerate(candidates):
        if _is_qualtrics_row(rows[index]) or _is_metadata_row(cells, data_columns):
            metadata_count = index + 1
        elif cells and not any(map(_is_qualtrics_row, rows[index + 1 : index + 2])):
            break
    return metadata_count


def get_question_labels(metadata_rows: Rows) -> dict[int, str]:
    """Return the question texts of a Qualtrics export by column index. Other metadata rows may be units."""
    if len(metadata_rows) == 2 and _is_qualtrics_row(metadata_rows[1]):
        return dict(enumerate(map(strip_cell, metadata_rows[0])))
    return {}


def _is_qualtrics_row(row: Sequence[str]) -> bool:
    return any(cell.startswith('{"ImportId"') for cell in row)


def _is_metadata_row(cells: dict[int, str], data_columns: dict[int, list[str]]) -> bool:
    """Return whether the non-numeric `cells` of a row conflict with `data_columns`. Both are keyed by column index."""
    numeric_conflicts, categorical_conflicts = {}, {}
    for index, text in cells.items():
        column = data_columns.get(index, [])
        if text in column or text in BOOLEAN_VALUES:
            return False
        if column and sum(map(is_number, column)) >= _MIN_NUMERIC_FRACTION * len(column):
            numeric_conflicts[index] = text
        elif column and len(column) >= _MIN_ROWS_PER_LEVEL * len(set(column)):
            categorical_conflicts[index] = text
    # Distinct strings are counted, because a data row may say "refused" in several columns.
    conflict_count = len({*numeric_conflicts.values(), *categorical_conflicts.values()})
    if not numeric_conflicts:
        return conflict_count >= 3
    has_only_units = len(numeric_conflicts) == len(cells) < len(data_columns)
    has_enough_rows = all(len(data_columns[index]) >= _MIN_ROWS_PER_LEVEL for index in numeric_conflicts)
    return conflict_count >= 2 or (has_only_units and has_enough_rows)
