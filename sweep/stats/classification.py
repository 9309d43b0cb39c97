"""Classification at a threshold. A row is predicted positive if `score >= threshold`."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._inference import (
    Proportion,
    compute_design_effect,
    divide_or_nan,
    estimate_proportion,
    estimate_weighted_proportion,
    make_chi_square_test,
)
from sweep.stats._inputs import BoolArray, WeightedSample, to_non_negative_array, to_score_sample
from sweep.stats.roc import ScoreHistogram


@dataclass(frozen=True)
class TwoByTwo:
    """A confusion matrix and its rates. Weighted counts sum to the number of rows with positive weight."""

    tp: float
    fp: float
    fn: float
    tn: float
    sensitivity: Proportion
    specificity: Proportion
    ppv: Proportion
    npv: Proportion
    accuracy: Proportion


@dataclass(frozen=True)
class Youden:
    """The maximum Youden `index`, the observed score `threshold` that attains it, and its confusion matrix `table`.

    `midpoint`, halfway to the next lower score, gives the same classification.
    """

    threshold: float
    midpoint: float
    index: float
    table: TwoByTwo
    tied_thresholds: tuple[float, ...]  # every optimum in ascending order, starting with `threshold`


@dataclass(frozen=True)
class BeyondChance:
    """The observed `accuracy`, the accuracy expected by `chance`, their `ratio`, and Cohen's `kappa`."""

    accuracy: float
    chance: float
    ratio: float
    kappa: float


@dataclass(frozen=True)
class McNemar:
    """Row counts by which classifier is correct, and the uncorrected, continuity-corrected and exact tests."""

    both_right: int
    only_first_right: int
    only_second_right: int
    both_wrong: int
    chi2: float
    p: float
    chi2_corrected: float
    p_corrected: float
    p_exact: float


# For each rate, the cells of the confusion matrix that are successes, and those that are failures.
_RATES = {
    "sensitivity": (["tp"], ["fn"]),
    "specificity": (["tn"], ["fp"]),
    "ppv": (["tp"], ["fp"]),
    "npv": (["tn"], ["fn"]),
    "accuracy": (["tp", "tn"], ["fp", "fn"]),
}


def two_by_two(
    outcome: ArrayLike,
    score: ArrayLike,
    threshold: float,
    weight: ArrayLike | None = None,
    level: float = 0.95,
    *,
    group: ArrayLike | None = None,
) -> TwoByTwo:
    """Return the confusion matrix at `threshold`, with confidence intervals at `level`.

    `outcome`, `score` and `weight` are as in `auc`. `group`, shape (row,), labels correlated rows.
    """
    return _compute_confusion_matrix(to_score_sample(outcome, score, weight, group), threshold, level)


def two_by_two_from_counts(tp: float, fp: float, fn: float, tn: float, level: float = 0.95) -> TwoByTwo:
    """Return the rates for `tp` true positives, `fp` false positives, `fn` false negatives and `tn` true negatives."""
    values = to_non_negative_array([tp, fp, fn, tn], "tp, fp, fn or tn").tolist()
    if not any(values):
        raise InputError("tp, fp, fn and tn are all zero: at least one count must be positive.")
    counts = dict(zip(("tp", "fp", "fn", "tn"), values, strict=True))
    rates = {}
    for name, (successes, failures) in _RATES.items():
        trial_count = sum(counts[cell] for cell in successes + failures)
        success_count = sum(counts[cell] for cell in successes)
        rates[name] = estimate_proportion(divide_or_nan(success_count, trial_count), trial_count, level)
    return TwoByTwo(counts["tp"], counts["fp"], counts["fn"], counts["tn"], **rates)


