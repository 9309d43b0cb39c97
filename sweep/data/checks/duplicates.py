"""Detects rows that are copies of one another, as opposed to rows that match by chance."""

from collections.abc import Sequence

import numpy as np
from scipy.special import pdtrc

from sweep.data.threads import map_in_threads

_SIGNIFICANCE_LEVEL = 1e-4
_MIN_EXCESS_RATIO = 3  # matches observed over matches expected by chance
# Rows are tested in tiers by their expected number of chance matches, so that common rows hide no copy of a rare one.
_CHANCE_MATCH_TIERS = (1.0, 1e-2, 1e-4)
_SCREENED_COLUMN_COUNT = 6
_PROBE_COLUMN_COUNT = 12
_MAX_PROBE_COLLISION = 0.9
_SAMPLE_ROW_COUNT = 2_000
_MIN_STATIC_COLUMNS = 3
_MIN_STATIC_KAPPA = 0.25
_MAX_ROWS_PER_PATIENT = 25


def find_copies(columns: Sequence[np.ndarray], outcome: np.ndarray) -> np.ndarray | None:
    """Return a code per row that copies share, shape (row,), or None if all matches are explained by chance.

    Each of `columns`, and `outcome`, has shape (row,). A column of unique integers may be a new identifier, and
    is ignored. Matches are copies if they far exceed two estimates of chance matches: one that assumes independent
    columns, and one from the rows that differ in a single column, which allows for dependence.
    """
    columns = [values for values in columns if not _are_unique_integers(values)]
    # The most discriminating columns come first, and usually suffice to rule out any match.
    columns.sort(key=_estimate_collision_probability)
    if not columns or not _count_equal_pairs(_hash_rows(columns[:_SCREENED_COLUMN_COUNT])):
        return None
    hashes = _hash_rows(columns)
    if not _count_equal_pairs(hashes):
        return None
    chance_matches = np.full(len(outcome), float(len(outcome)))
    for values in columns:
        chance_matches *= _compute_value_frequencies(values)
        if chance_matches.sum() < _SIGNIFICANCE_LEVEL:  # a single match is already significant
            break
    for limit in _CHANCE_MATCH_TIERS:
        rows = np.flatnonzero(chance_matches <= limit)
        _, first_indices, pattern = np.unique(hashes[rows], return_index=True, return_inverse=True)
        match_count = len(rows) - len(first_indices)
        if _exceeds_chance(match_count, chance_matches[rows].sum() / 2) and _exceeds_chance(
            match_count, _estimate_matches_from_neighbors(columns, outcome, hashes, rows)
        ):
            codes = np.arange(len(outcome))
            codes[rows] = rows[first_indices][pattern]
            return codes
    return None


def find_partial_copies(columns: Sequence[np.ndarray], outcome: np.ndarray) -> np.ndarray | None:
    """Like `find_copies`, for visits without an identifier, which match only in the columns that do not change.

    Those are the columns that repeat in consecutive rows or, in a table in any order, all columns but one.
    """
    for find_static_columns in (_find_repeating_columns, _drop_varying_column):
        static_columns = find_static_columns(columns)
        if _MIN_STATIC_COLUMNS <= len(static_columns) < len(columns):
            codes = find_copies(static_columns, outcome)
            if codes is not None and np.bincount(codes).max() <= _MAX_ROWS_PER_PATIENT:
                return codes
    return None


