"""`sweep compare` and `sweep.compare`."""

import json
import shutil
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from support import ROOT, SEARCH_ONLY, make_context, make_table, merge_studies

import sweep
from sweep.evaluation.comparison import ComparedRun, compare_runs
from sweep.evaluation.row_matching import match_rows, merge_groups
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import load_context

FORMAT_1 = ROOT / "tests" / "formats" / "1"
METRICS = ("auc", "log_loss", "calibration_slope", "observed_over_expected")


@pytest.fixture(scope="module")
def old_run(tmp_path_factory):
    """A finished format 1 run on the bundled table."""
    directory = tmp_path_factory.mktemp("old")
    shutil.unpack_archive(FORMAT_1 / "finished.zip", directory)
    return next(directory.rglob("results.h5")).parent


@pytest.fixture(scope="module")
def new_run(tmp_path_factory):
    """A run on a subset of the rows of `old_run`, with other folds and one weak predictor."""
    changes = {"seed": 2, "data": {"rows": "age >= 45", "predictors": ["age"]}, "folds": {"outer": 3}}
    study = merge_studies(tomllib.loads((FORMAT_1 / "study.toml").read_text()), SEARCH_ONLY, changes)
    directory = tmp_path_factory.mktemp("new") / "run"
    sweep.run(study, directory, workers=1, progress=False)
    return directory


def test_compare_run_with_itself_finds_no_difference(old_run, run_cli):
    summary = json.loads(run_cli("compare", old_run, old_run, "--json").out)
    assert (summary["p"], summary["settings"]) == (1, {})
    for name in METRICS:
        assert (summary[f"{name}_difference"], summary[f"{name}_difference_ci"]) == (0, [0, 0])


def test_compare_evaluates_shared_rows(old_run, new_run):
    summary = sweep.compare(old_run, sweep.Results(new_run))
    old, new = sweep.Results(old_run).predictions, sweep.Results(new_run).predictions
    shared = old[old["source"].isin(new["source"])]
    fold_aucs = [roc_auc_score(fold["outcome"], fold["ann"]) for _, fold in shared.groupby("outer_fold")]
    new_auc = sweep.Results(new_run).summary["models"]["ann"]["auc"]
    assert summary["rows"] == len(new) < len(old)
    assert summary["auc_difference"] == pytest.approx(np.mean(fold_aucs) - new_auc)
    expected = log_loss(shared["outcome"], shared["ann"]) - log_loss(new["outcome"], new["ann"])
    assert summary["log_loss_difference"] == pytest.approx(expected, rel=1e-5)


def test_compare_is_antisymmetric(old_run, new_run):
    forward, backward = sweep.compare(old_run, new_run), sweep.compare(new_run, old_run)
    assert forward["p"] == pytest.approx(backward["p"])
    for name in METRICS:
        lower, upper = forward[f"{name}_difference_ci"]
        assert backward[f"{name}_difference_ci"] == pytest.approx([-upper, -lower])


def test_compare_lists_changed_settings(old_run, new_run):
    settings = sweep.compare(old_run, new_run)["settings"]
    assert settings["folds.outer"] == {"a": 2, "b": 3}
    assert "folds.inner" not in settings


def test_compare_prints_conclusion(old_run, new_run, run_cli):
    output = run_cli("compare", old_run, new_run).out
    for expected in ("data.rows", "log loss", "Run A discriminates better", "rows that they share"):
        assert expected in output


def test_compare_rejects_unfinished_run(old_run, tmp_path, run_cli):
    shutil.unpack_archive(FORMAT_1 / "interrupted-in-search.zip", tmp_path / "unfinished")
    run = next((tmp_path / "unfinished").rglob("checkpoints")).parent
    assert "has not finished" in run_cli("compare", old_run, run, expect=2).err


def test_compare_rejects_unrelated_table(old_run, reference, run_cli):
    assert "different tables" in run_cli("compare", old_run, reference.run, expect=2).err


def test_compare_rejects_other_outcome(old_run):
    run = ComparedRun(sweep.Results(old_run), load_context(RunDirectory(old_run)).cohort)
    reversed_run = run._replace(cohort=replace(run.cohort, outcome=1 - run.cohort.outcome))
    with pytest.raises(sweep.InputError, match="different outcomes"):
        compare_runs(run, reversed_run)


def make_cohort(table, **data):
    return make_context(table, {"data": data or {"exclude": ["patient"]}}).cohort


def test_match_rows_pairs_shuffled_table_by_id():
    table = make_table()
    first, second = (make_cohort(rows, id="patient") for rows in (table, table.sample(200, random_state=0)))
    match = match_rows(first, second, is_same_table=False)
    assert len(match.first) == 200
    np.testing.assert_array_equal(first.values[match.first], second.values[match.second])


def test_match_rows_accepts_edited_column():
    table = make_table()
    match = match_rows(make_cohort(table), make_cohort(table.assign(age=table["age"] * 12)), is_same_table=False)
    assert len(match.first) == len(table)


@pytest.mark.parametrize("data", [{"id": "patient"}, {}])
def test_match_rows_rejects_other_patients_with_same_keys(data):
    with pytest.raises(sweep.InputError, match="different tables"):
        match_rows(make_cohort(make_table(), **data), make_cohort(make_table(seed=1), **data), is_same_table=False)


def test_match_rows_rejects_disjoint_rows():
    first, second = (make_cohort(make_table(), id="patient", rows=rows) for rows in ("age < 60", "age >= 60"))
    with pytest.raises(sweep.InputError, match="share no rows"):
        match_rows(first, second, is_same_table=True)


def test_merge_groups_joins_groups_of_both_runs():
    cohort, indices = make_cohort(make_table()), np.arange(300)
    first, second = replace(cohort, group=indices // 2), replace(cohort, group=indices // 3)
    np.testing.assert_array_equal(merge_groups(first, second, match_rows(first, second, True)), indices // 6)
