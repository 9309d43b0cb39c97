import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from final_folds import run_final_fold
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from support import make_context, make_table

from sweep import stats
from sweep.model.final_model import Model
from sweep.networks.ensembles import Ensembles, to_log_odds
from sweep.stages import reliability
from sweep.stages.baselines.logistic import RIDGE_PENALTIES, fit_logistic
from sweep.stages.bootstrap import Replicates
from sweep.stages.odds_ratios import OddsRatios
from sweep.stages.training import train_candidate
from sweep.workflow.grid import Candidate, Hyperparameters
from sweep.workflow.splits import SplitId

LOGISTIC = {
    "data": {"encoding": "plain"},
    "grid": {"hidden": [0], "weight_decay": [0], "ensemble": [1]},
    "calibration": {"recalibrate": False},
}


def test_logistic_odds_ratios_match_statsmodels():
    table = make_table(3000).dropna()
    final = run_final_fold(table, LOGISTIC, {"bootstrap": {"method": "percentile", "samples": 400}})
    fit = smf.logit("died ~ age + lab + noise + smoker + ward", table.assign(age=table["age"] / 10)).fit(disp=0)
    terms = ["age", "lab", "noise", "smoker[T.yes]", "ward[T.north]", "ward[T.west]"]
    labels = ["per 10 more", "per 1 more", "per 1 more", "1 against 0", "north against east", "west against east"]
    assert [contrast.label for contrast in final.get(OddsRatios).by_model["ann"].contrasts] == labels
    np.testing.assert_allclose(np.exp(final.get(OddsRatios).by_model["ann"].mean), np.exp(fit.params[terms]), rtol=1e-3)
    robust = smf.logit(fit.model.formula, fit.model.data.frame).fit(disp=0, cov_type="HC0")
    np.testing.assert_allclose(final.get(Replicates).log_odds_ratios.std(axis=0), robust.bse[terms], rtol=0.15)


def test_grouped_bootstrap_ignores_copies_of_a_patient():
    once, study = make_table(600), {"bootstrap": {"method": "percentile", "samples": 300}}
    four_times = pd.concat([once] * 4, ignore_index=True)
    spreads = [
        run_final_fold(table, LOGISTIC, study, {"folds": {"group": "patient"}})
        .get(Replicates)
        .log_odds_ratios.std(axis=0)
        for table in (once, four_times)
    ]
    np.testing.assert_allclose(*spreads, rtol=0.2)


def test_contrasts_mark_collinear_variables():
    table = make_table()
    contrasts = (
        run_final_fold(table.assign(in_west=table["ward"] == "west"), {"grid": {"hidden": [0]}})
        .get(OddsRatios)
        .by_model["ann"]
        .contrasts
    )
    assert [contrast.collinear_with for contrast in contrasts] == ["", "", "", "", "in_west", "in_west", "ward"]


@pytest.mark.parametrize("recalibrate", [True, False])
def test_recalibration_corrects_underconfident_risks(recalibrate):
    study = {"grid": {"hidden": [0], "weight_decay": [500]}, "bootstrap": {"method": "percentile", "samples": 50}}
    model = run_final_fold(make_table(4000), study, {"calibration": {"recalibrate": recalibrate}}).get(Model)
    fresh = make_context(make_table(20_000, seed=1)).cohort
    fit = stats.calibration(fresh.outcome, model.predict_risk(fresh.values))
    assert 0.9 < fit.slope.value < 1.1 if recalibrate else fit.slope.value > 2
    assert fit.observed_over_expected == pytest.approx(1, abs=0.06)
    values = model.encoder.fill_missing(fresh.values[:200])
    replicates = model.bootstrap.predict_risks(model.encoder.transform(values))
    np.testing.assert_allclose(np.median(replicates, axis=0), model.predict_risk(values), atol=0.02)


def test_confidence_network_approximates_the_bootstrap_interval():
    study = {
        "grid": {"hidden": [0]},
        "bootstrap": {"method": "percentile", "samples": 100, "level": 0.8, "confidence_network": True},
    }
    model, values = run_final_fold(make_table(1000), study).get(Model), make_context(make_table(seed=1)).cohort.values
    slow, quick = model.predict_with_interval(values), model.predict_with_interval(values, quick_limits=True)
    width = np.mean(slow["risk_high"] - slow["risk_low"])
    for name in ("risk_low", "risk_high"):
        assert np.abs(quick[name] - slow[name]).mean() < width / 6


def test_logistic_baseline_matches_scikit_learn():
    split = make_context(make_table().dropna()).get_split(SplitId(0), [0, 1, 2])
    scaler = StandardScaler().fit(split.training.values)
    peer = LogisticRegression(alpha=RIDGE_PENALTIES[8], tol=1e-9).fit(
        scaler.transform(split.training.values), split.training.outcome
    )
    expected = peer.predict_proba(scaler.transform(split.held_out.values))[:, 1]
    np.testing.assert_allclose(fit_logistic(split, 8)(split.held_out.values)[0], expected, atol=1e-4)


def test_transduction_matches_scikit_learn_refits():
    context = make_context(make_table(), {"grid": {"weight_decay": [2]}})
    split = context.get_split(SplitId(0), range(5))
    x, y, new = split.training.inputs, split.training.outcome, split.held_out.inputs[:20]
    layout, weights = train_candidate(split, Candidate((), Hyperparameters(2, 0, 0), 1, False))
    ensemble = Ensembles(layout, "tanh", weights[None])
    divergences = reliability.compute_divergences(ensemble, 2, context.study.training, x, y, None, new)

    def predict_risk(inputs, outcome, row):
        return LogisticRegression(alpha=2, tol=1e-10).fit(inputs.astype(float), outcome).predict_proba([row])[0, 1]

    for row, divergence in zip(new, divergences, strict=True):
        before = predict_risk(x, y, row)
        after = predict_risk(np.vstack([x, row]), np.append(y, before >= 0.5), row)
        assert divergence == pytest.approx(
            (after - before) * (to_log_odds(after) - to_log_odds(before)) / np.log(2), rel=0.03
        )


def test_select_threshold_separates_correct_diagnoses():
    divergence = np.arange(10.0)[::-1]
    assert reliability.select_threshold(divergence, divergence <= 6) == 6
