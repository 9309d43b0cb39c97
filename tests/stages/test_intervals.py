import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from final_folds import run_final_fold
from scipy.special import expit
from scipy.stats import norm
from statsmodels.stats.multitest import multipletests
from support import SEARCH_ONLY, make_context, make_table

from sweep.model.final_model import Model
from sweep.stages.intervals import OddsRatioIntervals
from sweep.stages.odds_ratios import OddsRatios
from sweep.stages.posterior.effects import compute_effect_bounds
from sweep.stages.posterior.laplace import Likelihood, fit_laplace

POSTERIOR = {"grid": {"hidden": [0]}, "bootstrap": {"samples": 200}}


def make_linear_table(row_count, rare_fraction=0.02, rare_odds_ratio=8, seed=0):
    random = np.random.default_rng(seed)
    first, second = random.normal(size=(2, row_count))
    rare = random.random(row_count) < rare_fraction
    risks = expit(-2.2 + 0.8 * first + 0.4 * second + np.log(rare_odds_ratio) * rare)
    return pd.DataFrame(
        {
            "first": first,
            "second": second,
            "rare": rare.astype(int),
            "died": (random.random(row_count) < risks).astype(int),
        }
    )


def get_widths(fold):
    intervals = fold.get(OddsRatioIntervals)
    return intervals.upper - intervals.lower


@pytest.fixture(scope="module")
def linear_fit():
    table = make_linear_table(3000)
    return table, run_final_fold(table, POSTERIOR), smf.logit("died ~ first + second + rare", table).fit(disp=0)


def test_laplace_with_flat_prior_matches_statsmodels(linear_fit):
    table, _, expected = linear_fit
    likelihood = Likelihood(expected.model.exog, expected.model.endog, np.ones(len(table)))
    mean, covariance = fit_laplace(likelihood, np.full(4, 1e8), np.zeros(4))
    np.testing.assert_allclose(mean, expected.params, atol=1e-3)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), expected.bse, rtol=0.02)


def test_odds_ratio_intervals_are_close_to_wald_intervals(linear_fit):
    _, fold, expected = linear_fit
    intervals = fold.get(OddsRatioIntervals)
    errors = np.array([intervals.lower, intervals.upper]) - expected.conf_int().to_numpy()[1:].T
    assert (np.abs(errors) < expected.bse.to_numpy()[1:]).all()


def test_log_odds_equal_features_times_coefficients(linear_fit):
    table, fold, _ = linear_fit
    basis, values = fold.get(Model).posterior.basis, 1.5 * table.to_numpy(float)[:200, :3]
    coefficients = np.random.default_rng(0).normal(size=basis.feature_count)
    np.testing.assert_allclose(
        basis.compute_log_odds(values, coefficients), basis.compute_features(values) @ coefficients
    )


def test_rare_strong_factor_keeps_its_odds_ratio(linear_fit):
    _, fold, expected = linear_fit
    assert fold.get(OddsRatios).by_model["ann"].mean[2] == pytest.approx(expected.params["rare"], abs=0.1)


def test_carriers_of_rare_strong_factor_get_their_event_rate(linear_fit):
    table, fold, _ = linear_fit
    carriers = table[table["rare"] == 1]
    assert fold.get(Model).predict(carriers)["risk"].mean() == pytest.approx(carriers["died"].mean(), abs=0.02)


def test_rare_null_factor_gets_no_skip_weight():
    fold = run_final_fold(make_linear_table(3000, rare_odds_ratio=1), {"grid": {"hidden": [0]}})
    assert fold.get(Model).ensemble.skip_weights is None


def test_saved_model_gives_identical_intervals(linear_fit, tmp_path):
    table, fold, _ = linear_fit
    values = table.to_numpy(float)[:200, :3]
    values[::3, 0] = np.nan
    fold.get(Model).save(tmp_path / "model.h5")
    actual = Model.load(tmp_path / "model.h5").predict_with_interval(values)
    np.testing.assert_equal(actual, fold.get(Model).predict_with_interval(values))


def test_level_with_three_patients_gets_wide_interval():
    table = make_table(600)
    table.loc[:2, ["ward", "died"]] = [["zone", 1], ["zone", 0], ["zone", 0]]
    fold = run_final_fold(table, POSTERIOR)
    assert fold.get(OddsRatios).by_model["ann"].contrasts[-1].label == "zone against east"
    assert get_widths(fold)[-1] > np.log(30)


def test_copies_of_a_patient_do_not_narrow_the_intervals():
    once = make_table(600)
    widths = [
        get_widths(run_final_fold(table, POSTERIOR, {"folds": {"group": "patient"}}))[[0, 3, 5]]
        for table in (once, pd.concat([once] * 4, ignore_index=True))
    ]
    np.testing.assert_allclose(*widths, rtol=0.2)


def test_lower_level_narrows_the_risk_intervals():
    table, widths = make_table(), []
    for level in (0.8, 0.95):
        predictions = run_final_fold(table, POSTERIOR, {"bootstrap": {"level": level}}).get(Model).predict(table)
        widths.append((predictions["risk_high"] - predictions["risk_low"]).mean())
    assert widths[0] / widths[1] == pytest.approx(norm.ppf(0.9) / norm.ppf(0.975), abs=0.05)


def test_confidence_network_approximates_the_posterior_interval():
    table = make_linear_table(1000, rare_fraction=0.3, rare_odds_ratio=2)
    model = run_final_fold(table, POSTERIOR, {"bootstrap": {"confidence_network": True}}).get(Model)
    values = make_context(table, SEARCH_ONLY).cohort.values
    exact, quick = model.predict_with_interval(values), model.predict_with_interval(values, quick_limits=True)
    assert np.abs(quick["risk_high"] - exact["risk_high"]).mean() < np.mean(exact["risk_high"] - exact["risk_low"]) / 6


@pytest.mark.parametrize("seed", range(20))
def test_intervals_exclude_zero_exactly_where_benjamini_hochberg_rejects(seed):
    z_scores = np.random.default_rng(seed).normal(scale=2, size=8)
    lower, upper = compute_effect_bounds(z_scores, np.ones(8), 0.95, candidate_count=20)
    expected = multipletests(np.append(2 * norm.sf(np.abs(z_scores)), np.ones(12)), 0.05, "fdr_bh")[0][:8]
    np.testing.assert_array_equal((lower > 0) | (upper < 0), expected)
