"""Invalid input gives exit status 2 and a message with the cause and the fix, and changes no file."""

import shutil

import pytest
from support import assert_bitwise_identical, make_table, write_study

from sweep.storage.checkpoints import read_checkpoint, write_checkpoint

INVALID_STUDIES = [
    ({"data": {"path": "absent.csv"}}, "absent.csv"),
    ({"data": {"outcome": "dead"}}, "Did you mean 'died'"),
    ({"data": {"exclude": ["agee"]}}, "Did you mean 'age'"),
    ({"data": {"rows": "died == 0"}}, "one class"),
    ({"data": {"rows": "__import__('os').getcwd() == 1"}}, "data.rows"),
    ({"data": {"log": ["ward"]}}, "data.log names 'ward'"),
    ({"data": {"outcome": "ward"}}, "positive"),
    ({"grid": {"hiden": [3]}}, "Did you mean 'hidden'"),
    ({"grids": {}}, "Did you mean 'grid'"),
    ({"grid": {"hidden": [[2, 2, 2]]}}, "grid.hidden"),
    ({"grid": {"hidden": []}}, "grid.hidden"),
    ({"grid": {"weight_decay": [-1]}}, "grid.weight_decay"),
    ({"grid": {"weight_decay": [float("nan")]}}, "grid.weight_decay"),
    ({"grid": {"ensemble": [2, 2]}}, "twice"),
    ({"grid": {"step_size": [0.5]}}, '"sgd"'),
    ({"grid": {"hidden": {"from": 1, "to": 999}, "weight_decay": {"from": 1, "to": 9, "steps": 999}}}, "limit"),
    ({"folds": {"outer": 1}, "seed": -1}, "seed"),
    ({"folds": {"outer": 2, "inner": 100}}, "fewer folds"),
    ({"training": {"iterations": "200"}}, "training.iterations"),
    ({"variables": {"keep": ["height"]}}, "variables.keep"),
    ({"slurm": {"partition": "a\nrm x"}}, "slurm.partition"),
]


@pytest.mark.parametrize(("changes", "expected_text"), INVALID_STUDIES)
@pytest.mark.parametrize("command", ["run", "plan"])
def test_invalid_study_is_rejected_before_training(run_cli, tmp_path, command, changes, expected_text):
    assert expected_text in run_cli(command, write_study(tmp_path, **changes), expect=2).err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("content", [None, b"", b"[data", b"\xff\xfe\x00", b"data = 3", b"age,died\n1,0\n"])
def test_run_rejects_unreadable_study_file(run_cli, tmp_path, content):
    if content is not None:
        (tmp_path / "study.toml").write_bytes(content)
    assert "study.toml" in run_cli("run", "study.toml", expect=2).err


@pytest.mark.parametrize("command", ["status", "cancel", "report"])
def test_command_rejects_directory_without_run(run_cli, tmp_path, command):
    assert "is not a run" in run_cli(command, tmp_path, expect=2).err


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_resume_rejects_changed_inputs(run_cli, reference, tmp_path):
    run, table = shutil.copytree(reference.run, tmp_path / "run"), make_table()
    before = read_files(run)
    table.loc[41, "age"] += 1
    assert "column 'age', first in data row 42" in run_cli("run", write_study(tmp_path, table), "-o", run, expect=2).err
    message = run_cli("run", write_study(tmp_path, grid={"weight_decay": [1, 4]}), "-o", run, expect=2).err
    assert "grid.weight_decay was [1.0, 3.0] and is now [1.0, 4.0]" in message
    assert read_files(run) == before


def test_resume_accepts_changed_execution_settings(run_cli, reference, tmp_path):
    run = shutil.copytree(reference.run, tmp_path / "run")
    run_cli("run", write_study(tmp_path, run={"checkpoint_seconds": 5}, slurm={"jobs": 7}), "-o", run)
    assert_bitwise_identical(run, reference.run)


def test_commands_reject_newer_run_format(run_cli, reference, tmp_path):
    run = shutil.copytree(reference.run, tmp_path / "run")
    header, payload = read_checkpoint(run / "checkpoints" / "inputs")
    (run / "checkpoints" / "inputs").unlink()
    write_checkpoint(run / "checkpoints" / "inputs", header | {"format_version": 99}, payload)
    before = read_files(run)
    for arguments in (["status", run], ["run", reference.study, "-o", run]):
        assert "Upgrade sweep" in run_cli(*arguments, expect=2).err
    assert read_files(run) == before


def test_commands_do_not_overwrite_user_files(run_cli, reference, tmp_path):
    study = write_study(tmp_path)
    (tmp_path / "summary.json").write_text("mine")
    before = read_files(tmp_path)
    run_cli("run", study, "-o", tmp_path, expect=2)
    run_cli("run", study, "-o", "table.csv", expect=2)
    run_cli("init", "table.csv", "--outcome", "died", "-o", study, expect=2)
    run_cli("predict", reference.run, "table.csv", "-o", "table.csv", expect=2)
    run_cli("validate", reference.run, "table.csv", "-o", reference.run, expect=2)
    assert read_files(tmp_path) == before


def test_submit_requires_slurm(run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Slurm was not found" in run_cli("submit", write_study(tmp_path), expect=2).err
    assert not (tmp_path / "results").exists()
