"""Detects numbers that are missing-value codes, such as an age of 999."""

import re

import numpy as np

from sweep.data.schema.cells import format_cell

# 7 to 9, 77, 88, 97 to 99, 555, 666, 777, 888, 995 to 999 and longer forms, and 9.9, 99.9, 999.99 and the like.
_POSITIVE_CODE = re.compile(r"[789]|77|88|9[78]|9{2,}[5-8]?|([5-8])\1{2,}|9+\.9+")
_MIN_VALUE_COUNT = 10
_NEIGHBOR_COUNT = 6  # distinct values that give the local spacing
_MIN_SPIKE_COUNT = 3
_MIN_SPIKE_GAP = 3  # in units of the local spacing
_MIN_SPIKE_SCORE = 30  # row count × gap in units of the local spacing
_MIN_SPIKE_RANGE_FRACTION = 0.2  # a narrower gap in a sparse tail is that of a capped measurement
_MIN_SINGLE_GAP = 10  # for a code in one row, in units of the range or of the local spacing
_MAX_SCALE_LEVELS = 11


def is_conventional_code(value: float) -> bool:
    """Return whether `value` is one of the numbers that are commonly used to mean missing."""
    return value in range(-9, 0) or bool(_POSITIVE_CODE.fullmatch(format_cell(abs(value))))


def find_missing_codes(values: np.ndarray) -> list[float]:
    """Return the conventional codes at either end of `values`, shape (row,), that are isolated from the rest.

    An outlier that is not a conventional code is never returned, and neither is 0.
    """
    lowest, highest = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not _is_low_code(lowest) and not _is_high_code(highest):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_symmetric_scale = len(distinct) > 3 and np.array_equal(distinct, -distinct[::-1]) and highest < 9
    if counts.sum() < _MIN_VALUE_COUNT or is_symmetric_scale:
        return []
    start, stop = 0, len(distinct)  # distinct[start:stop] is what remains without the candidates
    while stop - start > 2 and _is_high_code(float(distinct[stop - 1])):
        stop -= 1
    while stop - start > 2 and _is_low_code(float(distinct[start])):
        start += 1
    high_codes = _find_isolated_tail(distinct[start:], counts[start:], stop - start)
    low_codes = _find_isolated_tail(distinct[:stop][::-1], counts[:stop][::-1], stop - start)
    is_scale_top = high_codes[-2:] == [8, 9] and 2 * counts[-len(high_codes) :].sum() > counts.sum()  # an Apgar score
    if is_scale_top or max(high_codes, default=0) < 9:  # 7 and 8 are codes only beside a higher one
        high_codes = []
    if not low_codes and start == 1 and _is_code_below_zero(distinct, counts):
        low_codes = [lowest]
    return sorted(low_codes + high_codes)


def _is_high_code(value: float) -> bool:
    return value > 0 and is_conventional_code(value)


def _is_low_code(value: float) -> bool:
    return value < 0 and is_conventional_code(value)


def _find_isolated_tail(distinct: np.ndarray, counts: np.ndarray, first_candidate: int) -> list[float]:
    """Return the values from the first isolated candidate onward. `distinct` is ordered toward the tail."""
    for index in range(first_candidate, len(distinct)):
        if _is_isolated(float(distinct[index]), int(counts[index]), distinct[:index]):
            return distinct[index:].tolist()
    return []


def _is_isolated(code: float, row_count: int, others: np.ndarray) -> bool:
    gap, span = abs(code - others[-1]), abs(others[-1] - others[0])
    gap_in_steps = gap / np.median(np.abs(np.diff(others[-_NEIGHBOR_COUNT:])))
    is_spike = row_count >= _MIN_SPIKE_COUNT and gap_in_steps >= max(_MIN_SPIKE_GAP, _MIN_SPIKE_SCORE / row_count)
    if is_spike and (code < 0 or gap >= _MIN_SPIKE_RANGE_FRACTION * span or gap_in_steps >= _MIN_SINGLE_GAP):
        return True
    if code < 0 <= others.min():
        if row_count > 1 and gap_in_steps >= _MIN_SPIKE_GAP:
            return True
        if (code == -1 or code <= -9) and gap_in_steps >= _MIN_SINGLE_GAP:
            return True
    if row_count > 1 or (abs(code) > 100 and code.is_integer()):
        return gap >= span and gap_in_steps > 1
    # One short code, such as 9 or 99, is a plausible outlier unless it is very distant.
    is_short_scale = len(others) <= _MAX_SCALE_LEVELS
    return gap >= span * (_MIN_SPIKE_GAP if is_short_scale else _MIN_SINGLE_GAP)


def _is_code_below_zero(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether the lowest value is a repeated negative below positive values, or a rare one below a count."""
    code_count, zero_count, next_count = counts[:3]
    if distinct[1] > 0:
        return bool(code_count > 1)
    starts_at_zero = distinct[1] == 0 and (zero_count >= next_count or len(distinct) == 3)
    return bool(starts_at_zero and 3 * code_count <= min(zero_count, next_count))
