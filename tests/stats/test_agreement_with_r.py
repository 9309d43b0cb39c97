"""Every statistic against values computed in R, and the censored dialysis cohort."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sweep import stats

DATA_DIRECTORY = os.environ.get("SWEEP_TEST_DATA")
pytestmark = [
    pytest.mark.skipif(
        not DATA_DIRECTORY, reason="set SWEEP_TEST_DATA to the directory that contains data/ and reference/"
    ),
    pytest.mark.filterwarnings("error"),
]

parametrize_score = pytest.mark.parametrize(
    ("name", "column"),
    [("markers", "s100b"), ("markers", "wfns"), ("markers", "ndka")]
    + [("probabilities", "p_a"), ("probabilities", "p_b")],
)


@cache
def load_reference(name):
    directory = Path(DATA_DIRECTORY) / "reference"
    return pd.read_csv(directory / f"{name}.csv"), json.loads((directory / "reference.json").read_text())[name]


def assert_agrees(expected, /, **actual):
    for key, value in actual.items():
        np.testing.assert_allclose(value, expected[key], rtol=1e-6, err_msg=key)


@parametrize_score
def test_area_matches_proc(name, column):
    table, reference = load_reference(name)
    area = stats.area(table.y, table[column])
    assert stats.auc(table.y, table[column]) == area.auc
    assert_agrees(
        reference["roc"][column],
        n_pos=area.n_events,
        n_neg=area.n - area.n_events,
        auc=area.auc,
        delong_var=area.se**2,
        delong_ci95=[area.low, area.high],
        hanley_mcneil_se=area.hanley_mcneil_se,
    )


@parametrize_score
def test_youden_matches_proc(name, column):
    table, reference = load_reference(name)
    best = stats.youden(table.y, table[column])
    (expected,) = reference["roc"][column]["youden"]
    assert_agrees(expected, threshold=best.midpoint, lowest_positive_value=best.threshold)
    assert_agrees(expected, **{cell: getattr(best.table, cell) for cell in ("tp", "fp", "fn", "tn")})
    for rate in ("sensitivity", "specificity", "ppv", "npv"):
        assert_agrees(expected, **{rate: getattr(best.table, rate).value})


@parametrize_score
def test_specificity_at_sensitivity_matches_proc(name, column):
    table, reference = load_reference(name)
    expected = pd.DataFrame(reference["roc"][column]["specificity_at_sensitivity"])
    result = stats.specificity_at_sensitivity(table.y, table[column], expected.sensitivity)
    assert_agrees(expected, interpolated=result.interpolated, attained=result.attained)


@parametrize_score
def test_binormal_fit_matches_r(name, column):
    table, reference = load_reference(name)
    for method, expected in reference["roc"][column]["binormal"].items():
        fit = stats.binormal_fit(table.y, table[column], method.replace("proc", "regression"))
        assert_agrees(expected, a=fit.a, b=fit.b, auc=fit.auc)


def test_delong_paired_matches_proc():
    cases = [("markers", case) for case in load_reference("markers")[1]["delong_paired"]]
    cases += [
        ("probabilities", {"first": "p_a", "second": "p_b", **load_reference("probabilities")[1]["delong_paired"]})
    ]
    for name, expected in cases:
        table = load_reference(name)[0]
        scores = table[expected["first"]], table[expected["second"]]
        result = stats.delong_paired(table.y, *scores)
        assert_agrees(
            expected,
            difference=result.difference,
            covariance=(sum(stats.area(table.y, score).se ** 2 for score in scores) - result.se**2) / 2,
            z=result.statistic,
            p=result.p,
            difference_ci95=[result.low, result.high],
        )


@pytest.mark.parametrize("column", ["s100b", "wfns", "ndka"])
def test_delong_unpaired_matches_proc(column):
    table, reference = load_reference("markers")
    expected = reference["delong_unpaired"][column]
    (_, women), (_, men) = table.groupby("group")
    result = stats.delong_unpaired(women.y, women[column], men.y, men[column])
    assert_agrees(expected, statistic=result.statistic, df=result.df, p_t=result.p)


@pytest.mark.parametrize("column", ["s100b", "wfns", "ndka"])
def test_subgroup_areas_matches_proc_for_two_subgroups(column):
    table, reference = load_reference("markers")
    expected = reference["delong_unpaired"][column]
    groups = stats.subgroup_areas(table.y, table[column], table.group)
    assert groups.table.group.tolist() == expected["groups"]
    assert_agrees(expected, auc=groups.table.auc, delong_var=groups.table.se**2, p_normal=groups.test.p)


@pytest.mark.parametrize("column", ["p_a", "p_b"])
def test_calibration_matches_rms(column):
    table, reference = load_reference("probabilities")
    expected = reference["calibration"][column]
    result = stats.calibration(table.y, table[column])
    assert_agrees(
        expected,
        brier=stats.brier(table.y, table[column]),
        glm_intercept=result.intercept.value,
        glm_slope=result.slope.value,
        val_prob_intercept=result.intercept.value,
        val_prob_slope=result.slope.value,
        intercept_with_slope_1=result.intercept_with_slope_1.value,
        observed_over_expected=result.observed_over_expected,
    )


@pytest.mark.parametrize("column", ["p_a", "p_b"])
def test_hosmer_lemeshow_matches_r(column):
    table, reference = load_reference("probabilities")
    expected = reference["calibration"][column]
    test = stats.hosmer_lemeshow(table.y, table[column])
    assert_agrees(expected["hosmer_lemeshow"], chi2=test.chi2, p_df8=test.p_fitted, p_df10=test.p)
    assert_agrees(
        pd.DataFrame(expected["hosmer_lemeshow"]["groups"]),
        n=test.groups.n,
        observed=test.groups.observed_events,
        expected=test.groups.expected_events,
    )


def test_mcnemar_matches_r():
    table, reference = load_reference("probabilities")
    result = vars(stats.mcnemar(table.y, table.p_a, table.p_b, reference["mcnemar"]["cutoff"]))
    renamed = {key.replace("first", "a").replace("second", "b"): value for key, value in result.items()}
    assert_agrees(reference["mcnemar"], **renamed)


def test_kaplan_meier_matches_r():
    table, reference = load_reference("survival")
    cases = [(rows, reference["by_group"][label]) for label, rows in table.groupby("group")]
    for rows, records in [(table, reference["all"]), *cases]:
        expected = pd.DataFrame(records)
        pd.testing.assert_frame_equal(
            stats.kaplan_meier(rows.time, rows.event, expected.time), expected, check_dtype=False, rtol=1e-6
        )


def test_log_rank_matches_r():
    table, reference = load_reference("survival")
    result = stats.log_rank(table.time, table.event, table.group)
    assert_agrees(reference["logrank"], chi2=result.chi2, p=result.p)


def test_censoring_weights_reproduce_kaplan_meier_on_dialysis():
    table = pd.read_csv(Path(DATA_DIRECTORY) / "data" / "dialysis.csv")
    outcome = stats.event_within(table.time, table.event, 12)
    weight = stats.censoring_weights(table.time, table.event, 12)
    rate = np.average(outcome, weights=weight)
    assert rate == pytest.approx(1 - stats.kaplan_meier(table.time, table.event, [12]).survival[0], rel=1e-12)
    assert round(100 * rate, 1) == 21.4
    assert round(100 * outcome[weight > 0].mean(), 1) == 27.1
