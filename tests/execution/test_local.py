import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest
import torch
from support import (
    CliHarness,
    assert_bitwise_identical,
    has_exited,
    require_dependency,
    wait_until,
)

import sweep

faults = pytest.mark.faults


def kill_while_blocked(harness, kind, after=2):
    harness.block_tasks(kind, after)
    process = harness.start_command()
    harness.wait_for_blocked_task()
    workers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    harness.wait_for_exit(process, -signal.SIGKILL)
    wait_until(lambda: all(map(has_exited, workers)))
    harness.inject_fault()


def test_eight_workers_are_bitwise_identical_to_one(harness, reference):
    harness.environment |= {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4"}
    harness.inject_fault(count_threads=True, no_locks=True)
    harness.run_command("run", harness.study, "-o", harness.run, "--workers", 8)
    assert_bitwise_identical(harness.run, reference.run)
    assert sorted(harness.read_task_log()) == sorted(set(reference.read_task_log()))
    assert [path.name for path in harness.control.glob("threads-*")] == ["threads-1"]


def test_killed_worker_is_replaced(harness, reference):
    harness.block_tasks("search")
    process = harness.start_command()
    os.kill(harness.wait_for_blocked_task()["pid"], signal.SIGKILL)
    harness.inject_fault()
    harness.wait_for_exit(process)
    assert_bitwise_identical(harness.run, reference.run)


def test_worker_killed_while_sending_is_replaced(harness, reference):
    harness.inject_fault(die_sending="search")
    harness.wait_for_exit(harness.start_command())
    assert (harness.control / "died").exists()
    assert_bitwise_identical(harness.run, reference.run)


def test_worker_killed_during_checkpoint_is_replaced(harness, reference):
    # The coordinator blocks while it writes its first checkpoint, so its next action is to dispatch a task.
    harness.block_tasks(".part", 0)
    process = harness.start_command()
    assert harness.wait_for_blocked_task()["pid"] == process.pid
    worker = psutil.Process(process.pid).children()[-1]
    worker.kill()
    wait_until(lambda: has_exited(worker))
    time.sleep(1)  # so that the dispatch threads usually see the end of file first
    harness.inject_fault()
    harness.wait_for_exit(process)
    assert_bitwise_identical(harness.run, reference.run)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="It needs a GPU")
def test_gpu_run_resumes_bitwise_identical(tmp_path, reference):
    uninterrupted, interrupted = (
        CliHarness(tmp_path / name, training={"engine": "torch", "device": "cuda"}) for name in "ab"
    )
    kill_while_blocked(interrupted, "eliminate")
    for harness in (uninterrupted, interrupted):
        harness.run_command("run", harness.study, "-o", harness.run)
    assert_bitwise_identical(interrupted.run, uninterrupted.run)
    on_gpu, on_cpu = (sweep.Results(source.run).predictions["ann"] for source in (uninterrupted, reference))
    assert abs(on_gpu - on_cpu).mean() < 0.01


def test_resume_repeats_no_checkpointed_task(harness, reference):
    kill_points = [
        ("search", 4),
        ("out_of_fold_fit", 2),
        ("eliminate", 12),
        ("refit", 0),
        ("results.h5", 0),
        ("report.html", 0),
    ]
    saved_count = 0
    for kind, after in kill_points:
        kill_while_blocked(harness, kind, after)
        status = harness.get_status()
        assert status["state"] == "interrupted"
        assert status["tasks_done"] >= saved_count
        saved_count = status["tasks_done"]
    count_before = len(harness.read_task_log())
    harness.run_command()
    assert_bitwise_identical(harness.run, reference.run)
    status = harness.get_status()
    assert len(harness.read_task_log()) == count_before
    assert sum(attempt["tasks_run"] for attempt in status["attempts"]) == len(reference.read_task_log())
    assert count_before <= len(reference.read_task_log()) + 4 * 5  # at most those in flight at each kill
    assert (status["state"], len(status["attempts"])) == ("complete", len(kill_points) + 1)
    assert not list(harness.run.rglob(".tmp-*"))


@faults
def test_optional_stages_resume_bitwise_identical(tmp_path):
    study = {
        "grid": {"weight_decay": {"from": 0.1, "to": 30, "steps": 12}, "strategy": "race"},
        "training": {"optimizer": "sgd", "early_stopping": 0.2},
        "variables": {"screen": 0.5, "method": "sensitivity"},
        "reliability": {"transductive": True, "steps": [["age"], ["lab"]]},
        "bootstrap": {"confidence_network": True},
    }
    uninterrupted, interrupted = (CliHarness(tmp_path / name, **study) for name in ("uninterrupted", "interrupted"))
    uninterrupted.run_command()
    kill_points = {
        "screen": 1,
        "test_baseline": 0,
        "search": 4,
        "sensitivity_importance": 2,
        "transduction": 1,
        "confidence_network": 0,
    }
    for kind, after in kill_points.items():
        kill_while_blocked(interrupted, kind, after)
    interrupted.run_command()
    assert_bitwise_identical(interrupted.run, uninterrupted.run)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=faults)])
