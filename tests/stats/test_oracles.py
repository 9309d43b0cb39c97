"""Statistics against other libraries, slow references and published tables, on seeded data."""

import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats as scipy_stats
from scipy.special import expit, logit
from sklearn import metrics

from sweep import stats

pytestmark = pytest.mark.filterwarnings("error")
parametrize_seed = pytest.mark.parametrize("seed", range(4))


def make_cohort(seed, row_count=300):
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(-1, 1.2, row_count)).round(2).clip(0.01, 0.99)
    return rng.random(row_count) < risk, risk, rng.uniform(0.2, 4, row_count)


def make_follow_up(seed, row_count=200):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 15, row_count), rng.random(row_count) < 0.5, rng.integers(0, 3, row_count)


def compute_pair_concordance(outcome, score):
    events, non_events = score[outcome, None], score[~outcome]
    return (events > non_events) + (events == non_events) / 2


def compute_reference_variance(pairs):
    return sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))


def test_import_loads_only_numpy():
    code = "import sys, sweep.stats; print({'scipy', 'pandas', 'sklearn', 'statsmodels'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@parametrize_seed
def test_delong_matches_all_pairs_reference_with_ties(seed):
    outcome, tied, noise = make_cohort(seed)
    nearly_tied = np.where(noise > 2, np.nextafter(tied, 1), tied)
    for score in (tied, nearly_tied):
        result, pairs = stats.area(outcome, score), compute_pair_concordance(outcome, score)
        assert_allclose([result.auc, result.se**2], [pairs.mean(), compute_reference_variance(pairs)], rtol=1e-12)
    difference = compute_pair_concordance(outcome, tied) - compute_pair_concordance(outcome, nearly_tied)
    result = stats.delong_paired(outcome, tied, nearly_tied)
    assert_allclose(
        [result.difference, result.se**2], [difference.mean(), compute_reference_variance(difference)], rtol=1e-9
    )


def test_delong_is_accurate_on_200000_rows():
    rng = np.random.default_rng(0)
    outcome = rng.integers(0, 2, 200_000, dtype=np.int8)
    score = (outcome + rng.normal(size=len(outcome))).astype(np.float32)
    result = stats.area(outcome, score)
    assert result.auc == pytest.approx(metrics.roc_auc_score(outcome, score), rel=1e-12)
    assert result.low < result.auc < result.high < result.low + 0.005
    assert result.se == pytest.approx(result.hanley_mcneil_se, rel=0.05)
    assert stats.delong_paired(outcome, score, -score).p == 0


@parametrize_seed
def test_weighted_values_match_scikit_learn(seed):
    outcome, risk, weight = make_cohort(seed)
    for statistic, oracle in [(stats.auc, metrics.roc_auc_score), (stats.brier, metrics.brier_score_loss)]:
        assert statistic(outcome, risk, weight) == pytest.approx(oracle(outcome, risk, sample_weight=weight))
    curve = stats.roc_curve(outcome, risk, weight)
    assert_allclose(
        [curve.false_positive_rate, curve.sensitivity, curve.threshold],
        metrics.roc_curve(outcome, risk, sample_weight=weight, drop_intermediate=False),
    )
    table = stats.two_by_two(outcome, risk, 0.3, weight)
    counts = metrics.confusion_matrix(outcome, risk >= 0.3, sample_weight=weight / weight.mean())
    assert_allclose([table.tn, table.fp, table.fn, table.tp], counts.ravel())
    kappa = metrics.cohen_kappa_score(outcome, risk >= 0.3, sample_weight=weight)
    assert stats.accuracy_beyond_chance(table).kappa == pytest.approx(kappa)


@parametrize_seed
def test_calibration_matches_statsmodels(seed):
    outcome, risk, weight = make_cohort(seed)
    design, family = sm.add_constant(logit(risk)), sm.families.Binomial()
    slope_fit = sm.GLM(outcome, design, family).fit(tol=1e-13)
    intercept_fit = sm.GLM(outcome, design[:, :1], family, offset=design[:, 1]).fit(tol=1e-13)
    result = stats.calibration(outcome, risk)
    estimates = [result.intercept, result.slope, result.intercept_with_slope_1]
    assert_allclose([estimate.value for estimate in estimates], [*slope_fit.params, *intercept_fit.params], rtol=1e-6)
    assert_allclose([estimate.se for estimate in estimates], [*slope_fit.bse, *intercept_fit.bse], rtol=1e-6)

    result = stats.calibration(outcome, risk, weight)
    weighted = sm.GLM(outcome, design, family, var_weights=weight).fit(tol=1e-13)
    assert_allclose([result.intercept.value, result.slope.value], weighted.params, rtol=1e-6)


