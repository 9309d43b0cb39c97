"""Censoring weights, under competing events and under drop-out that depends on the variables."""

from dataclasses import replace

import numpy as np
import pytest
from cohort_tables import load_frame
from statsmodels.duration.hazard_regression import PHReg

from benchmarks.censoring import HORIZON, SCENARIOS, make_data_keys, measure_bias, simulate_follow_up
from sweep import stats
from sweep.data.censoring import compute_sample_weights
from sweep.evaluation.survival import evaluate_survival
from sweep.stats.cox import PartialLikelihood


def simulate_cohort(name, row_count, seed=0):
    table, true_risk = simulate_follow_up(SCENARIOS[name], row_count, seed)
    return load_frame(table, **make_data_keys(SCENARIOS[name])), true_risk


@pytest.mark.parametrize("name", SCENARIOS)
def test_weighted_event_rate_is_unbiased(name):
    cohort, true_risk = simulate_cohort(name, 40_000)
    weights = compute_sample_weights(cohort, np.arange(40_000), HORIZON)
    assert np.average(cohort.outcome, weights=weights) == pytest.approx(true_risk.mean(), abs=0.01)
    marginal_weights = stats.censoring_weights(cohort.time, cohort.event, HORIZON)
    assert abs(np.average(cohort.outcome, weights=marginal_weights) - true_risk.mean()) > 0.02


def test_weights_depend_on_their_rows_alone():
    cohort, _ = simulate_cohort("high-risk patients drop out", 2_000)
    rows, order = np.arange(1_000), np.append(np.arange(1_000), np.arange(1_000))
    changed = replace(cohort, values=cohort.values[order], time=cohort.time[order], event=cohort.event[order])
    np.testing.assert_array_equal(*(compute_sample_weights(data, rows, HORIZON) for data in (cohort, changed)))


def test_weighted_rate_equals_aalen_johansen_under_independent_censoring():
    cohort, _ = simulate_cohort("competing events", 1_000)
    metrics = evaluate_survival(cohort, HORIZON, compute_sample_weights(cohort, np.arange(1_000), HORIZON))
    assert metrics.get_summary()["aalen_johansen"] == pytest.approx(metrics.weighted_rate, abs=1e-12)
    assert "cumulative incidence" in metrics.get_conclusions()[0]


@pytest.mark.parametrize("decimals", [0, 6])
def test_cox_coefficients_match_statsmodels(decimals):
    random = np.random.default_rng(0)
    design, has_event = random.normal(size=(300, 3)), random.random(300) < 0.6
    time = random.exponential(5 * np.exp(design @ [1, -0.5, 0])).round(decimals) + 1
    likelihood = PartialLikelihood(time, has_event, exits_first=np.zeros(300, bool))
    expected = PHReg(time, design, has_event, ties="breslow").fit().params
    np.testing.assert_allclose(likelihood.fit_coefficients(design, penalty=0), expected, atol=1e-6)


def test_final_model_estimates_the_cumulative_incidence(tmp_path):
    predicted, true = measure_bias(SCENARIOS["both, with quarterly visits"], 0, tmp_path)
    assert predicted == pytest.approx(true, abs=0.015)  # two standard errors of one cohort
    assert "Aalen–Johansen" in (tmp_path / "report.html").read_text()
