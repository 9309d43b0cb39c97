"""Detects, by content, a column that links several rows of one patient."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from sweep.data.schema.columns import Column

KEY_SAMPLE_ROW_COUNT = 2_000

_MIN_PATIENT_COUNT = 15
_MAX_ROWS_PER_PATIENT = 200
_MIN_ROWS_PER_CENTRE = 25  # on average; a key with larger clusters must determine most columns
_MIN_ROWS_PER_SMALL_CENTRE = 10  # with larger clusters, it must determine most columns or the outcome
_MAX_PAIR_COUNT = 1_000
_MAX_COMPARED_COLUMNS = 256  # keeps the cost linear in the column count
_COLUMN_SIGNIFICANCE_LEVEL = 0.01
_JOINT_SIGNIFICANCE_LEVEL = 1e-10
# A key that repeats in few rows gives few pairs, but few measurements have that many distinct values.
_NEARLY_UNIQUE_SIGNIFICANCE_LEVEL = 1e-5
_MAX_ROWS_PER_NEARLY_UNIQUE_KEY = 1.5
_MIN_CONSTANT_FRACTION = 0.9
_MIN_MEASUREMENT_LEVELS = 10
_MIN_UNLINKED_FRACTION = 0.3
_MIN_RECORDED_FRACTION = 0.7  # of the patients; random missingness gives at most 0.5 with exactly one value
_MIN_ONCE_FRACTION = 0.95  # of the patients with a value


def sample_rows(rows: np.ndarray) -> np.ndarray:
    """Return a seeded sample of at most KEY_SAMPLE_ROW_COUNT of the row indices `rows`, in sorted order."""
    return np.sort(np.random.default_rng(0).choice(rows, min(len(rows), KEY_SAMPLE_ROW_COUNT), replace=False))


def could_be_key(sample: Column, row_count: int) -> bool:
    """Return whether a `sample` of a column with `row_count` rows has enough integers or strings to name patients."""
    values = sample.values[~sample.is_missing]
    if sample.kind in ("date", "yes/no") or 2 * len(values) < len(sample.values) or (values != np.floor(values)).any():
        return False
    # A sample of m rows holds at least 63% of min(m, level count) equally frequent levels.
    expected_count = min(len(values), row_count / _MAX_ROWS_PER_PATIENT) * (1 if len(values) == row_count else 0.5)
    return len(np.unique(values)) >= max(_MIN_PATIENT_COUNT, expected_count)


def score_patient_key(
    key: Column, columns: Sequence[Column], rows: np.ndarray, units: np.ndarray, *, is_variable: bool
) -> float:
    """Return the evidence that equal values of `key` mean the same patient: -log(p), or 0 if there is none.

    Rows with one key are compared with rows of the next key. Only in an identifier are the former much more
    alike: in a measurement, a neighboring value is as good as an equal one.

    Args:
        key: The candidate column, over all rows of the table.
        columns: The outcome, then the variables, over all rows of the table.
        rows: The indices of the rows to examine.
        units: A code per entry of `rows`. Rows with one code already share their folds and are not compared.
        is_variable: Whether `key` would otherwise be a variable, which requires stronger evidence.
    """
    random = np.random.default_rng(0)
    order = random.permutation(np.flatnonzero(~key.is_missing[rows]))
    order = order[np.argsort(key.values[rows[order]], kind="stable")]
    ordered_rows, ordered_units = rows[order], units[order]
    sorted_keys = key.values[ordered_rows]
    level_sizes = np.unique(sorted_keys, return_counts=True)[1]
    run_lengths = np.repeat(level_sizes, level_sizes)
    is_pair = (sorted_keys[1:] == sorted_keys[:-1]) & (ordered_units[1:] != ordered_units[:-1])
    # A value that is far more frequent than the others, such as 0, is not one patient.
    is_pair &= run_lengths[1:] <= max(2 * _MIN_ROWS_PER_CENTRE, 4 * np.median(level_sizes))
    pairs = random.permutation(np.flatnonzero(is_pair))[:_MAX_PAIR_COUNT]
    if not len(pairs):
        return 0.0
    compared = [column for column in columns if column.name != key.name]
    compared[_MAX_COMPARED_COLUMNS // 2 : -_MAX_COMPARED_COLUMNS // 2] = []  # demographics come first or last
    is_category = np.array([bool(column.levels) for column in compared])

    def gather_values(indices: np.ndarray) -> np.ndarray:
        selected_rows = ordered_rows[indices]
        return np.array([column.values[selected_rows] for column in compared]).T

    def gather_next_key(indices: np.ndarray) -> np.ndarray:
        return gather_values((indices + run_lengths[indices]) % len(sorted_keys))

    first, second = gather_values(pairs), gather_values(pairs + 1)
    p_values = _test_closer(first, second, gather_next_key(pairs), is_category)
    if np.count_nonzero(p_values < _COLUMN_SIGNIFICANCE_LEVEL) < 2:
        return 0.0
    # A column derived from a measurement, such as the year of birth from age, is also closer at the next key.
    anchors, others = random.integers(len(sorted_keys), size=(2, min(len(sorted_keys), _MAX_PAIR_COUNT)))
    sample = gather_values(anchors)
    derived_p_values = _test_closer(sample, gather_next_key(anchors), gather_values(others), is_category)
    is_similar = (p_values < _COLUMN_SIGNIFICANCE_LEVEL) & (derived_p_values >= _COLUMN_SIGNIFICANCE_LEVEL)
    evidence = -np.log(np.maximum(p_values[is_similar], np.finfo(float).tiny)).sum()
    evidence -= math.log(math.comb(len(compared), int(is_similar.sum())))  # the choice of the similar columns
    is_nearly_unique = level_sizes.mean() <= _MAX_ROWS_PER_NEARLY_UNIQUE_KEY
    significance_level = _NEARLY_UNIQUE_SIGNIFICANCE_LEVEL if is_nearly_unique else _JOINT_SIGNIFICANCE_LEVEL
    if is_similar.sum() < 2 or evidence < -np.log(significance_level):
        return 0.0
    determines_most_columns, determines_outcome = is_similar.mean() >= 0.5, is_similar[0]
    min_centre_size = _MIN_ROWS_PER_CENTRE if determines_outcome else _MIN_ROWS_PER_SMALL_CENTRE
    if level_sizes.mean() > min_centre_size and not determines_most_columns:
        return 0.0
    if is_variable:
        # A procedure code also determines a few categories, but no measurement.
        comparable_counts = (~np.isnan(first - second)).sum(axis=0)
        is_constant = (first == second).sum(axis=0) >= _MIN_CONSTANT_FRACTION * comparable_counts
        level_counts = np.array([len(np.unique(values)) for values in sample.T])
        is_measurement = ~is_category & (level_counts >= _MIN_MEASUREMENT_LEVELS)
        describes_patient = (is_similar & is_measurement).any() or determines_most_columns
        if not (describes_patient and (is_similar & is_constant).any()):
            return 0.0
    return float(evidence)


def find_unlinked_columns(
    keys: Sequence[Column], columns: Sequence[Column], is_eligible: np.ndarray, rows: np.ndarray
) -> tuple[str, list[str]] | None:
    """Detect a table with one row per event, where baseline columns are filled in only one row of each patient.

    Returns the name of the column of `keys` that links the rows and the names of such `columns`, or None.
    `is_eligible`, shape (row,), marks the rows that meet `data.rows`; `rows` indexes those with an outcome.
    """
    sample = sample_rows(rows)
    sparse = [column for column in columns if np.isnan(column.values[sample]).mean() >= _MIN_UNLINKED_FRACTION]
    for key in keys if sparse else ():
        has_key = is_eligible & ~key.is_missing
        _, patient, row_counts = np.unique(key.values, return_inverse=True, return_counts=True)
        is_repeated = np.bincount(patient[has_key], minlength=len(row_counts)) > 1
        if is_repeated.sum() < _MIN_PATIENT_COUNT:
            continue
        unlinked = []
        for column in sparse[:_MAX_COMPARED_COLUMNS]:
            value_counts = np.bincount(patient[has_key & ~column.is_missing], minlength=len(row_counts))
            is_in_other_row = column.is_missing[rows] & (value_counts[patient[rows]] == 1)
            once_fraction, any_fraction = (
                (value_counts[is_repeated] == 1).mean(),
                (value_counts[is_repeated] > 0).mean(),
            )
            is_once_per_patient = once_fraction >= max(_MIN_RECORDED_FRACTION, _MIN_ONCE_FRACTION * any_fraction)
            if is_once_per_patient and is_in_other_row.mean() >= _MIN_UNLINKED_FRACTION:
                unlinked.append(column)
        if len(unlinked) > 1 or (unlinked and unlinked[0].is_missing[rows].all()):
            return key.name, [column.name for column in unlinked]
    return None


def _test_closer(anchor: np.ndarray, near: np.ndarray, far: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """Return a sign test's p per column for `near` being closer to `anchor` than `far` is; all are (pair, column).

    The p is 1 unless `near` is closer at least twice as often as it is farther.
    """
    near_distance, far_distance = (
        np.where(is_category, np.sign(np.abs(anchor - other)), np.abs(anchor - other)) for other in (near, far)
    )
    closer_counts = (near_distance < far_distance).sum(axis=0)
    farther_counts = (near_distance > far_distance).sum(axis=0)
    return np.where(closer_counts > 2 * farther_counts, bdtr(farther_counts, closer_counts + farther_counts, 0.5), 1.0)
