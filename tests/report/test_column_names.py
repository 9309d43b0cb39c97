"""Existing scores whose names equal a column, label or HDF5 name of sweep's own."""

import numpy as np
import pandas as pd
import pytest
from support import SEARCH_ONLY, SMALL, make_table, merge_studies

import sweep
from sweep.evaluation.decisions import evaluate_decisions
from sweep.evaluation.labels import assign_column_names
from sweep.evaluation.predictions import PredictionSet

SCORE_NAMES = ["threshold", "treat_all", "Neural network", "fold", "fold_score", "source", "model", ".", "a/b"]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    return make_table().assign(**{name: random.random(300).round(3) for name in SCORE_NAMES})


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    study = merge_studies(SMALL, SEARCH_ONLY, {"data": {"scores": SCORE_NAMES}, "grid": {"hidden": [0]}})
    return sweep.run(study, tmp_path_factory.mktemp("names") / "run", data=table, workers=1, progress=False).path.parent


@pytest.mark.parametrize("score", ["threshold", "treat_all", "treat_none"])
def test_decision_curve_renames_colliding_score(table, score):
    outcome, risks = table["died"].to_numpy(), {"ann": table["fold"].to_numpy(), score: table["model"].to_numpy()}
    curves = evaluate_decisions(PredictionSet(outcome, None, risks, [score], {}), None).net_benefit
    expected = sweep.stats.net_benefit(outcome, risks[score], curves["threshold"])
    assert np.diff(curves["threshold"]) == pytest.approx(curves["threshold"][0])
    pd.testing.assert_frame_equal(curves[expected.columns.drop("model")], expected.drop(columns="model"))
    assert curves[f"{score}_score"].tolist() == expected["model"].tolist()


def test_fold_auc_table_keeps_fold_column(run):
    fold_auc = pd.read_csv(run / "tables/test_areas.csv")
    assert fold_auc["fold"].tolist() == [0, 1]
    assert fold_auc["fold_score_score"].tolist() == pytest.approx(sweep.Results(run).test_areas["fold"].tolist())


def test_score_is_not_merged_with_model_of_same_label(run):
    assert pd.read_csv(run / "tables/specificity.csv")["model"].value_counts().tolist() == [3, 3, 3, 3]


@pytest.mark.parametrize("score", SCORE_NAMES)
def test_summary_has_auc_of_each_score(run, table, score):
    summary = sweep.Results(run).summary["models"][score]
    assert summary.get("auc_pooled", summary["auc"]) == pytest.approx(sweep.stats.auc(table["died"], table[score]))


def test_assign_column_names_avoids_other_models():
    assert assign_column_names(["a", "a_score", "b"], ["a"]) == {"a": "a_score_score", "a_score": "a_score", "b": "b"}