def test_interrupt_saves_buffered_results(harness, reference, signal_number):
    harness.update_study(run={"checkpoint_seconds": 999})
    harness.block_tasks("search", 5)
    process = harness.start_command()
    wait_until(lambda: len(harness.list_blocked_tasks()) == 2)
    assert harness.get_status()["state"] == "running"
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal_number)
    assert "Traceback" not in harness.wait_for_exit(process, 128 + signal_number, timeout=120)
    wait_until(lambda: all(map(has_exited, children)))
    assert harness.get_status()["tasks_done"] == len(harness.read_task_log()) >= 5
    harness.inject_fault()
    harness.run_command()
    assert sorted(harness.read_task_log()) == sorted(reference.read_task_log())
    assert_bitwise_identical(harness.run, reference.run)


def test_truncated_checkpoint_reruns_only_its_task(harness, reference):
    kill_while_blocked(harness, "search", 6)
    saved_count, run_count = harness.get_status()["tasks_done"], len(harness.read_task_log())
    part = next(harness.run.glob("checkpoints/pending/*/*.part"))
    part.write_bytes(part.read_bytes()[:-9])
    (part.parent / ".tmp-stale").write_bytes(b"half a file")
    harness.run_command()
    assert len(harness.read_task_log()) - run_count == len(reference.read_task_log()) - saved_count + 1
    assert_bitwise_identical(harness.run, reference.run)


@faults
def test_corrupt_files_of_finished_run_are_rebuilt(harness, reference):
    shutil.copytree(reference.run, harness.run)
    commits = sorted(harness.run.glob("checkpoints/results/*.commit"))
    for path in (
        commits[0],
        harness.run / "results.h5",
        harness.run / "checkpoints/inputs",
        *harness.run.glob("attempts/*"),
    ):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    commits[3].write_bytes(b"")
    harness.run_command()
    assert_bitwise_identical(harness.run, reference.run)
    assert len(harness.read_task_log()) < len(reference.read_task_log()) / 2


@faults
def test_kill_during_finalization_keeps_old_results(harness, reference):
    shutil.copytree(reference.run, harness.run)
    (harness.run / "summary.json").unlink()
    kill_while_blocked(harness, "summary.json", 0)
    assert sweep.Results(harness.run).chosen.equals(sweep.Results(reference.run).chosen)
    harness.run_command()
    assert (harness.run / "summary.json").read_text() == (reference.run / "summary.json").read_text()


@faults
def test_concurrent_attempts_both_complete(harness, reference):
    for process in [harness.start_command(), harness.start_command()]:
        harness.wait_for_exit(process)
    assert_bitwise_identical(harness.run, reference.run)
    assert harness.get_status()["state"] == "complete"


@faults
def test_run_resumes_after_full_disk(harness, reference):
    harness.run.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", harness.run], capture_output=True)
    require_dependency(mounted.returncode == 0, "a small disk can only be mounted by root")
    try:
        for size in ("200k", "700k", "50m"):
            output = harness.run_command(expect=1)
            assert "No space left" in output
            assert "Traceback" not in output
            subprocess.run(["mount", "-o", f"remount,size={size}", harness.run], check=True)
        harness.run_command()
        assert_bitwise_identical(harness.run, reference.run)
    finally:
        subprocess.run(["umount", "--lazy", harness.run], check=True)


def test_failing_task_stops_run_with_grouped_error(harness):
    harness.inject_fault(fail="search")
    output = harness.run_command(expect=1)
    assert output.count("injected fault") == 1
    assert "Traceback" not in output
    status = harness.get_status()
    (error,) = status["errors"]
    assert status["state"] == "failed"
    assert "ArithmeticError" in (harness.run / error["log"]).read_text()


@faults
def test_cancel_stops_local_run(harness, reference):
    harness.block_tasks("eliminate")
    process = harness.start_command()
    harness.wait_for_blocked_task()
    harness.run_command("cancel", harness.run)
    harness.wait_for_exit(process, 1, timeout=120)
    assert harness.get_status()["state"] == "cancelled"
    harness.inject_fault()
    harness.run_command()
    assert_bitwise_identical(harness.run, reference.run)


def test_renamed_run_directory_is_not_recreated(harness, reference):
    harness.block_tasks("eliminate")
    process = harness.start_command()
    harness.wait_for_blocked_task()
    renamed = harness.run.rename(harness.run.with_name("renamed"))
    harness.inject_fault()
    output = harness.wait_for_exit(process, 1)
    assert "was moved or deleted" in output
    assert "Traceback" not in output
    assert not harness.run.exists()
    harness.run_command("run", harness.study, "-o", renamed, "--workers", 1)
    assert_bitwise_identical(renamed, reference.run)
