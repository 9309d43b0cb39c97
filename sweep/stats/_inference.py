"""Confidence intervals and p-values that several statistics share. NaN propagates without a warning."""

import math
from dataclasses import dataclass

import numpy as np

from sweep.stats._inputs import BoolArray, FloatArray, IndexArray, WeightedSample, require_level

# Rounding error is about 1e-17 where the exact value is 0, and a ratio of two rounding errors is meaningless.
ZERO_TOLERANCE = 1e-13


@dataclass(frozen=True)
class Estimate:
    """A point estimate `value`, its standard error `se`, and the confidence interval from `low` to `high`."""

    value: float
    se: float
    low: float
    high: float


@dataclass(frozen=True)
class Proportion:
    """A proportion `value` in 0..1, with the Wilson confidence interval from `low` to `high`."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ChiSquareTest:
    """The test statistic `chi2`, its degrees of freedom `df`, and the upper-tail p-value `p`."""

    chi2: float
    df: int
    p: float


@dataclass(frozen=True)
class Difference:
    """The first estimate minus the second, with its standard error, confidence interval and two-sided p-value.

    `statistic` has a t distribution with `df` degrees of freedom, or a normal distribution if `df` is infinite.
    """

    difference: float
    se: float
    low: float
    high: float
    statistic: float
    df: float
    p: float


def divide_or_nan(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan


def compute_critical_value(level: float, df: float = math.inf) -> float:
    """Return the two-sided t quantile for the confidence `level`, or the normal quantile if `df` is infinite."""
    from scipy.special import ndtri, stdtrit

    require_level(level)
    probability = (1 + level) / 2
    return float(ndtri(probability) if math.isinf(df) else stdtrit(df, probability))


def make_wald_estimate(value: float, variance: float, level: float, df: float = math.inf) -> Estimate:
    se = math.sqrt(variance)
    margin = compute_critical_value(level, df) * se
    return Estimate(float(value), se, float(value - margin), float(value + margin))


def make_chi_square_test(chi2: float, df: int) -> ChiSquareTest:
    from scipy.special import chdtrc

    if df < 1:
        return ChiSquareTest(math.nan, 0, math.nan)
    return ChiSquareTest(float(chi2), int(df), float(chdtrc(df, chi2)))


def make_difference_test(
    difference: float, variance: float, level: float, df: float = math.inf, bound: float = math.inf
) -> Difference:
    """Test `difference` against 0. The confidence interval is clipped to -`bound`..`bound`."""
    from scipy.special import ndtr, stdtr

    se = math.sqrt(variance)
    if se < ZERO_TOLERANCE:
        se = 0.0
    is_identical = se == 0 and abs(difference) < ZERO_TOLERANCE
    statistic = 0.0 if is_identical else divide_or_nan(difference, se)
    tail_probability = ndtr(-abs(statistic)) if math.isinf(df) else stdtr(df, -abs(statistic))
    margin = compute_critical_value(level, df) * se
    low, high = np.clip([difference - margin, difference + margin], -bound, bound).tolist()
    return Difference(float(difference), se, low, high, statistic, float(df), float(2 * tail_probability))


def compute_effective_size(weight: FloatArray) -> float:
    """Return Kish's effective sample size: the number of equally weighted rows with the same precision."""
    return divide_or_nan(weight.sum() ** 2, np.square(weight).sum())


def sum_by_group(values: FloatArray, group: IndexArray | None) -> FloatArray:
    """Sum `values`, shape (row,), within each code of `group`. Without `group`, each row is its own sum."""
    return values if group is None else np.bincount(group, values)


def count_degrees_of_freedom(sample: WeightedSample) -> float:
    """Return the effective number of independent groups in the smaller class of `sample`, minus 1, and at least 1."""
    class_weights = (sample.weight * sample.event, sample.weight * ~sample.event)
    group_count = min(compute_effective_size(sum_by_group(weight, sample.group)) for weight in class_weights)
    return max(group_count - 1, 1)


def compute_design_effect(influence: FloatArray, group: IndexArray | None) -> float:
    """Return the variance of the sum of `influence` under clustering by `group`, over that for independent rows."""
    clustered_variance = np.square(sum_by_group(influence, group)).sum()
    return float(clustered_variance / np.square(influence).sum()) if clustered_variance > 0 else 1.0


def estimate_proportion(fraction: float, sample_size: float, level: float) -> Proportion:
    from statsmodels.stats.proportion import proportion_confint

    require_level(level)
    if math.isnan(fraction):
        return Proportion(math.nan, math.nan, math.nan)
    low, high = proportion_confint(fraction * sample_size, sample_size, alpha=1 - level, method="wilson")
    return Proportion(fraction, float(np.clip(low, 0, fraction)), float(np.clip(high, fraction, 1)))


def estimate_weighted_proportion(is_success: BoolArray, sample: WeightedSample, level: float) -> Proportion:
    """Use the Wilson interval at the sample size whose binomial variance equals the sandwich variance."""
    weight = sample.weight
    success_weight = weight[is_success].sum()
    total_weight = success_weight + weight[~is_success].sum()
    fraction = divide_or_nan(success_weight, total_weight)
    if not 0 < fraction < 1:
        return estimate_proportion(fraction, compute_effective_size(sum_by_group(weight, sample.group)), level)
    influence = weight * (is_success - fraction)
    design_effect = max(compute_design_effect(influence, sample.group), 1)
    variance = design_effect * np.square(influence).sum() / total_weight**2
    return estimate_proportion(fraction, fraction * (1 - fraction) / variance, level)
