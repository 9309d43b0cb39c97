import shutil
import signal

import numpy as np
import pytest
from stored_runs import StoredRun, list_differences, read_tree
from support import assert_bitwise_identical, make_table, merge_studies

from sweep.storage.result_store import read_entries
from sweep.storage.reuse import list_reused_runs

TABLE = make_table(140).assign(months=np.arange(140) % 17 + 1)
NETWORK_TASKS = {"search", "out_of_fold_fit", "eliminate", "refit", "bootstrap"}
REVISIONS = [
    {"seed": 2},
    {"data": {"encoding": "plain"}},
    {"data": {"impute": "regression"}},
    {"data": {"missing_flags": True}},
    {"data": {"columns": {"lab": {"missing_flag": True}}}},
    {"data": {"log": ["lab"]}},
    {"data": {"rare_levels": 40}},
    {"data": {"exclude": ["noise"]}},
    {"data": {"subgroups": ["ward"]}},
    {"data": {"time": "months", "horizon": 9, "negative": 0}},
    {"folds": {"outer": 3}},
    {"folds": {"inner": 3}},
    {"folds": {"repeats": 2}},
    {"grid": {"hidden": [3, 2]}},
    {"grid": {"weight_decay": [3, 0.5]}},
    {"grid": {"weight_decay": {"multiples": [1, 3]}}},
    {"grid": {"weight_decay": {"from": 1, "to": 9, "steps": 9}, "strategy": "race"}},
    {"grid": {"ensemble": [3, 1]}},
    {"grid": {"metric": "log_loss"}},
    {"training": {"iterations": 8}},
    {"training": {"optimizer": "sgd"}},
    {"training": {"activation": "logistic"}},
    {"training": {"loss": "squared_error"}},
    {"variables": {"method": "permutation"}},
    {"variables": {"method": "sensitivity"}},
    {"variables": {"method": "drop_one", "step": 2}},
    {"variables": {"screen": 0.2}},
    {"variables": {"keep": ["ward"]}},
    {"variables": {"members": 1, "iterations": 3}},
    {"calibration": {"recalibrate": False}},
    {"bootstrap": {"samples": 13}},
    {"bootstrap": {"level": 0.8}},
    {"bootstrap": {"confidence_network": True}},
    {"rivals": {"models": ["naive_bayes", "logistic_kept", "best_few"]}},
]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    run = StoredRun(tmp_path_factory.mktemp("source"), TABLE)
    run.execute()
    return run


def assert_reuse_equals_fresh(tmp_path, source_path, table, study):
    """Return the results that the reusing run and the fresh run computed."""
    reusing = StoredRun(tmp_path / "reusing", table, study, reuse=[source_path])
    fresh = StoredRun(tmp_path / "fresh", table, study)
    assert list_differences(fresh.execute(), reusing.execute()) == []
    return reusing.executed, fresh.executed


@pytest.mark.parametrize("revision", REVISIONS, ids=str)
def test_reuse_equals_a_fresh_run_after_one_revision(source, tmp_path, revision):
    assert_reuse_equals_fresh(tmp_path, source.run.path, TABLE, revision)


@pytest.mark.parametrize("seed", range(10))
def test_reuse_equals_a_fresh_run_for_random_study_pairs(tmp_path, seed):
    generator = np.random.default_rng(seed)
    revisions = [REVISIONS[index] for index in generator.choice(len(REVISIONS), 6, replace=False)]
    old = StoredRun(tmp_path / "old", TABLE, *revisions[:4], revisions[4])
    old.execute(max_tasks=generator.choice([10, 40, np.inf]))
    assert_reuse_equals_fresh(tmp_path, old.run.path, TABLE, merge_studies(*revisions[:4], revisions[5]))


@pytest.mark.parametrize(
    "revision", [{"seed": 2}, {"data": {"encoding": "plain"}}, {"training": {"iterations": 8}}], ids=str
)
def test_reuse_takes_no_search_score_after_a_dependency_changes(source, tmp_path, revision):
    reusing, fresh = assert_reuse_equals_fresh(tmp_path, source.run.path, TABLE, revision)
    assert reusing["search"] == fresh["search"]


