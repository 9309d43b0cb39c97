"""Parses a column's cells as numbers, without loss of precision."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.data.readers.source import Cells
from sweep.data.schema.cells import (
    MISSING_STRINGS,
    MISSING_SYMBOLS,
    NUMERIC_MISSING_STRINGS,
    CellFormat,
    infer_decimal_mark,
    normalize_text,
    parse_number_candidates,
)

_PROBE_ROW_COUNT = 100


@dataclass(frozen=True)
class ParsedNumbers:
    """A column parsed as numbers.

    Attributes:
        values: (row,) float64; NaN for missing and invalid cells.
        invalid_strings: The distinct cells that are neither missing nor numeric.
        missing_strings: The distinct cells such as "None" that were read as missing.
        problem: An error message if the values are ambiguous or infinite.
        has_decimal_commas: Whether commas may have been parsed as decimal marks.
    """

    values: np.ndarray
    invalid_strings: tuple[str, ...] = ()
    missing_strings: tuple[str, ...] = ()
    problem: str | None = None
    has_decimal_commas: bool = False


def read_numbers(cells: Cells, *, allow_infinite: bool = False) -> ParsedNumbers:
    """Parse `cells` as numbers. Cells that are not numeric are reported in the result, not raised.

    An infinite value is a `problem` unless `allow_infinite` is set.
    """
    numbers = _cast_column(cells.array, cells.cell_format) or _parse_distinct_cells(cells)
    values, problem = numbers.values, numbers.problem
    if missing_numbers := cells.cell_format.missing_numbers:
        values = np.where(np.isin(values, missing_numbers), np.nan, values)
    if not allow_infinite and np.isinf(values).any():
        problem = (
            f"Column '{cells.name}' contains an infinite value. Correct it, or read it as missing with "
            'data.missing = ["inf", "-inf"].'
        )
    return replace(numbers, values=values, problem=problem)


def _cast_column(array: pa.Array, cell_format: CellFormat) -> ParsedNumbers | None:
    """The vectorized path for a column of plain numbers and missing values. Returns None for any other column."""
    if not pa.types.is_string(array.type):
        return ParsedNumbers(_cast_to_floats(array))
    is_point_decimal = cell_format.decimal == "." or not (cell_format.decimal or cell_format.is_point_ambiguous)
    is_comma_decimal = cell_format.decimal == ","

    def normalize_strings(strings: pa.Array) -> pa.Array:
        strings = pc.utf8_lower(pc.utf8_trim_whitespace(strings))
        strings = pc.if_else(pc.is_in(strings, pa.array(list(cell_format.missing_keys))), None, strings)
        if not is_point_decimal:
            strings = pc.replace_substring(strings, ".", "?")  # fails the cast: points need per-cell parsing
        return pc.replace_substring(strings, ",", ".") if is_comma_decimal else strings

    transforms = [lambda strings: strings, normalize_strings] if is_point_decimal else [normalize_strings]
    for transform in transforms:
        try:
            transform(array[:_PROBE_ROW_COUNT]).cast(pa.float64())  # a failing cast is slow, so fail on a prefix
            return ParsedNumbers(_cast_to_floats(transform(array)), has_decimal_commas=is_comma_decimal)
        except pa.ArrowInvalid:
            continue
    return None


def _cast_to_floats(array: pa.Array) -> np.ndarray:
    """Return a read-only view into Arrow's memory pool, which reuses the buffers of released columns."""
    floats = array.cast(pa.float64(), safe=False).fill_null(np.nan)
    return np.asarray(floats.combine_chunks() if isinstance(floats, pa.ChunkedArray) else floats)


def _parse_distinct_cells(cells: Cells) -> ParsedNumbers:
    strings, string_indices = cells.distinct
    cell_format = cells.cell_format
    declared_decimal = cell_format.read_options.decimal
    normalized_strings = [normalize_text(string) for string in strings]
    all_candidates = [parse_number_candidates(text) for text in normalized_strings]
    decimal = declared_decimal or infer_decimal_mark(all_candidates) or cell_format.inferred_decimal
    missing_keys = cell_format.missing_keys | MISSING_SYMBOLS | MISSING_STRINGS

    values = np.full(len(strings), np.nan)
    invalid_strings, missing_strings, problem = [], [], None
    for index, (string, text, candidates) in enumerate(zip(strings, normalized_strings, all_candidates, strict=True)):
        if text in missing_keys:
            continue
        if text in NUMERIC_MISSING_STRINGS:
            missing_strings.append(string.strip())
        elif not candidates or (declared_decimal == "." and "." not in candidates):
            invalid_strings.append(string.strip())
        elif len(set(candidates.values())) == 1:
            values[index] = next(iter(candidates.values()))
        else:
            values[index] = candidates[decimal or "."]
            if not decimal and ("," in text or cell_format.is_point_ambiguous):
                problem = (
                    f"Column '{cells.name}' contains '{string}', which may be {min(candidates.values()):g} or "
                    f'{max(candidates.values()):g}. Set data.decimal to "." or ",".'
                )
    has_commas = any("," in text for text in normalized_strings)
    return ParsedNumbers(values[string_indices], tuple(invalid_strings), tuple(missing_strings), problem, has_commas)
