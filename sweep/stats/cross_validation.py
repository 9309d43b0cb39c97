"""The mean AUC over test folds, with intervals and tests that allow for cross-validation, few events and groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._auc_influence import AucInfluence
from sweep.stats._inference import (
    ZERO_TOLERANCE,
    Difference,
    compute_critical_value,
    compute_effective_size,
    make_difference_test,
)
from sweep.stats._inputs import (
    FloatArray,
    WeightedSample,
    make_sample,
    require_both_classes,
    to_binary_array,
    to_finite_array,
    to_group_codes,
    to_weight_array,
)

# Each fold's test rows train the other folds' models, so the part of the variance that is due to training noise is
# counted twice. These constants estimate that part; benchmarks/auc_coverage.py measures the resulting coverage.
PARAMETERS_PER_PREDICTOR = 1.5
# The maximum for a difference, as a fraction of its variance, when the two AUCs are highly correlated. DeLong's
# variance of such a difference is already conservative. The maximum rises to 1 for uncorrelated AUCs.
CORRELATED_NOISE_FRACTION = 0.4
# Below this many degrees of freedom, a class has no variance estimate.
MIN_DF = 0.5


class FoldPredictions(NamedTuple):
    """One model's predictions for one test set. Test sets may overlap, as repeated random splits do."""

    rows: ArrayLike  # (test row,) indices into the outcome
    score: ArrayLike  # (test row,) on any scale
    weight: ArrayLike | None = None  # (test row,) sample weights


@dataclass(frozen=True)
class AucEstimate:
    """The mean `auc` over folds, its standard error `se`, and the confidence interval from `low` to `high`.

    The interval is symmetric on the logit scale, with `df` degrees of freedom. `variance_inflation` is the factor
    that cross-validation adds to the variance. With perfect or constant scores, `se` is 0 and the bounds are NaN.
    """

    auc: float
    se: float
    low: float
    high: float
    df: float
    variance_inflation: float


@dataclass(frozen=True)
class AucDifference(Difference):
    """A `Difference` of mean AUCs. `variance_inflation` is the factor that cross-validation adds to its variance."""

    variance_inflation: float


class _FoldMean(NamedTuple):
    auc: float
    influence: FloatArray  # (group,) with the placement variance pooled across folds
    unpooled_influence: FloatArray  # (group,)
    df: float
    noise_fraction: float  # of `variance`, due to training noise

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence)


def estimate_auc(
    outcome: ArrayLike,
    folds: Sequence[FoldPredictions],
    group: ArrayLike | None = None,
    predictor_count: int = 0,
    level: float = 0.95,
) -> AucEstimate:
    """Estimate the mean AUC over `folds`. Folds without both classes are skipped.

    Args:
        outcome: 1 for an event and 0 for a non-event, shape (row,).
        folds: The predictions for each test set. For an external cohort, pass one fold with all rows.
        group: Labels of correlated rows, such as the visits of one patient, shape (row,).
        predictor_count: The number of candidate predictors of a model that was trained on the other folds;
            0 for a score that was fixed without these rows.
        level: Confidence level.
    """
    from scipy.special import expit, logit

    mean = _compute_fold_mean(outcome, folds, group, predictor_count)
    inflation = 1 + mean.noise_fraction
    se = math.sqrt(mean.variance * inflation)
    critical_value = compute_critical_value(level, mean.df)
    if not se >= ZERO_TOLERANCE:
        return AucEstimate(mean.auc, se if math.isnan(se) else 0.0, math.nan, math.nan, mean.df, inflation)
    margin = critical_value * se / (mean.auc * (1 - mean.auc))
    low, high = expit(logit(mean.auc) + np.array([-margin, margin])).tolist()
    return AucEstimate(mean.auc, se, low, high, mean.df, inflation)


def compare_aucs(
    outcome: ArrayLike,
    first: Sequence[FoldPredictions],
    second: Sequence[FoldPredictions],
    group: ArrayLike | None = None,
    predictor_counts: tuple[int, int] = (0, 0),
    level: float = 0.95,
) -> AucDifference:
    """Return the mean AUC of `first` minus that of `second`, with a paired t-test. Their folds may differ.

    The arguments are as in `estimate_auc`, with one entry of `predictor_counts` for each model.
    """
    first_mean = _compute_fold_mean(outcome, first, group, predictor_counts[0])
    second_mean = _compute_fold_mean(outcome, second, group, predictor_counts[1])
    if _has_same_test_sets(first, second):
        variance = float(np.square(first_mean.influence - second_mean.influence).sum())
    else:
        # Pooling reweights rows by the size of their fold, which would distort the correlation between the two.
        variance = float(np.square(_rescale_unpooled(first_mean) - _rescale_unpooled(second_mean)).sum())
    inflation = _compute_difference_inflation(variance, first_mean, second_mean)
    df = min(first_mean.df, second_mean.df)
    test = make_difference_test(first_mean.auc - second_mean.auc, variance * inflation, level, df, bound=1)
    return AucDifference(**vars(test), variance_inflation=inflation)


