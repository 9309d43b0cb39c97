"""Runs that commit b9c8879 stored must keep opening. The files in `1/` were written by it, and never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stored_runs import read_tree

import sweep
from sweep.config.study import read_study
from sweep.data.builtin import BUNDLED
from sweep.execution.coordinator import Coordinator
from sweep.results.partial import read_searches
from sweep.results.schema import ScoreStatus
from sweep.stages.pipeline import Pipeline
from sweep.storage.reuse import import_runs
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import load_context, start_or_resume

STORED = Path(__file__).with_name("1")


def extract_run(name, tmp_path):
    shutil.unpack_archive(STORED / f"{name}.zip", tmp_path / name)
    return tmp_path / name


def list_next_kinds(run, context):
    pending = next(iter(Coordinator(run, context, Pipeline(context).run(), lambda: 0.0)))
    return {task.kind for task in pending.tasks}


def test_model_gives_the_stored_risks(tmp_path):
    risks = sweep.Model.load(extract_run("finished", tmp_path) / "model.h5").predict(BUNDLED / "heart.csv")
    expected = pd.read_csv(STORED / "risks.csv")
    np.testing.assert_allclose(risks.head(20)[list(expected)], expected, atol=1e-5)


def test_finished_run_keeps_its_results_through_every_command(run_cli, tmp_path):
    run = extract_run("finished", tmp_path)
    before = {name: content for name, content in read_tree(run).items() if name.endswith((".h5", ".seal", "inputs"))}
    status = json.loads(run_cli("status", run, "--json").out)
    assert (status["state"], status["tasks_done"]) == ("complete", status["attempts"][0]["tasks_run"])
    run_cli("run", STORED / "study.toml", "-o", run)
    run_cli("report", run)
    run_cli("validate", run, BUNDLED / "heart.csv", "-o", "validation")
    assert json.loads(run_cli("status", run, "--json").out)["attempts"][-1]["tasks_run"] == 0
    assert read_tree(run).items() >= before.items()
    results = sweep.Results(run)
    assert results.odds_ratios["low"].notna().all()
    assert (run / "figures" / "roc.png").exists()


@pytest.mark.parametrize(
    ("name", "study", "stage"),
    # Format 1 names a batch after its costliest tasks, and the bootstrap shares its batch with a baseline.
    [("elimination", "study", "eliminate"), ("search", "race", "search"), ("bootstrap", "race", "tune_rival")],
)
def test_interrupted_run_resumes_with_every_search_score(run_cli, tmp_path, caplog, name, study, stage):
    run = extract_run(f"interrupted-in-{name}", tmp_path)
    status, before = json.loads(run_cli("status", run, "--json").out), read_tree(run)
    assert (status["state"], status["stage"]) == ("interrupted", stage)
    stored = sweep.Results(run).by_fold("search/auc")
    assert "are recomputed" in run_cli("run", STORED / f"{study}.toml", "-o", run, "--workers", 1).err + caplog.text
    results = sweep.Results(run)
    np.testing.assert_array_equal(results.by_fold("search/auc")[np.isfinite(stored)], stored[np.isfinite(stored)])
    assert results.summary["models"]["ann"]["auc"] > 0.8
    assert read_tree(run).items() >= before.items()


@pytest.mark.parametrize("name", ["search", "bootstrap"])
def test_migration_assigns_each_score_to_its_candidate(tmp_path, name):
    run, expected = RunDirectory(extract_run(f"interrupted-in-{name}", tmp_path)), np.load(STORED / "race-scores.npz")
    searches = read_searches(run, load_context(run))
    status = np.array([search.status for search in searches])
    expected_auc = np.concatenate([expected["search/auc"], expected["final/search/auc"][None]]).reshape(status.shape)
    auc = np.array([search.scores.auc for search in searches])
    np.testing.assert_array_equal(auc, np.where(status == ScoreStatus.PENDING, np.nan, expected_auc))
    assert (status == ScoreStatus.PENDING).any() == (name == "search")
    assert (status[:, :2] == ScoreStatus.SCORED).mean() > 0.5


@pytest.mark.parametrize("is_reused", [False, True], ids=["resumed", "reused"])
def test_migration_leaves_no_search_task(tmp_path, is_reused):
    source = extract_run("interrupted-in-bootstrap", tmp_path)
    run = RunDirectory(tmp_path / "new" if is_reused else source)
    context = start_or_resume(run, read_study(STORED / "race.toml"))
    import_runs(run, context, [source])
    assert not {"screen", "search"} & list_next_kinds(run, context)