def test_changed_cell_reuses_only_the_fold_that_tests_its_row(source, tmp_path):
    changed = TABLE.copy()
    changed.loc[0, "age"] += 1
    reusing, fresh = assert_reuse_equals_fresh(tmp_path, source.run.path, changed, {})
    assert 3 * reusing["search"] == 2 * fresh["search"]
    assert reusing["refit"] == fresh["refit"]


@pytest.mark.parametrize(
    ("revision", "expected_scores"),
    [
        ({"grid": {"weight_decay": [0.5, 1, 3]}}, 2 * 6),
        ({"grid": {"hidden": [0, 2, 3]}}, 2 * 6),
        ({"folds": {"repeats": 2}}, 4 * 6),
        ({"variables": {"method": "drop_one"}}, 0),
        ({"grid": {"metric": "log_loss"}}, 0),
    ],
    ids=str,
)
def test_reuse_scores_only_new_candidates_and_splits(source, tmp_path, revision, expected_scores):
    run = StoredRun(tmp_path, TABLE, revision, reuse=[source.run.path])
    run.execute()
    assert run.executed["search"] == expected_scores


@pytest.mark.parametrize(
    "revision",
    [{"data": {"subgroups": ["ward"]}}, {"report": {"threshold": 0.2}}, {"rivals": {"models": ["naive_bayes"]}}],
    ids=str,
)
def test_reuse_trains_no_network_for_a_subgroup_threshold_or_baseline(source, tmp_path, revision):
    run = StoredRun(tmp_path, TABLE, revision, reuse=[source.run.path])
    run.execute()
    assert not NETWORK_TASKS & set(run.executed)


def test_automatic_decay_equals_its_multiples(tmp_path):
    expected = StoredRun(tmp_path / "auto", TABLE, {"grid": {"weight_decay": "auto"}}).execute()
    study = {"grid": {"weight_decay": {"multiples": [0.4, 0.6, 0.9, 1.4]}}}
    run = StoredRun(tmp_path / "multiples", TABLE, study, reuse=[tmp_path / "auto"])
    assert list_differences(expected, run.execute()) == []
    assert not run.executed


def test_corrupt_source_is_untouched_and_gives_the_same_results(source, tmp_path):
    shutil.copytree(source.run.path, damaged := tmp_path / "damaged")
    for path in sorted(damaged.glob("checkpoints/results/*"))[::3]:
        path.write_bytes(path.read_bytes()[:-9])
    before = read_tree(damaged)
    reusing, fresh = assert_reuse_equals_fresh(tmp_path, damaged, TABLE, {})
    assert 0 < reusing.total() < fresh.total()
    assert read_tree(damaged) == before


def test_reusing_run_stands_alone(source, tmp_path):
    shutil.copytree(source.run.path, tmp_path / "old")
    StoredRun(tmp_path / "new", TABLE, reuse=[tmp_path / "old"])
    shutil.rmtree(tmp_path / "old")
    resumed = StoredRun(tmp_path / "new", TABLE)
    resumed.execute()
    assert not resumed.executed


def test_reuse_copies_no_results_of_other_patients(source, tmp_path):
    run = StoredRun(tmp_path, make_table(140, seed=1), reuse=[source.run.path]).run
    assert list(read_entries(run)) == []


def test_reused_runs_are_recorded_transitively(source, tmp_path):
    StoredRun(tmp_path / "second", TABLE, {"seed": 2}, reuse=[source.run.path])
    third = StoredRun(tmp_path / "third", TABLE, {"seed": 3}, reuse=[tmp_path / "second"] * 2)
    changes = [run.list_changes(third.context.study, run.data_sha256) for run in list_reused_runs(third.run)]
    assert changes == [{"seed": (2, 3)}, {"seed": (1, 3)}]


def test_run_killed_during_reuse_gives_the_same_results(harness, reference):
    before = read_tree(reference.run)
    arguments = ("run", harness.study, "-o", harness.run, "--workers", 1, "--reuse", reference.run)
    harness.block_tasks(".commit", after=0)
    process = harness.start_command(*arguments)
    harness.wait_for_blocked_task()
    process.kill()
    harness.wait_for_exit(process, -signal.SIGKILL)
    harness.inject_fault()
    assert "(100%)" in harness.run_command(*arguments)
    assert harness.read_task_log() == []
    assert_bitwise_identical(harness.run, reference.run)
    assert read_tree(reference.run) == before
