"""Properties of every statistic: weight invariance, input validation, and results for degenerate input."""

import dataclasses
import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sweep import stats
from sweep.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

# Each is called as statistic(outcome, risk, weight=weight).
RISK_STATISTICS = {name: getattr(stats, name) for name in ("brier", "calibration", "calibration_curve", "net_benefit")}
WEIGHTED_STATISTICS = {
    **RISK_STATISTICS,
    "auc": stats.auc,
    "area": stats.area,
    "roc_curve": stats.roc_curve,
    "youden": stats.youden,
    "two_by_two": partial(stats.two_by_two, threshold=0.4),
    "specificity": stats.specificity_at_sensitivity,
    "paired": lambda y, risk, weight: stats.delong_paired(y, risk, np.round(risk, 1), weight),
    "unpaired": lambda y, risk, weight: stats.delong_unpaired(y, risk, y, np.round(risk, 1), weight, weight),
    "subgroups": lambda y, risk, weight: stats.subgroup_areas(y, risk, np.greater(risk, 0.5), weight),
    "ratio": stats.estimate_calibration_ratio,
    "compare_risks": lambda y, risk, weight: stats.compare_risks(y, risk, np.round(risk, 1), weight),
    "estimate_auc": lambda y, risk, weight: stats.estimate_auc(y, [stats.FoldPredictions(range(len(y)), risk, weight)]),
    "subgroup_aucs": lambda y, risk, weight: stats.estimate_subgroup_aucs(y, risk, np.greater(risk, 0.5), weight),
    "binormal": stats.binormal_fit,
    "binormal_regression": partial(stats.binormal_fit, method="regression"),
    "binormal_threshold": partial(stats.binormal_threshold, method="moments"),
}
parametrize_statistic = pytest.mark.parametrize("statistic", WEIGHTED_STATISTICS.values(), ids=WEIGHTED_STATISTICS)


def flatten_result(result):
    if dataclasses.is_dataclass(result):
        return np.concatenate([flatten_result(field) for field in vars(result).values()])
    return np.asarray(result, dtype=float).ravel()


@parametrize_statistic
def test_statistic_is_invariant_to_equivalent_weightings(statistic):
    rng = np.random.default_rng(1)
    risk = rng.random(200)
    outcome, weight = rng.random(200) < risk, rng.uniform(0.5, 3, 200) * (rng.random(200) < 0.8)
    included = rng.permutation(np.flatnonzero(weight))
    for padded, compact in [(weight, 37 * weight[included]), (0.1 * (weight > 0), None)]:
        assert_allclose(
            flatten_result(statistic(outcome, risk, weight=padded)),
            flatten_result(statistic(outcome[included], risk[included], weight=compact)),
            rtol=1e-7,
            atol=1e-12,
        )


@parametrize_statistic
@pytest.mark.parametrize(
    ("outcome", "risk", "weight", "cause"),
    [
        ([1, 1], [0.1, 0.2], None, "one class"),
        ([0, 1], [0.1, 0.2], [0, 1], "one class"),
        ([0, 1], [0.1, math.nan], None, "NaN"),
        ([0, math.nan], [0.1, 0.2], None, "NaN"),
        ([0, 1], [0.1], None, "lengths"),
        ([1, 2], [0.1, 0.2], None, "0 or 1"),
        (["good", "poor"], [0.1, 0.2], None, "numbers"),
        ([0, 1], [[0.1], [0.2]], None, "one-dimensional"),
        ([0, 1], [0.1, 0.2], [-1, 1], "negative"),
        ([], [], None, "empty"),
    ],
)
def test_invalid_input_error_names_cause(statistic, outcome, risk, weight, cause):
    with pytest.raises(InputError, match=cause):
        statistic(outcome, risk, weight=weight)


