"""The test performance that a run reports and stores."""

import shutil

import pytest
from sklearn.metrics import roc_auc_score
from support import ROOT

import sweep


def test_model_stores_test_performance(reference):
    results = sweep.Results(reference.run)
    stored, expected = results.model.test_performance, results.summary["models"]["ann"]
    assert [stored.auc, stored.auc_low, stored.auc_high] == [expected["auc"], *expected["auc_ci"]]


def test_summary_auc_is_mean_over_folds(reference):
    results = sweep.Results(reference.run)
    for model, summary in results.summary["models"].items():
        pooled = roc_auc_score(results.predictions["outcome"], results.predictions[model])
        assert [summary["auc"], summary["auc_pooled"]] == pytest.approx([results.test_areas[model].mean(), pooled])


def test_validate_compares_format_1_run_with_development(tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "formats" / "1" / "finished.zip", tmp_path)
    old_run = next(tmp_path.rglob("results.h5")).parent
    summary = sweep.validate(old_run, ROOT / "sweep" / "data" / "bundled" / "heart.csv")
    development_auc = sweep.Results(old_run).test_areas["ann"].mean()
    assert summary["development"]["auc_difference"] == pytest.approx(summary["models"]["ann"]["auc"] - development_auc)
