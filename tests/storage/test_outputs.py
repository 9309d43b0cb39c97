"""A run changes only its own files, and its outputs are never stale or corrupt."""

import json
import shutil

import numpy as np
import pytest
from stored_runs import read_arrays, read_tree
from support import make_table, write_study

import sweep


@pytest.fixture
def run(reference, tmp_path):
    return shutil.copytree(reference.run, tmp_path / "run")


def count_last_attempt_tasks(run_cli, run):
    return json.loads(run_cli("status", run, "--json").out)["attempts"][-1]["tasks_run"]


@pytest.mark.parametrize(
    "names",
    [
        ["checkpoints/0001-baseline/weights.pt", "model.h5"],
        ["checkpoints/inputs"],
        ["figures/roc.png"],
        ["tables/performance.csv"],
        ["holdout/report.html"],
    ],
    ids=str,
)
def test_run_rejects_a_directory_with_foreign_files(reference, run_cli, tmp_path, names):
    for name in names:
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text("the user's")
    assert "is not a run" in run_cli("run", reference.study, "-o", "project", expect=2).err
    assert read_tree(tmp_path / "project") == dict.fromkeys(names, b"the user's")


def test_run_restores_deleted_figures_without_training(reference, run, run_cli):
    shutil.rmtree(run / "figures")
    run_cli("run", reference.study, "-o", run)
    assert read_tree(run / "figures") == read_tree(reference.run / "figures")
    assert count_last_attempt_tasks(run_cli, run) == 0


def test_report_keeps_files_that_the_user_added_or_edited(reference, run, run_cli):
    (run / "figures" / "own.png").write_text("added")
    (run / "tables" / "ranking.csv").write_text("edited")
    run_cli("report", run)
    assert (run / "figures" / "own.png").read_text() == "added"
    assert [path.read_text() for path in run.glob("tables/ranking.csv.modified-*")] == ["edited"]
    assert (run / "tables" / "ranking.csv").read_bytes() == (reference.run / "tables" / "ranking.csv").read_bytes()


def test_run_without_its_snapshot_rejects_an_edited_table(run, run_cli, tmp_path):
    (run / "checkpoints" / "inputs").unlink()
    before = read_tree(run)
    assert "changed" in run_cli("run", write_study(tmp_path / "edited", make_table(seed=1)), "-o", run, expect=2).err
    assert read_tree(run) == before


def corrupt_test_risks(run):
    content, risks = (run / "results.h5").read_bytes(), sweep.Results(run)["test/risk/ann"].tobytes()
    (run / "results.h5").write_bytes(content.replace(risks, bytes(512) + risks[512:]))


def test_results_rejects_a_zeroed_sector(run):
    corrupt_test_risks(run)
    with pytest.raises(sweep.InputError, match="damaged"):
        sweep.Results(run)


def test_report_restores_corrupt_results_from_checkpoints(reference, run, run_cli):
    corrupt_test_risks(run)
    run_cli("report", run)
    assert (run / "summary.json").read_bytes() == (reference.run / "summary.json").read_bytes()


def test_report_rejects_corrupt_results_without_checkpoints(run, run_cli):
    corrupt_test_risks(run)
    shutil.rmtree(run / "checkpoints" / "results")
    assert "damaged" in run_cli("report", run, expect=2).err


def test_report_settings_change_in_place(reference, run, run_cli, tmp_path):
    run_cli("run", write_study(tmp_path / "revised", report={"threshold": 0.123}), "-o", run)
    assert count_last_attempt_tasks(run_cli, run) == 0
    assert read_arrays(run / "results.h5") == read_arrays(reference.run / "results.h5")
    results = sweep.Results(run)
    np.testing.assert_array_equal(results.tables["two_by_two"]["threshold"], 0.123)
    assert results.model.study.report.threshold == 0.123


def test_changed_study_error_gives_the_reuse_command(run, run_cli, tmp_path):
    study = write_study(tmp_path / "revised", seed=2)
    assert f"sweep run {study} -o {run}-2 --reuse {run}" in run_cli("run", study, "-o", run, expect=2).err