def test_weighted_standard_errors_match_simulation():
    values, errors = [], []
    for seed in range(400):
        outcome, risk, _ = make_cohort(seed, 1500)
        # As under censoring, the probability of observation depends on the outcome.
        observation_probability = np.where(outcome, 0.9, np.where(risk > 0.3, 0.2, 0.6))
        weight = (
            np.random.default_rng([seed, 1]).random(len(observation_probability)) < observation_probability
        ) / observation_probability
        area, fit = stats.area(outcome, risk, weight), stats.calibration(outcome, risk, weight)
        accuracy = stats.two_by_two(outcome, risk, 0.3, weight).accuracy
        values.append([area.auc, fit.slope.value, fit.intercept_with_slope_1.value, accuracy.value])
        errors.append([area.se, fit.slope.se, fit.intercept_with_slope_1.se, (accuracy.high - accuracy.low) / 3.92])
    assert_allclose(np.mean(errors, axis=0), np.std(values, axis=0), rtol=0.1)


def test_two_by_two_reproduces_hong_table_2():
    table = stats.two_by_two_from_counts(135, 15, 9, 38)
    rates = [table.sensitivity, table.specificity, table.ppv, table.npv, table.accuracy]
    assert [round(100 * rate.value, 2) for rate in rates] == [93.75, 71.70, 90.00, 80.85, 87.82]
    wilson = scipy_stats.binomtest(135, 144).proportion_ci(method="wilson")
    assert_allclose([table.sensitivity.low, table.sensitivity.high], wilson)

    outcome, predicted = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], [135, 15, 9, 38], axis=1)
    assert vars(stats.two_by_two(outcome, predicted, 0.5).npv) == pytest.approx(vars(table.npv))
    assert stats.accuracy_beyond_chance(table).ratio == pytest.approx(173 * 197 / (144 * 150 + 53 * 47))


@parametrize_seed
def test_net_benefit_matches_its_definition(seed):
    outcome, risk, weight = make_cohort(seed)
    for row in stats.net_benefit(outcome, risk, weight=weight).itertuples():
        gain = np.where(outcome, 1, -row.threshold / (1 - row.threshold))
        expected = np.average([gain * (risk >= row.threshold), gain], axis=1, weights=weight)
        assert_allclose([row.model, row.treat_all], expected, atol=1e-12)


def test_calibration_in_bands_matches_pearson_on_right_closed_bins():
    result = stats.calibration_in_bands([0, 0, 1, 0, 1, 1], [0, 0.025, 0.1, 0.1, 0.5, 1])
    assert result.groups.risk_to.tolist() == [0.025, 0.1, 1]
    expected = np.array([0.025, 0.2, 1.5])
    pearson = scipy_stats.chisquare([0, 1, 2, 2, 1, 0], [*expected, *(2 - expected)], ddof=2)
    assert_allclose([result.chi2, result.df, result.p], [pearson.statistic, 3, pearson.pvalue])


def test_subgroup_test_matches_meta_analysis_with_pooled_variances():
    outcome, risk, _ = make_cohort(0)
    pairs = [compute_pair_concordance(outcome[start::3], risk[start::3]) for start in range(3)]
    variances = np.zeros(3)
    for axis in (0, 1):
        placements = [matrix.mean(axis) for matrix in pairs]
        sizes = np.array(list(map(len, placements)))
        variances += np.average([values.var(ddof=1) for values in placements], weights=sizes - 1) / sizes
    cochran_q = sm.stats.combine_effects(np.array([matrix.mean() for matrix in pairs]), variances).q
    test = stats.subgroup_areas(outcome, risk, np.arange(len(risk)) % 3).test
    assert_allclose([test.chi2, test.df, test.p], [cochran_q, 2, scipy_stats.f.sf(cochran_q / 2, 2, outcome.sum() - 3)])


def test_roc_band_uses_maximum_of_vertical_segments():
    curves = [stats.roc_curve([0, 1], score) for score in ([0, 1], [0, 0], [1, 0])]
    band = stats.roc_band(curves, level=0.5, n_points=3)
    assert_allclose(band[["mean", "low", "high"]], [[1 / 3, 0, 0.5], [0.5, 0.25, 0.75], [1, 1, 1]])