@pytest.mark.parametrize(
    ("call", "cause"),
    [(partial(statistic, [0, 1], [0.1, 1.2]), "0..1") for statistic in RISK_STATISTICS.values()]
    + [
        (partial(stats.area, [0, 1], [0, 1], level=95), "level"),
        (partial(stats.net_benefit, [0, 1], [0, 1], [1]), "below 1"),
        (partial(stats.calibration_in_bands, [0, 1], [0, 1], [0, 0.5]), "cover"),
        (partial(stats.censoring_weights, [1, 2], [1, 0], 3), "No row has follow-up"),
        (partial(stats.kaplan_meier, [-1, 2], [1, 0]), "negative"),
    ],
)
def test_out_of_range_argument_is_rejected(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize("seed", range(24))
def test_degenerate_cohort_raises_no_error_or_warning(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(2, 14)
    outcome = np.append([0, 1], rng.random(row_count - 2) < 0.4)
    levels = rng.choice([0, 1e-300, 0.1, 0.3, 0.5, 0.9, 1 - 1e-16, 1], rng.integers(1, 7))
    risk = np.where(outcome, 0.8, 0.2) if seed % 6 == 0 else rng.choice(levels, row_count)
    weight = rng.uniform(0.1, 5, row_count) if seed % 2 else None
    for statistic in WEIGHTED_STATISTICS.values():
        statistic(outcome, risk, weight=weight)
    for statistic in (stats.hosmer_lemeshow, stats.calibration_in_bands, stats.compare_groups):
        statistic(outcome, risk)
    stats.compare_groups(outcome, risk, categorical=True)
    stats.kaplan_meier(risk, outcome)
    stats.log_rank(risk, outcome, rng.integers(0, 3, row_count))
    area = stats.area(outcome, risk, weight)
    assert 0 <= area.hanley_mcneil_low <= area.auc <= area.hanley_mcneil_high <= 1
    assert math.isnan(area.se) or 0 <= area.low <= area.auc <= area.high <= 1


@pytest.mark.parametrize("weight", [None, [0.1, 0.7, 0.3, 1.9]])
def test_area_never_reverses_direction(weight):
    for score, expected in [([1, 2, 3, 4], 1), ([4, 3, 2, 1], 0), ([7, 7, 7, 7], 0.5)]:
        area = stats.area([0, 0, 1, 1], score, weight)
        assert (area.auc, area.limits_collapsed) == (expected, True)


def test_difference_tests_handle_zero_variance():
    outcome, score = [0, 1, 0, 1], np.array([1, 2, 3, 4])
    identical = stats.delong_paired(outcome, score, np.exp(score))
    assert (identical.statistic, identical.p) == (0, 1)
    perfect_against_constant = stats.delong_paired(outcome, outcome, [1, 1, 1, 1])
    assert perfect_against_constant.difference == 0.5
    assert math.isnan(perfect_against_constant.p)
    same_predictions = stats.mcnemar(outcome, score, score, 2)
    assert same_predictions.p == same_predictions.p_corrected == same_predictions.p_exact == 1
    assert math.isnan(stats.corrected_resampled_t_test([0.1], 3, 1).p)
    assert math.isnan(stats.corrected_resampled_t_test([0.1, 0.1, 0.1], 3, 1).p)


def test_area_has_no_standard_error_for_single_event():
    area = stats.area([0, 1, 0], [1, 2, 3])
    assert area.auc == 0.5
    assert np.isnan([area.se, area.low, area.high, stats.delong_paired([0, 1, 0], [1, 2, 3], [1, 2, 3]).p]).all()


@pytest.mark.parametrize("risk", [[0.3] * 4, [0.1, 0.2, 0.7, 0.8], [0.1, 0.5, 0.5, 0.8]])
def test_fits_are_undefined_without_class_overlap(risk):
    result = stats.calibration([0, 0, 1, 1], risk)
    assert math.isnan(result.slope.value)
    assert math.isfinite(result.intercept_with_slope_1.se)
    assert math.isnan(stats.binormal_fit([0, 0, 1, 1], risk).auc)


def test_calibration_ignores_extreme_risks_unless_contradicted():
    outcome, risk = [0, 1, 0, 1], [0.2, 0.4, 0.6, 0.8]
    assert stats.calibration([*outcome, 0, 1], [*risk, 0, 1]).slope == stats.calibration(outcome, risk).slope
    contradicted = stats.calibration([*outcome, 1], [*risk, 0])
    assert contradicted.n_certain_and_wrong == 1
    assert math.isnan(contradicted.slope.value)


def test_hosmer_lemeshow_merges_tied_deciles():
    result = stats.hosmer_lemeshow([0, 1] * 10, [0.2] * 15 + [0.6] * 5)
    assert (result.groups.n.tolist(), result.df) == ([15, 5], 2)
    assert math.isnan(result.p_fitted)


def test_subgroup_test_excludes_single_class_subgroups():
    group = pd.Series(["a"] * 4 + ["b"] * 4 + ["c"] * 2 + [None], dtype="category")
    result = stats.subgroup_areas([0, 1] * 4 + [0, 0, 1], [1, 2, 3, 4, 4, 3, 2, 1, 1, 2, 3], group)
    assert_allclose(result.table.auc, [0.75, 0.25, math.nan])
    assert (result.table.in_test.tolist(), result.test.df) == ([True, True, False], 1)


def test_kaplan_meier_handles_boundary_times():
    curve = stats.kaplan_meier([1, 2], [1, 0], [0, 2, 3])
    assert_allclose(curve.survival, [1, 0.5, math.nan])
    assert curve.iloc[0, 4:].tolist() == [1, 1, 1, 1]
    assert stats.kaplan_meier([1, 2], [1, 1], [3]).survival[0] == 0
