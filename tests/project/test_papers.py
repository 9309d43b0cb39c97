"""Each study in configs/ plans as it is, and runs to a report in a small form."""

import os
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, SEARCH_ONLY, merge_studies

import sweep

CONFIGS = ROOT / "configs"
FEW_FOLDS = {"folds": {"outer": 2, "inner": 2, "repeats": 1}}


def run_reduced_study(tmp_path, name, changes):
    study = merge_studies(tomllib.loads((CONFIGS / f"{name}.toml").read_text()), changes)
    results = sweep.run(study, tmp_path / "run", workers=1, progress=False)
    assert results.summary["models"]["ann"]["auc"] > 0.6
    return results


def read_table(results, name):
    return pd.read_csv(results.path.parent / "tables" / f"{name}.csv")


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_plan_accepts_the_study(run_cli, path):
    output = run_cli("plan", path).out
    assert "core-hours" in output
    assert ("42,500 candidates" in output) == (path.stem == "nilsson2006")


def test_nilsson_study_runs(tmp_path):
    small = {"data": {"path": "simulated:registry_with_blind_cohort:3000"}, "grid": {"hidden": [2], "ensemble": [2]}}
    results = run_reduced_study(
        tmp_path, "nilsson2006-reduced", merge_studies(FEW_FOLDS, small, {"bootstrap": {"samples": 16}})
    )
    assert results.summary["holdout"]["rows"] == 300
    assert set(read_table(results, "specificity")["sensitivity"]) == {0.25, 0.5, 0.75}
    assert "age" in results.ranking["variable"][:10].tolist()


def test_lippmann_study_runs(run_cli, tmp_path):
    results = run_reduced_study(
        tmp_path, "lippmann1997", merge_studies(FEW_FOLDS, {"data": {"path": "simulated:registry:4000"}})
    )
    assert len(results.model.variables) < 50
    assert {"spread", "logistic_kept", "naive_bayes"} < set(results.odds_ratios)
    assert read_table(results, "calibration_bands")["risk_to"].tolist()[:3] == [0.025, 0.05, 0.1]
    assert len(read_table(results, "roc_band")) == 101
    run_cli("simulate", "-o", "new.csv", "--rows", 20)
    run_cli("predict", "run", "new.csv", "-o", "risks.csv", "--quick-limits")
    assert list(pd.read_csv("risks.csv")) == ["risk", "risk_low", "risk_high", "warning"]


def test_kukar_study_runs(run_cli, tmp_path):
    results = run_reduced_study(tmp_path, "kukar", merge_studies(FEW_FOLDS, SEARCH_ONLY))
    rules = results.summary["reliability"]
    assert len(rules) == 6
    assert rules["Transductive"]["error_share"] < ((results["test/risk/ann"] >= 0.5) != results["rows/outcome"]).mean()
    heart = ROOT / "sweep" / "data" / "bundled" / "heart.csv"
    run_cli("predict", "run/model.h5", heart, "-o", "risks.csv", "--training-run", "run")
    risks = pd.read_csv("risks.csv")
    confidence = (risks["risk"] - 0.5).abs().groupby(risks["reliable"]).mean()
    assert confidence[1] > confidence[0]


def test_hong_study_runs(tmp_path):
    results = run_reduced_study(tmp_path, "hong", merge_studies(FEW_FOLDS, {"bootstrap": {"samples": 0}}))
    counts = read_table(results, "two_by_two").iloc[0]
    assert counts["tp"] == ((results["test/risk/ann"] >= 0.5) & (results["rows/outcome"] == 1)).sum()
    assert "fasting blood sugar > 120" not in results.summary["kept_variables"]
    assert read_table(results, "characteristics")["test"].nunique() >= 2
    assert (tmp_path / "run" / "figures" / "network.svg").exists()


def test_tangri_study_runs(tmp_path):
    results = run_reduced_study(tmp_path, "tangri", {"folds": {"splits": 4, "inner": 2}, "grid": {"hidden": [8]}})
    assert "months" not in results["splits/variables/name"]
    assert results["splits/auc/ann"].shape == (4,)
    assert results.summary["horizon"]["event_rate"] == pytest.approx(results.summary["horizon"]["kaplan_meier"])
    assert (read_table(results, "splits")["accuracy_over_chance"] > 1).all()


@pytest.mark.skipif("SWEEP_TEST_DATA" not in os.environ, reason="SWEEP_TEST_DATA does not name the public tables")
def test_dialysis_mean_risk_matches_kaplan_meier(tmp_path):
    path = Path(os.environ["SWEEP_TEST_DATA"], "data", "dialysis.csv")
    data = {"path": str(path), "outcome": "event", "time": "time", "horizon": 12, "predictors": ["age", "disease"]}
    results = sweep.run(
        merge_studies({"data": data}, FEW_FOLDS, SEARCH_ONLY), tmp_path / "run", workers=1, progress=False
    )
    horizon = results.summary["horizon"]
    assert round(horizon["kaplan_meier"], 3) == 0.214
    # Censoring depends on the variables here, which the weights allow for and Kaplan–Meier does not.
    assert horizon["event_rate"] == pytest.approx(horizon["kaplan_meier"], abs=0.005)
    assert np.average(results["test/risk/ann"], weights=results["rows/weight"]) == pytest.approx(
        horizon["event_rate"], abs=0.002
    )
    with pytest.raises(sweep.InputError, match="time"):
        sweep.run({"data": data | {"predictors": ["age", "time"], "allow": ["time"]}}, tmp_path / "other")