def compare_independent_aucs(
    first_auc: float, first_se: float, second_auc: float, second_se: float, df: float = math.inf, level: float = 0.95
) -> Difference:
    """Return `first_auc` minus `second_auc` for two independent cohorts, from the standard errors of the estimates.

    `df` is the smaller of their degrees of freedom, and `level` is the confidence level.
    """
    return make_difference_test(first_auc - second_auc, first_se**2 + second_se**2, level, df, bound=1)


def _compute_fold_mean(
    outcome: ArrayLike, folds: Sequence[FoldPredictions], group: ArrayLike | None, predictor_count: int
) -> _FoldMean:
    samples, group_count = _to_fold_samples(outcome, folds, group)
    by_fold = AucInfluence.from_samples(samples)
    auc, fold_count = float(by_fold.aucs.mean()), len(samples)
    if by_fold.df.min() < MIN_DF:
        undefined = np.full(group_count, np.nan)
        return _FoldMean(auc, undefined, undefined, math.nan, 0.0)

    influence = by_fold.sum_pooled(group_count) / fold_count
    unpooled = sum(by_fold.sum_groups(index, np.ones(2), group_count) for index in range(fold_count)) / fold_count
    # Overlapping test sets count the same groups repeatedly.
    df = min(by_fold.df.min(), _count_minority_groups(samples, group_count) - 1)

    # For a linear discriminant with p parameters whose AUC is z standard errors above 0.5, training noise is at most
    # p / (p + z^2) of the variance of its scores.
    parameter_variance = PARAMETERS_PER_PREDICTOR * predictor_count * (influence @ influence)
    signal = max(auc - 0.5, 0) ** 2
    noise_fraction = parameter_variance / (parameter_variance + signal) if parameter_variance > 0 else 0.0
    return _FoldMean(auc, influence, np.asarray(unpooled), max(float(df), 1), float(noise_fraction))


def _to_fold_samples(
    outcome: ArrayLike, folds: Sequence[FoldPredictions], group: ArrayLike | None
) -> tuple[list[WeightedSample], int]:
    """Validate the arguments of `estimate_auc`. Return the folds that have both classes, and the group count."""
    event = to_binary_array(outcome, "outcome")
    require_both_classes(event)
    codes = to_group_codes(group, len(event))
    samples = []
    for fold in folds:
        rows = np.asarray(fold.rows)
        if len(rows) == 0:
            continue
        if rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(event):
            raise InputError(f"The rows of a fold must be integer indices from 0 to {len(event) - 1}.")
        score, weight = to_finite_array(fold.score, "score", len(rows)), to_weight_array(fold.weight, len(rows))
        samples.append(make_sample(event[rows], score, weight, codes[rows]))
    samples = [sample for sample in samples if sample.has_both_classes]
    if not samples:
        raise InputError("Every fold has one class. At least one fold needs both events and non-events.")
    return samples, int(codes.max()) + 1


def _count_minority_groups(samples: Sequence[WeightedSample], group_count: int) -> float:
    """Return the effective number of distinct groups in the smaller class, over all `samples`."""
    class_weights = np.zeros((2, group_count))
    for sample in samples:
        np.add.at(class_weights, (sample.event.astype(np.intp), sample.group), sample.weight)  # type: ignore[arg-type]
    return min(map(compute_effective_size, class_weights))


def _compute_difference_inflation(variance: float, first: _FoldMean, second: _FoldMean) -> float:
    """Return the factor that training noise adds to the `variance` of `first` minus `second`."""
    if not variance > 0:
        return 1.0
    noise_variance = first.noise_fraction * first.variance + second.noise_fraction * second.variance
    independence = min(variance / (first.variance + second.variance), 1)
    max_fraction = CORRELATED_NOISE_FRACTION + (1 - CORRELATED_NOISE_FRACTION) * independence
    return 1 + min(noise_variance / variance, max_fraction)


def _has_same_test_sets(first: Sequence[FoldPredictions], second: Sequence[FoldPredictions]) -> bool:
    return len(first) == len(second) and all(
        np.array_equal(first_fold.rows, second_fold.rows) for first_fold, second_fold in zip(first, second, strict=True)
    )


def _rescale_unpooled(mean: _FoldMean) -> FloatArray:
    """Scale the unpooled influence values so that their sum of squares is the pooled variance."""
    norm = np.linalg.norm(mean.unpooled_influence)
    return mean.unpooled_influence * (math.sqrt(mean.variance) / norm if norm > 0 else 1.0)