def test_youden_returns_all_tied_optima():
    assert stats.youden([0, 1, 0, 1], [1, 2, 3, 4]).tied_thresholds == (2, 4)


@pytest.mark.parametrize("method", ["max_likelihood", "regression", "moments"])
def test_binormal_recovers_normal_scores(method):
    deviates = scipy_stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    outcome, score = np.repeat([0, 1], 2000), np.append(deviates, 3 + 2 * deviates)
    fit = stats.binormal_fit(outcome, score, method)
    assert_allclose([fit.a, fit.b], [1.5, 0.5], rtol=0.02)
    assert_allclose(fit.sensitivity([0, 0.5, 1]), [0, scipy_stats.norm.cdf(1.5), 1], rtol=0.01)
    assert stats.binormal_threshold(outcome, score, method) == pytest.approx(1, rel=0.02)


@parametrize_seed
def test_log_rank_matches_statsmodels(seed):
    time, event, group = make_follow_up(seed)
    result = stats.log_rank(time, event, group)
    assert_allclose([result.chi2, result.p], sm.duration.survdiff(time, event, group))


@parametrize_seed
def test_kaplan_meier_matches_product_limit_formula(seed):
    time, event, _ = make_follow_up(seed)
    curve = stats.kaplan_meier(time, event, np.arange(14))
    at_risk = np.array([np.sum(time >= step) for step in curve.time])
    event_counts = np.array([np.sum(event & (time == step)) for step in curve.time])
    survival = np.cumprod(1 - event_counts / at_risk)
    greenwood_se = survival * np.sqrt(np.cumsum(event_counts / at_risk / (at_risk - event_counts)))
    assert_allclose([curve.at_risk, curve.survival, curve.greenwood_se], [at_risk, survival, greenwood_se])


@parametrize_seed
@pytest.mark.parametrize("horizon", [0.5, 6, 6.5, 14])
def test_censoring_weights_reproduce_kaplan_meier(seed, horizon):
    time, event, _ = make_follow_up(seed)
    weight = stats.censoring_weights(time, event, horizon)
    assert np.array_equal(weight == 0, ~event & (time < horizon))
    assert weight.mean() == pytest.approx(1, rel=1e-12)
    rate = np.average(stats.event_within(time, event, horizon), weights=weight)
    assert rate == pytest.approx(1 - stats.kaplan_meier(time, event, [horizon]).survival[0], rel=1e-12)


def test_corrected_t_test_inflates_variance():
    differences = np.random.default_rng(0).normal(0.02, 0.02, 20)
    result = stats.corrected_resampled_t_test(differences, n_train=75, n_test=25)
    t = scipy_stats.ttest_1samp(differences, 0).statistic / np.sqrt(1 + 20 / 3)
    assert_allclose([result.statistic, result.p], [t, 2 * scipy_stats.t.sf(t, 19)])
    assert_allclose([result.low, result.high], scipy_stats.t.interval(0.95, 19, result.difference, result.se))


def test_compare_groups_selects_test_by_shapiro_wilk():
    deviates = scipy_stats.norm.ppf((np.arange(60) + 0.5) / 60)
    outcome, normal = np.repeat([1, 0], 60), np.append(deviates + 0.4, deviates)
    for values, name, oracle in [
        (normal, "t", scipy_stats.ttest_ind),
        (np.exp(normal), "Mann-Whitney", scipy_stats.mannwhitneyu),
    ]:
        result = stats.compare_groups([*outcome, 1], [*values, np.nan])
        assert (result.test, result.p) == (name, pytest.approx(oracle(values[:60], values[60:]).pvalue))
    outcome, risk, _ = make_cohort(0, 12_000)
    assert stats.compare_groups(outcome, risk).test == "Mann-Whitney"


def test_compare_groups_uses_chi_square_for_categories():
    outcome = np.repeat([1, 0, 1, 0, 1], [30, 10, 20, 40, 1])
    result = stats.compare_groups(outcome, ["yes"] * 40 + ["no"] * 60 + [None], categorical=True)
    assert (result.test, result.smallest_expected) == ("chi-square", 20)
    assert result.statistic == pytest.approx(100 * (30 * 40 - 10 * 20) ** 2 / (40 * 60 * 50 * 50))
