"""Each conclusion follows from its confidence interval."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from sweep import stats
from sweep.data.cohort import Labels
from sweep.evaluation import conclusions
from sweep.evaluation.performance import compute_performance, to_model_performance
from sweep.evaluation.predictions import PredictionSet
from sweep.evaluation.subgroups import evaluate_subgroups

COMPARISON_FINDINGS = ("as good", "inconclusive", "the network is better", "better than the network")


def simulate_performance(row_count=4000, network_noise=0.0, spline_noise=0.0, offset=0.0, slope=1.0):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1, 1, row_count)
    outcome = (rng.logistic(size=row_count) < log_odds).astype(np.int8)
    risks = {
        name: expit(offset - 1 + slope * (log_odds + 1) + noise * rng.normal(size=row_count))
        for name, noise in (("ann", network_noise), ("spline", spline_noise))
    }
    return compute_performance(PredictionSet(outcome, None, risks, [], {}))


def describe_simulation(**settings):
    return " ".join(conclusions.describe_performance(simulate_performance(**settings), "new patients"))


@pytest.mark.parametrize(
    ("row_count", "network_noise", "spline_noise", "expected"),
    [
        (4000, 0.3, 0.3, "as good"),
        (100, 0.5, 0.5, "inconclusive"),
        (4000, 0.0, 2.0, "the network is better"),
        (4000, 2.0, 0.0, "better than the network"),
    ],
)
def test_baseline_comparison_follows_interval(row_count, network_noise, spline_noise, expected):
    text = describe_simulation(row_count=row_count, network_noise=network_noise, spline_noise=spline_noise)
    assert [finding for finding in COMPARISON_FINDINGS if finding in text] == [expected]


@pytest.mark.parametrize(("offset", "expected"), [(1, ["too high"]), (-1, ["too low"]), (0, [])])
def test_calibration_in_the_large_follows_interval(offset, expected):
    text = describe_simulation(offset=offset)
    assert [finding for finding in ("too high", "too low") if finding in text] == expected
    assert text.index("observed to expected") < text.index("slope")


@pytest.mark.parametrize(("slope", "expected"), [(2, ["overconfident"]), (0.5, ["underconfident"]), (1, [])])
def test_calibration_slope_follows_interval(slope, expected):
    text = describe_simulation(slope=slope)
    assert [finding for finding in ("overconfident", "underconfident") if finding in text] == expected


@pytest.mark.parametrize(
    ("development_settings", "validation_settings", "expected"),
    [
        ({}, {"network_noise": 2}, "worse here"),
        ({"network_noise": 2}, {}, "better here"),
        ({"row_count": 30_000}, {"row_count": 30_000}, "maintained"),
        ({}, {"row_count": 100}, "inconclusive"),
    ],
)
def test_development_comparison_follows_interval(development_settings, validation_settings, expected):
    development = to_model_performance(simulate_performance(**development_settings))
    test = conclusions.compare_with_development(simulate_performance(**validation_settings), development)
    assert expected in conclusions.describe_development_comparison(development, test)


def describe_variables(keep=(), lower_bounds=(2, 2, 2, 2), **settings):
    names = ["Age", "bmi", "sex", "smoker"]
    results = SimpleNamespace(
        study=SimpleNamespace(variables=SimpleNamespace(keep=keep, method="backward")),
        chosen=pd.DataFrame({"ensemble": [1], "hidden": "4", "variables_kept": 4}),
        ranking=pd.DataFrame({"variable": names, "final_kept": True}),
        odds_ratios=pd.DataFrame({"variable": names, "low": lower_bounds, "high": 5}),
    )
    return conclusions.describe_final_model(results, simulate_performance(**settings))


def test_forced_variable_is_not_most_important():
    _, forced, important = describe_variables(keep=["age"])
    assert forced.endswith(": Age.")
    assert important.endswith(": bmi, sex and smoker.")


def test_variable_without_clear_effect_is_not_most_important():
    assert describe_variables(lower_bounds=(2, 0.8, 2, 2))[-1].endswith(": Age.")


def test_chance_level_model_has_no_most_important_variable():
    assert "most important" not in " ".join(describe_variables(slope=0, network_noise=1))


def test_subgroup_auc_ignores_offsets_between_strata():
    rng = np.random.default_rng(0)
    centre, signal = np.repeat([0, 1], 1000), rng.normal(size=2000)
    outcome = (rng.logistic(size=2000) < signal + 2 * centre - 2).astype(np.int8)
    risk = expit(signal - 2 * centre)  # as when each centre is predicted from the other
    subgroups = {"centre": Labels(("a", "b"), centre), "sex": Labels(("f", "m"), np.arange(2000) % 2)}
    table = evaluate_subgroups(PredictionSet(outcome, None, {"ann": risk}, [], subgroups, stratum=centre))
    expected = [stats.auc(outcome[centre == code], risk[centre == code]) for code in (0, 1)]
    assert table["auc"][:2].tolist() == pytest.approx(expected)
    assert table["auc"][2:].mean() == pytest.approx(np.mean(expected), abs=0.02)