def youden(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None, level: float = 0.95) -> Youden:
    """Find the lowest threshold that maximizes sensitivity + specificity - 1. The arguments are as in `two_by_two`."""
    sample = to_score_sample(outcome, score, weight)
    histogram = ScoreHistogram.from_sample(sample)
    curve = histogram.compute_roc_curve()
    # Drop the point at infinity and reverse the order, to align the curve with the ascending scores.
    youden_values = (curve.sensitivity - curve.false_positive_rate)[1:][::-1]
    optimal_indices = np.flatnonzero(youden_values >= youden_values.max() - 1e-12)
    best_index = optimal_indices[0]
    threshold = float(histogram.scores[best_index])
    return Youden(
        threshold=threshold,
        midpoint=float(threshold + histogram.scores[max(best_index - 1, 0)]) / 2,
        index=float(youden_values[best_index]),
        table=_compute_confusion_matrix(sample, threshold, level),
        tied_thresholds=tuple(histogram.scores[optimal_indices].tolist()),
    )


def accuracy_beyond_chance(table: TwoByTwo) -> BeyondChance:
    """Compare the accuracy of `table` with that of a random classifier with the same positive rate."""
    row_count = table.tp + table.fp + table.fn + table.tn
    prevalence, positive_rate = (table.tp + table.fn) / row_count, (table.tp + table.fp) / row_count
    chance = prevalence * positive_rate + (1 - prevalence) * (1 - positive_rate)
    accuracy = table.accuracy.value
    return BeyondChance(accuracy, chance, divide_or_nan(accuracy, chance), divide_or_nan(accuracy - chance, 1 - chance))


def mcnemar(
    outcome: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    threshold: float = 0.5,
    second_threshold: float | None = None,
    *,
    group: ArrayLike | None = None,
) -> McNemar:
    """Test whether the scores `first` and `second`, shape (row,), classify `outcome` with equal accuracy.

    `second_threshold` defaults to `threshold`. With `group`, which labels correlated rows, the chi-square statistics
    are divided by the design effect (Durkalski's test), and `p_exact` is NaN.
    """
    from statsmodels.stats import contingency_tables

    sample = to_score_sample(outcome, first, group=group)
    first_correct = _is_correct(sample, threshold)
    second_correct = _is_correct(
        to_score_sample(outcome, second), threshold if second_threshold is None else second_threshold
    )
    table = np.bincount(2 * ~first_correct + ~second_correct, minlength=4).reshape(2, 2)
    design_effect = compute_design_effect(first_correct.astype(float) - second_correct, sample.group)

    def compute_test(correction: bool) -> tuple[float, float]:
        # For equal discordant counts, statsmodels divides by zero or overcorrects; R's statistic is 0.
        is_symmetric = table[0, 1] == table[1, 0]
        chi2 = 0 if is_symmetric else contingency_tables.mcnemar(table, exact=False, correction=correction).statistic
        test = make_chi_square_test(chi2 / design_effect, 1)
        return test.chi2, test.p

    p_exact = float(contingency_tables.mcnemar(table, exact=True).pvalue) if group is None else math.nan
    both_right, only_first_right, only_second_right, both_wrong = table.ravel().tolist()
    return McNemar(
        both_right, only_first_right, only_second_right, both_wrong, *compute_test(False), *compute_test(True), p_exact
    )


def _is_correct(sample: WeightedSample, threshold: float) -> BoolArray:
    if math.isnan(threshold):
        raise InputError("threshold is NaN: pass the lowest score that is classified as positive.")
    return (sample.score >= threshold) == sample.event


def _compute_confusion_matrix(sample: WeightedSample, threshold: float, level: float) -> TwoByTwo:
    correct, event = _is_correct(sample, threshold), sample.event
    cell_masks = {"tp": correct & event, "fp": ~correct & ~event, "fn": ~correct & event, "tn": correct & ~event}
    counts = {cell: float(sample.weight[mask].sum()) for cell, mask in cell_masks.items()}
    rates = {}
    for name, (successes, failures) in _RATES.items():
        is_trial = np.logical_or.reduce([cell_masks[cell] for cell in successes + failures])
        rates[name] = estimate_weighted_proportion(correct[is_trial], sample.select_rows(is_trial), level)
    return TwoByTwo(counts["tp"], counts["fp"], counts["fn"], counts["tn"], **rates)