def _find_repeating_columns(columns: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [values for values in columns if _repeats_in_consecutive_rows(values)]


def _drop_varying_column(columns: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return `columns` without the one in which most pairs of rows have their only difference, or [] if none has."""
    ordered = sorted(columns, key=_estimate_collision_probability)[: 2 * _SCREENED_COLUMN_COUNT]
    if len(columns) <= _MIN_STATIC_COLUMNS:
        return []
    # Such a pair matches in one of the halves. Very many matches mean that the columns hardly distinguish rows.
    match_counts = map_in_threads(lambda half: _count_equal_pairs(_hash_rows(half)), (ordered[::2], ordered[1::2]))
    if not any(match_counts) or min(match_counts) > _MAX_ROWS_PER_PATIENT * len(columns[0]):
        return []
    hashes, rows = np.unique(_hash_rows(columns), return_index=True)
    pair_counts = map_in_threads(
        lambda index: _count_equal_pairs(hashes - _hash_values(columns[index][rows], index)), range(len(columns))
    )
    varying_index = int(np.argmax(pair_counts))
    return [values for index, values in enumerate(columns) if index != varying_index] if any(pair_counts) else []


def _are_unique_integers(values: np.ndarray) -> bool:
    return all(
        (part == np.round(part)).all() and len(np.unique(part)) == len(part)
        for part in (values[:_SAMPLE_ROW_COUNT], values)
    )


def _hash_values(values: np.ndarray, column_index: int) -> np.ndarray:
    """Return a 64-bit hash per value, by the SplitMix64 finalizer. All NaNs hash alike, as do 0.0 and -0.0."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    bits += np.uint64((column_index + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    return bits ^ (bits >> np.uint64(31))


def _hash_rows(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return the sum of the columns' hashes, so that subtracting one term removes that column."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for index, values in enumerate(columns):
        hashes += _hash_values(values, index)
    return hashes


def _count_equal_pairs(values: np.ndarray) -> int:
    counts = np.unique(values, return_counts=True)[1]
    return int((counts * (counts - 1)).sum() // 2)


def _estimate_collision_probability(values: np.ndarray) -> float:
    """Estimate the probability that two random rows have the same value."""
    sample = values[:: max(1, len(values) // _SAMPLE_ROW_COUNT)]
    return float(np.square(np.unique(sample, return_counts=True)[1] / len(sample)).sum())


def _compute_value_frequencies(values: np.ndarray) -> np.ndarray:
    """Return the fraction of rows that have each row's value. A shared missing value is no evidence, so it gets 1."""
    distinct, counts = np.unique(values, return_counts=True)
    return np.where(np.isnan(distinct), 1, counts / len(values))[np.searchsorted(distinct, values)]


def _estimate_matches_from_neighbors(
    columns: Sequence[np.ndarray], outcome: np.ndarray, hashes: np.ndarray, rows: np.ndarray
) -> float:
    """Estimate the chance matches among the row indices `rows` from the pairs that differ in one probe column.

    Rows that match by chance in the other columns match in the probe with its collision probability, whereas
    copies always do. The outcome is a probe too, for tables in which every column is derived from the others.
    """
    row_hashes = hashes[rows]
    distinct_hashes, first_indices = np.unique(row_hashes, return_index=True)
    collisions = [_estimate_collision_probability(values) for values in columns]

    def estimate_matches(index: int) -> float:
        probe_hashes = _hash_values(columns[index][rows[first_indices]], index)
        return _count_equal_pairs(distinct_hashes - probe_hashes) * collisions[index] / (1 - collisions[index])

    probes = np.argsort(collisions)[:_PROBE_COLUMN_COUNT].tolist()
    estimates = map_in_threads(
        estimate_matches, [index for index in probes if collisions[index] <= _MAX_PROBE_COLLISION]
    )
    discordant_count = _count_equal_pairs(row_hashes) - _count_equal_pairs(row_hashes + outcome[rows])
    discordance = 2 * outcome.mean() * (1 - outcome.mean())
    return max([*estimates, discordant_count * (1 - discordance) / discordance])


def _exceeds_chance(match_count: int, expected_count: float) -> bool:
    is_large = match_count > _MIN_EXCESS_RATIO * expected_count
    return is_large and pdtrc(match_count - 1, expected_count) < _SIGNIFICANCE_LEVEL


def _repeats_in_consecutive_rows(values: np.ndarray) -> bool:
    """Return whether consecutive rows agree well beyond chance, by Cohen's kappa on the first rows.

    A sorted column agrees for another reason, and does not count.
    """
    sample = values[:_SAMPLE_ROW_COUNT]
    sample = sample[~np.isnan(sample)]
    steps = np.diff(sample)
    if (steps >= 0).all() or (steps <= 0).all():
        return False
    chance = _estimate_collision_probability(sample)
    return bool(np.mean(steps == 0) - chance > _MIN_STATIC_KAPPA * (1 - chance))
