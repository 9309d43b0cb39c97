"""Detects target leakage: a single column that reveals the outcome of all rows, or of a part of them."""

from collections.abc import Iterator

import numpy as np

from sweep.data.schema.cells import format_cell
from sweep.data.schema.columns import MAX_DISCRETE_LEVELS, Column
from sweep.stats.roc import auc

LEAKAGE_AUC = 0.95

_SCREENED_ROWS_PER_CLASS = 2_000  # the standard error of an AUC is then below 0.01
_SCREENING_AUC = 0.9
_MIN_LEAVE_ONE_OUT_AUC = 0.8
_MIN_ROWS_PER_CLASS = 10  # with fewer, the non-missing values of a sparse column separate the classes by chance
_MIN_ROWS_PER_LEVEL = 5

# A subset of the rows is pure if it holds a large fraction of one class and almost none of the other.
# Genuine rule-out tests are common, so a subset of non-events must be larger.
_CLASSES = (True, False)
_MIN_CLASS_FRACTION = {True: 0.1, False: 0.5}
_MIN_PURITY = 0.97
_MIN_LIKELIHOOD_RATIO = 50
_PURITY_SIGNIFICANCE_LEVEL = 1e-8


class LeakageCheck:
    """Tests columns on the row indices `rows`, whose boolean `outcome` has the same length.

    A sample of each class screens the columns, and only suspects are tested on all rows.
    """

    def __init__(self, rows: np.ndarray, outcome: np.ndarray) -> None:
        self._rows, self._outcome = rows, outcome
        random = np.random.default_rng(0)
        classes = (np.flatnonzero(outcome), np.flatnonzero(~outcome))
        self._sample = np.concatenate([random.permutation(indices)[:_SCREENED_ROWS_PER_CLASS] for indices in classes])

    def describe_leakage(self, column: Column) -> str | None:
        """Return how `column` reveals the outcome, or None if it does not."""
        values, outcome = column.values[self._rows[self._sample]], self._outcome[self._sample]
        is_category = bool(column.levels)
        if max(_compute_aucs(values, outcome, is_category).values()) >= _SCREENING_AUC:
            for source, value in _compute_aucs(column.values[self._rows], self._outcome, is_category).items():
                if value >= LEAKAGE_AUC:
                    return f"looks like target leakage: by {source} alone it has an AUC of {value:.3f}"
        masks = [mask for _, mask in _list_subsets(column, values)]
        if any(_is_enriched(mask, outcome, target, tolerance=0.5) for mask in masks for target in _CLASSES):
            return self._describe_pure_subset(column)
        return None

    def _describe_pure_subset(self, column: Column) -> str | None:
        for description, mask in _list_subsets(column, column.values[self._rows]):
            for target in _CLASSES:
                if _is_enriched(mask, self._outcome, target) and _is_pure(mask, self._outcome == target):
                    count = np.count_nonzero(self._outcome[mask] == target)
                    return (
                        f"looks like target leakage: {count:,} of the {mask.sum():,} rows where it is {description} "
                        f"are {'events' if target else 'non-events'}"
                    )
        return None


def _list_subsets(column: Column, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a description and a mask for each subset of `values` that a post-outcome column could mark."""
    is_missing = np.isnan(values)
    if is_missing.any():
        yield "missing", is_missing
        yield "not missing", ~is_missing
    distinct, counts = np.unique(values[~is_missing], return_counts=True)
    is_discrete = bool(column.levels) or len(distinct) <= MAX_DISCRETE_LEVELS
    for rank, index in enumerate(np.argsort(-counts, kind="stable")[:MAX_DISCRETE_LEVELS].tolist()):
        if not is_discrete and 10 * counts[index] < len(values):
            break
        value = float(distinct[index])
        name = f"'{column.levels[int(value)]}'" if column.levels else format_cell(value)
        yield name, values == value
        if rank == 0 and len(distinct) > 2:  # such as any cause of death other than "none"
            yield f"not {name}", (values != value) & ~is_missing


def _is_enriched(mask: np.ndarray, outcome: np.ndarray, target: bool, tolerance: float = 1.0) -> bool:
    """Return whether `mask` covers much of class `target` and little of the other. `tolerance` scales both bounds."""
    is_target = outcome == target
    target_count, covered_count = np.count_nonzero(is_target), np.count_nonzero(mask & is_target)
    other_fraction = (np.count_nonzero(mask) - covered_count) / (len(outcome) - target_count)
    bound = max(_MIN_CLASS_FRACTION[target], _MIN_LIKELIHOOD_RATIO * other_fraction)
    return bool(covered_count / target_count >= tolerance * bound)


def _is_pure(mask: np.ndarray, is_target: np.ndarray) -> bool:
    """Return whether nearly all rows under `mask` are targets, beyond chance by Fisher's exact test."""
    from scipy.stats import hypergeom

    count, subset_size = np.count_nonzero(is_target[mask]), np.count_nonzero(mask)
    if count < _MIN_PURITY * subset_size:
        return False
    return bool(hypergeom.sf(count - 1, len(mask), is_target.sum(), subset_size) < _PURITY_SIGNIFICANCE_LEVEL)


def _compute_aucs(values: np.ndarray, outcome: np.ndarray, is_category: bool) -> dict[str, float]:
    is_missing = np.isnan(values)
    value_aucs = [0.5]
    # A code in the middle of a scale can mark the event, so a number with few values is also tested as levels.
    has_levels = is_category or len(np.unique(values)) <= MAX_DISCRETE_LEVELS
    masks = [np.ones_like(is_missing)]
    if is_missing.any() and np.bincount(outcome[~is_missing], minlength=2).min() >= _MIN_ROWS_PER_CLASS:
        masks.append(~is_missing)
    for mask in masks:
        if has_levels:
            value_aucs.append(_compute_level_auc(values[mask], outcome[mask]))
        if not is_category and not is_missing.all():
            imputed = np.where(is_missing, np.median(values[~is_missing]), values)
            value_aucs.append(_compute_two_sided_auc(outcome[mask], imputed[mask]))
    missingness_auc = _compute_two_sided_auc(outcome, is_missing.astype(float)) if is_missing.any() else 0.5
    return {"being missing": missingness_auc, "its values": max(value_aucs)}


def _compute_two_sided_auc(outcome: np.ndarray, score: np.ndarray) -> float:
    value = float(auc(outcome.astype(np.int8), score))
    return max(value, 1 - value)


def _compute_level_auc(values: np.ndarray, outcome: np.ndarray) -> float:
    """Return the AUC of each level's event rate, or its leave-one-out estimate where that shows overfitting."""
    _, levels, row_counts = np.unique(values, return_inverse=True, return_counts=True)
    levels = np.where(row_counts[levels] < _MIN_ROWS_PER_LEVEL, len(row_counts), levels)  # pools rare levels
    event_counts, row_counts = np.bincount(levels, outcome)[levels], np.bincount(levels)[levels]
    apparent_auc = _compute_two_sided_auc(outcome, event_counts / row_counts)
    if apparent_auc < _SCREENING_AUC:
        return apparent_auc
    leave_one_out_auc = float(auc(outcome.astype(np.int8), (event_counts - outcome) / np.maximum(row_counts - 1, 1)))
    return apparent_auc if leave_one_out_auc >= _MIN_LEAVE_ONE_OUT_AUC else leave_one_out_auc
