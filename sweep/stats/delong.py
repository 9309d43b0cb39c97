"""DeLong standard errors and tests for the AUC of a fixed score on independent rows, in O(n log n) time."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sweep.stats._inference import Difference, compute_effective_size, make_difference_test, make_wald_estimate
from sweep.stats._inputs import FloatArray, WeightedSample, to_score_sample
from sweep.stats.roc import ScoreHistogram, sum_weight_above, sum_weight_below


@dataclass(frozen=True)
class Area:
    """An AUC with DeLong's standard error `se` and Wald interval `low` to `high`, and Hanley and McNeil's.

    `n` and `n_events` count the rows with positive weight.
    """

    auc: float
    se: float
    low: float
    high: float
    hanley_mcneil_se: float
    hanley_mcneil_low: float
    hanley_mcneil_high: float
    n: int
    n_events: int

    @property
    def limits_collapsed(self) -> bool:
        """Whether the DeLong variance is 0, as for perfect or constant scores. The interval is then invalid."""
        return self.se == 0


def area(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None, level: float = 0.95) -> Area:
    """Return the AUC with confidence intervals at `level`, clipped to 0..1. The other arguments are as in `auc`."""
    return compute_area(to_score_sample(outcome, score, weight), level)


def compute_area(sample: WeightedSample, level: float) -> Area:
    """As `area`, but the estimates are NaN if `sample` has one class."""
    auc = variance = hanley_mcneil_variance = math.nan
    if sample.has_both_classes:
        auc, placements = compute_placements(sample)
        variance = _compute_delong_variance(sample, placements)
        hanley_mcneil_variance = _compute_hanley_mcneil_variance(sample, auc)
    return Area(
        auc,
        *_compute_se_and_bounds(auc, variance, level),
        *_compute_se_and_bounds(auc, hanley_mcneil_variance, level),
        n=len(sample.event),
        n_events=int(sample.event.sum()),
    )


def delong_paired(
    outcome: ArrayLike, first: ArrayLike, second: ArrayLike, weight: ArrayLike | None = None, level: float = 0.95
) -> Difference:
    """Return the AUC of the score `first` minus that of `second`, with a z-test. All arrays have shape (row,)."""
    sample = to_score_sample(outcome, first, weight)
    first_auc, first_placements = compute_placements(sample)
    second_auc, second_placements = compute_placements(to_score_sample(outcome, second, weight))
    # Subtracting row by row avoids the cancellation in var + var - 2 cov when the scores nearly agree.
    variance = _compute_delong_variance(sample, first_placements - second_placements)
    return make_difference_test(first_auc - second_auc, variance, level, bound=1)


def delong_unpaired(
    first_outcome: ArrayLike,
    first_score: ArrayLike,
    second_outcome: ArrayLike,
    second_score: ArrayLike,
    first_weight: ArrayLike | None = None,
    second_weight: ArrayLike | None = None,
    level: float = 0.95,
) -> Difference:
    """Return the AUC of the first sample minus that of an independent second sample, with Welch's t-test as in pROC.

    Each sample's outcome, score and weight have shape (row,), as in `auc`.
    """
    first = area(first_outcome, first_score, first_weight)
    second = area(second_outcome, second_score, second_weight)
    variance = first.se**2 + second.se**2
    df = math.inf
    if variance > 0:
        df = variance**2 / sum(estimate.se**4 / (estimate.n - 1) for estimate in (first, second))
    return make_difference_test(first.auc - second.auc, variance, level, df, bound=1)


def compute_placements(sample: WeightedSample) -> tuple[float, FloatArray]:
    """Return the AUC, and each row's placement value: the fraction of the other class that it is concordant with."""
    histogram = ScoreHistogram.from_sample(sample)
    event_placements = _compute_concordance(
        sum_weight_below(histogram.non_events), sum_weight_above(histogram.non_events)
    )
    non_event_placements = _compute_concordance(sum_weight_above(histogram.events), sum_weight_below(histogram.events))
    index = histogram.score_index
    return histogram.compute_auc(), np.where(sample.event, event_placements[index], non_event_placements[index])


def _compute_concordance(concordant: FloatArray, discordant: FloatArray) -> FloatArray:
    return concordant / (concordant + discordant)


def _compute_delong_variance(sample: WeightedSample, placements: FloatArray) -> float:
    class_masks = (sample.event, ~sample.event)
    return sum(_compute_variance_of_mean(placements[mask], sample.weight[mask]) for mask in class_masks)


def _compute_variance_of_mean(values: FloatArray, weight: FloatArray) -> float:
    """Return the sandwich variance of a weighted mean, which is the sample variance over n for equal weights."""
    effective_size = compute_effective_size(weight)
    if len(values) < 2 or effective_size <= 1:
        return math.nan
    if np.ptp(values) == 0:
        return 0.0  # rounding error in the weighted mean would give a small positive value
    influence = weight * (values - np.average(values, weights=weight)) / weight.sum()
    return float(np.square(influence).sum() * effective_size / (effective_size - 1))


def _compute_hanley_mcneil_variance(sample: WeightedSample, auc: float) -> float:
    event_count = compute_effective_size(sample.weight[sample.event])
    non_event_count = compute_effective_size(sample.weight[~sample.event])
    # The paper's Q1 - A^2 and Q2 - A^2, factored so that rounding error cannot make them negative.
    event_term = (event_count - 1) * (1 - auc) / (2 - auc)
    non_event_term = (non_event_count - 1) * auc / (1 + auc)
    return auc * (1 - auc) * (1 + event_term + non_event_term) / (event_count * non_event_count)


def _compute_se_and_bounds(auc: float, variance: float, level: float) -> tuple[float, float, float]:
    estimate = make_wald_estimate(auc, variance, level)
    low, high = np.clip([estimate.low, estimate.high], 0, 1).tolist()
    return estimate.se, low, high
