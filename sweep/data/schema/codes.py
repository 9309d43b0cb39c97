"""Detects codes that parse as numbers: multi-select lists such as "1,2", and zero-padded codes such as "0331"."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.readers.source import Cells
from sweep.data.schema.cells import normalize_text

_PROBE_ROW_COUNT = 200
_CODE_LIST = re.compile(r"[0-9]+(, ?[0-9]+)+")
_COMMON_FRACTIONS = {"5", "25", "75"}  # doses and grades: 2,5 and 1,25
_MIN_SINGLE_CODE_FRACTION = 0.25  # measurements with one decimal are integers in a tenth of the rows
_MIN_PADDED_LENGTH = 3  # "07" beside "7" is usually one number, typed in two ways


def find_code_list(cells: Cells) -> str | None:
    """Return an example cell if the commas in `cells` probably separate the codes of a multi-select field."""
    if cells.cell_format.read_options.decimal == "," or not pa.types.is_string(cells.array.type):
        return None
    probe = replace(cells, array=cells.array[:_PROBE_ROW_COUNT])
    if any(map(_is_decimal_number, _count_strings(probe))):
        return None
    row_counts = _count_strings(cells)
    code_lists = {text: re.split(", ?", text) for text in row_counts if _CODE_LIST.fullmatch(text)}
    if not code_lists or any(map(_is_decimal_number, row_counts)):
        return None

    single_codes = {text for text in row_counts if text.isdecimal()}
    first_codes = {codes[0] for codes in code_lists.values()}
    later_codes = {code for codes in code_lists.values() for code in codes[1:]}
    # Fractions and thousands groups rarely recur as integers; the codes of a list do.
    has_recurring_codes = len(later_codes & (single_codes | first_codes)) >= len(later_codes) / 2
    are_digits = all(len(code) == 1 for code in first_codes | later_codes) and not later_codes <= _COMMON_FRACTIONS
    if not has_recurring_codes and not (are_digits and cells.cell_format.decimal != ","):
        return None
    if later_codes <= _COMMON_FRACTIONS and cells.cell_format.decimal == ",":
        return None
    single_count = sum(row_counts[code] for code in single_codes)
    list_count = sum(row_counts[text] for text in code_lists)
    has_many_single_codes = single_count >= _MIN_SINGLE_CODE_FRACTION * (single_count + list_count)
    is_ascending = all(codes == sorted(codes, key=int) for codes in code_lists.values())
    return min(code_lists) if has_many_single_codes or is_ascending else None


def has_padded_codes(cells: Cells, values: np.ndarray) -> bool:
    """Return whether a code occurs repeatedly both with and without leading zeros, as "0331" and "331" do.

    `values` is the (row,) float64 result of parsing `cells` as numbers.
    """
    if not pa.types.is_string(cells.array.type):
        return False
    probe = values[:_PROBE_ROW_COUNT]
    if (probe > np.floor(probe)).any() or np.nanmax(values) <= 1:
        return False
    is_long = pc.greater_equal(pc.binary_length(cells.array), _MIN_PADDED_LENGTH)
    if not pc.any(pc.and_(is_long, pc.starts_with(cells.array, "0"))).as_py():
        return False
    codes = {text for text, count in _count_strings(cells).items() if count > 1 and text.isdecimal()}
    return any(len(code) >= _MIN_PADDED_LENGTH and code[0] == "0" and code.lstrip("0") in codes for code in codes)


def _count_strings(cells: Cells) -> Counter[str]:
    """Count the rows of each normalized cell."""
    row_counts: Counter[str] = Counter()
    for string, row_count in zip(cells.distinct[0], cells.distinct_counts, strict=True):
        row_counts[normalize_text(string)] += row_count
    return row_counts


def _is_decimal_number(text: str) -> bool:
    """Return whether `text` is a decimal number that cannot be a list of distinct codes: "1.5", "1,05" or "1,1"."""
    match = re.fullmatch(r"(-?[0-9]*)([.,])([0-9]+)", text)
    if match is None:
        return False
    integer, mark, fraction = match.groups()
    return mark == "." or not integer.isdecimal() or fraction[0] == "0" or fraction == integer
