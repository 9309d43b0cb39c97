"""Compare one variable between patients with and without the event."""

import math
import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from sweep.stats._inputs import (
    BoolArray,
    FloatArray,
    encode_groups,
    require_both_classes,
    to_binary_array,
    to_finite_array,
    to_float_array,
)

NORMALITY_ALPHA = 0.05


@dataclass(frozen=True)
class GroupComparison:
    """The name of the `test`, its `statistic` (t or U of events against non-events, or chi-square) and p-value."""

    test: Literal["t", "Mann-Whitney", "chi-square"]
    statistic: float
    p: float
    smallest_expected: float = math.nan  # minimum expected cell count; below about 5, the chi-square p is inaccurate


def compare_groups(outcome: ArrayLike, values: ArrayLike, categorical: bool = False) -> GroupComparison:
    """Test whether `values` differ between the classes of `outcome`. Both have shape (row,).

    The test is chi-square if `categorical`; otherwise Student's t if Shapiro-Wilk accepts normality in both classes,
    and Mann-Whitney if not. Missing values are excluded. If the test is undefined, `statistic` and `p` are NaN.
    """
    event = to_binary_array(outcome, "outcome")
    require_both_classes(event)
    if categorical:
        return _compare_categories(event, values)
    numbers = to_float_array(values, "values", len(event))
    is_present = ~np.isnan(numbers)
    if is_present.any():
        to_finite_array(numbers[is_present], "values")
    return _compare_numbers(numbers[is_present & event], numbers[is_present & ~event])


def _compare_categories(event: BoolArray, values: ArrayLike) -> GroupComparison:
    from scipy.stats import chi2_contingency

    codes, labels = encode_groups(values, len(event))
    counts = np.array(
        [np.bincount(codes[class_mask & (codes >= 0)], minlength=len(labels)) for class_mask in (event, ~event)]
    )
    if len(labels) < 2 or not counts.sum(axis=1).all():
        return GroupComparison("chi-square", math.nan, math.nan)
    result = chi2_contingency(counts, correction=False)
    return GroupComparison(
        "chi-square", float(result.statistic), float(result.pvalue), float(result.expected_freq.min())
    )


def _compare_numbers(events: FloatArray, non_events: FloatArray) -> GroupComparison:
    from scipy.stats import mannwhitneyu, ttest_ind

    if len(events) == 0 or len(non_events) == 0 or np.ptp(np.append(events, non_events)) == 0:
        return GroupComparison("Mann-Whitney", math.nan, math.nan)
    if _passes_normality_test(events) and _passes_normality_test(non_events):
        result = ttest_ind(events, non_events)
        return GroupComparison("t", float(result.statistic), float(result.pvalue))
    result = mannwhitneyu(events, non_events)
    return GroupComparison("Mann-Whitney", float(result.statistic), float(result.pvalue))


def _passes_normality_test(values: FloatArray) -> bool:
    from scipy.stats import shapiro

    if len(values) < 3 or np.ptp(values) == 0:
        return False
    with warnings.catch_warnings():
        # Above 5,000 values the p-value is approximate, which is sufficient to select between two valid tests.
        warnings.filterwarnings("ignore", message=".*N > 5000")
        return bool(shapiro((values - values.min()) / np.ptp(values)).pvalue >= NORMALITY_ALPHA)
