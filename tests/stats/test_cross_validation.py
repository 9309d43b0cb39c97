"""Intervals for cross-validated and clustered predictions, against references and in seeded simulations."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import auc_coverage
from benchmarks.auc_scenarios import EVALUATION_SCENARIOS
from sweep import stats
from sweep.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
ROW_COUNT = 240


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-0.5, 1.2, ROW_COUNT))
    return rng.random(ROW_COUNT) < risk, risk, expit(logit(risk) + rng.normal(size=ROW_COUNT))


def make_folds(score, fold_count=1):
    return [stats.FoldPredictions(rows, score[rows]) for rows in np.array_split(np.arange(len(score)), fold_count)]


def test_estimate_auc_equals_delong_for_one_fold(cohort):
    outcome, risk, _ = cohort
    estimate, expected = stats.estimate_auc(outcome, make_folds(risk)), stats.area(outcome, risk)
    assert_allclose([estimate.auc, estimate.se, estimate.df], [expected.auc, expected.se, outcome.sum() - 1])


def test_compare_aucs_equals_delong_for_one_fold(cohort):
    outcome, first, second = cohort
    test, expected = stats.compare_aucs(outcome, make_folds(first), make_folds(second)), stats.delong_paired(*cohort)
    assert_allclose([test.difference, test.se], [expected.difference, expected.se])


def test_estimate_auc_averages_folds_despite_offsets(cohort):
    outcome, risk, _ = cohort
    expected = np.mean([roc_auc_score(outcome[fold.rows], fold.score) for fold in make_folds(risk, 4)])
    shifted = risk + np.repeat([0, 5, -3, 1], ROW_COUNT // 4)
    assert stats.estimate_auc(outcome, make_folds(shifted, 4)).auc == pytest.approx(expected)


def test_estimate_auc_gains_no_precision_from_repeated_test_set(cohort):
    outcome, risk, _ = cohort
    single, repeated = (stats.estimate_auc(outcome, make_folds(risk) * count) for count in (1, 5))
    assert_allclose([repeated.low, repeated.high], [single.low, single.high])


def test_estimate_auc_skips_single_class_fold(cohort):
    outcome, risk, _ = cohort
    events = stats.FoldPredictions(np.flatnonzero(outcome), risk[outcome])
    assert stats.estimate_auc(outcome, [*make_folds(risk), events]) == stats.estimate_auc(outcome, make_folds(risk))


def test_estimate_auc_has_no_interval_for_perfect_score():
    estimate = stats.estimate_auc([0, 0, 1, 1], make_folds(np.arange(4)))
    assert_allclose([estimate.auc, estimate.low, estimate.high], [1, np.nan, np.nan])


@pytest.mark.parametrize("rows", [[0, 4], [-1, 0], [True, False]])
def test_estimate_auc_rejects_invalid_indices(rows):
    with pytest.raises(InputError, match="integer indices"):
        stats.estimate_auc([0, 0, 1, 1], [stats.FoldPredictions(rows, [0.1, 0.2])])


def test_compare_aucs_gives_p_1_for_identical_models(cohort):
    outcome, risk, _ = cohort
    test = stats.compare_aucs(outcome, make_folds(risk, 4), make_folds(risk, 4), predictor_counts=(5, 5))
    assert (test.difference, test.low, test.high, test.p) == (0, 0, 0, 1)


def test_compare_aucs_is_antisymmetric_for_different_folds(cohort):
    outcome, first, second = cohort
    forward = stats.compare_aucs(outcome, make_folds(first, 4), make_folds(second, 3), predictor_counts=(5, 9))
    backward = stats.compare_aucs(outcome, make_folds(second, 3), make_folds(first, 4), predictor_counts=(9, 5))
    assert_allclose([forward.low, forward.high, forward.p], [-backward.high, -backward.low, backward.p])


GROUPED_STATISTICS = {
    "auc": lambda y, a, b, group: stats.estimate_auc(y, make_folds(a, 4), group, 5).low,
    "auc_difference": lambda y, a, b, group: stats.compare_aucs(y, make_folds(a, 4), make_folds(b, 4), group).p,
    "slope": lambda y, a, b, group: stats.calibration(y, a, group=group).slope.low,
    "ratio": lambda y, a, b, group: stats.estimate_calibration_ratio(y, a, group=group).low,
    "curve": lambda y, a, b, group: stats.calibration_curve(y, a, bands=[0, 0.4, 1], group=group).low,
    "bands": lambda y, a, b, group: stats.calibration_in_bands(y, a, group=group).p,
    "sensitivity": lambda y, a, b, group: stats.two_by_two(y, a, 0.4, group=group).sensitivity.low,
    "mcnemar": lambda y, a, b, group: stats.mcnemar(y, a, b, group=group).p,
    "log_loss": lambda y, a, b, group: stats.compare_risks(y, a, b, group=group).log_loss.test.p,
    "subgroups": lambda y, a, b, group: stats.estimate_subgroup_aucs(y, a, group % 3, group=group).test.p,
}


@pytest.mark.parametrize("statistic", GROUPED_STATISTICS.values(), ids=GROUPED_STATISTICS)
def test_grouped_statistic_gains_no_precision_from_duplicate_rows(cohort, statistic):
    arrays = (*cohort, np.arange(ROW_COUNT))
    assert_allclose(statistic(*(np.repeat(array, 5) for array in arrays)), statistic(*arrays), rtol=1e-7)


def test_grouped_calibration_matches_statsmodels_cluster_covariance(cohort):
    outcome, risk, _ = cohort
    group, model = np.arange(ROW_COUNT) // 4, sm.Logit(outcome, sm.add_constant(logit(risk)))
    clustered = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": group, "use_correction": False})
    design_effect = clustered.bse[1] / model.fit(disp=0, cov_type="HC0").bse[1]
    expected = model.fit(disp=0).bse[1] * design_effect
    assert stats.calibration(outcome, risk, group=group).slope.se == pytest.approx(expected, rel=1e-6)


def test_compare_risks_matches_reference_values(cohort):
    outcome, first, _ = cohort
    comparison, calibration = stats.compare_risks(*cohort), stats.calibration(outcome, first)
    assert_allclose(
        [metric.first for metric in vars(comparison).values()],
        [log_loss(outcome, first), calibration.slope.value, calibration.observed_over_expected],
    )


@pytest.mark.parametrize("name", ["dense, 10 rows a group", "threshold, 5 centres", "strong, 20 events"])
def test_auc_intervals_cover_in_simulation(name):
    rates = auc_coverage.measure_rates(auc_coverage.simulate_aucs, EVALUATION_SCENARIOS[name], 100, 3000)
    # With 100 cohorts, one rate has a standard error of 2.2 points.
    assert rates.min() >= 88
    assert 92 <= rates.mean() <= 98.5


def test_null_tests_keep_their_level_in_simulation():
    scenario = EVALUATION_SCENARIOS["threshold, 2 rows a group"]
    rates = auc_coverage.measure_rates(auc_coverage.simulate_null_tests, scenario, 60, 100)
    assert 1 <= rates.mean() <= 8


def test_subgroup_test_detects_different_aucs(cohort):
    outcome, risk, _ = cohort
    subgroup = np.arange(ROW_COUNT) % 3
    assert stats.estimate_subgroup_aucs(outcome, np.where(subgroup == 0, 1 - risk, risk), subgroup).test.p < 0.001
