"""Recovery from dead nodes, jobs and ranks, on a real Slurm."""

import signal
import sys
from pathlib import Path

import pytest
from slurm_cluster import IN_COORDINATOR, IN_ELEMENT, submit_study
from support import CliHarness, assert_bitwise_identical, wait_until

from sweep.execution.driver import MAX_TRIES_WITHOUT_PROGRESS

pytestmark = pytest.mark.faults
ONE_JOB = {"queue_seconds": None}


def test_large_grid_is_bitwise_identical_on_every_backend(cluster, tmp_path):
    grid = {
        "hidden": {"from": 1, "to": 5},
        "weight_decay": {"from": 0.3, "to": 100, "steps": 200},
        "ensemble": {"from": 1, "to": 20},
    }
    study = {"grid": grid, "run": {"checkpoint_seconds": 5}}
    local, ranks = CliHarness(tmp_path / "local", **study), CliHarness(tmp_path / "ranks", **study)
    assert "20,000 candidates" in local.run_command()
    ranks.run_command(launcher=[Path(sys.executable).with_name("mpiexec"), "-n", 2])
    assert_bitwise_identical(ranks.run, local.run)
    harness = cluster.start().create_harness(overrides=study, queue_seconds=1)
    harness.block_tasks("search", 0)
    submit_study(harness)
    cluster.restart_node(harness.wait_for_blocked_task(job_name="-element-")["host"])
    cluster.assert_completes(harness, local)


@pytest.mark.parametrize("extra", [{}, {"no-requeue": True}], ids=["requeue", "no_requeue"])
def test_submit_survives_repeated_node_failures(cluster, reference, extra):
    harness = cluster.start().create_harness(extra=extra, **ONE_JOB)
    harness.block_tasks("search")
    submit_study(harness)
    # Three failures outlast the two standbys of the submission.
    for next_kind in ("eliminate", "refit", None):
        host = harness.wait_for_blocked_task()["host"]
        wait_until(lambda: len(cluster.list_queue()) >= 3, interval=0.5)
        cluster.control("kill-node", host)
        harness.block_tasks(next_kind, 0) if next_kind else harness.inject_fault()
        cluster.control("revive-node", host)
    cluster.assert_completes(harness, reference)


def test_submit_survives_preemption(cluster, reference):
    harness = cluster.start().create_harness()
    harness.block_tasks("search")
    submit_study(harness)
    harness.wait_for_blocked_task(job_name="-coordinator-")
    cluster.call("sbatch", "--wait", "--partition=urgent", "--nodes=4", "--exclusive", "--wrap=true")
    assert "Restarts=1" in cluster.call("scontrol", "show", "jobs")
    cluster.assert_completes(harness, reference)


def test_submit_survives_controller_outage(cluster, reference):
    harness = cluster.start().create_harness()
    harness.block_tasks("search")
    submit_study(harness)
    harness.wait_for_blocked_task(job_name="-coordinator-")
    cluster.control("kill-controller")
    harness.block_tasks("refit", 0)
    harness.wait_for_blocked_task()  # so the study advanced without a controller
    cluster.start()
    cluster.assert_completes(harness, reference)


def test_time_limit_doubles_after_timeout(cluster, reference):
    harness = cluster.start().create_harness(minutes=1, **ONE_JOB)
    harness.block_tasks("eliminate")
    submit_study(harness)
    wait_until(lambda: "RUNNING 2:00" in cluster.list_queue("%T %l"), 600, interval=1)
    assert ("TIMEOUT", "1") in [(job["JobState"], job["TimeLimit"]) for job in cluster.list_ended_jobs()]
    cluster.assert_completes(harness, reference)


def test_memory_doubles_after_worker_is_killed(cluster, reference):
    harness = cluster.start().create_harness(jobs=1, memory="1G")
    harness.block_tasks("search", 0)
    submit_study(harness)
    cluster.kill_process(harness.wait_for_blocked_task(job_name="-element-"))
    wait_until(
        lambda: any("-element-" in job and job.endswith(" 2G") for job in cluster.list_queue("%j %m")), interval=1
    )
    assert "out of memory" in harness.run_command("status", harness.run)
    cluster.assert_completes(harness, reference)


def test_stalled_element_does_not_delay_run(cluster, reference):
    harness = cluster.start().create_harness(jobs=1)
    harness.block_tasks("search", 0)
    submit_study(harness)
    harness.wait_for_blocked_task(job_name="-element-")
    harness.inject_fault(block="search", after=0, where=IN_ELEMENT)
    cluster.wait_until_empty()
    cluster.assert_completes(harness, reference)


def test_elements_finish_batch_while_coordinator_is_stalled(cluster, reference):
    harness = cluster.start().create_harness()
    harness.block_tasks("search", 0)
    submit_study(harness)
    harness.wait_for_blocked_task(job_name="-coordinator-")
    harness.inject_fault(block="search", after=0, where=IN_COORDINATOR)
    wait_until(lambda: not any("-element-" in job for job in cluster.list_queue()), interval=1)
    status = harness.get_status()
    # The coordinator's one worker has claimed at most the three tasks that its pool holds.
    assert status["tasks_done"] >= status["tasks_known"] - 3 > 10
    cluster.assert_completes(harness, reference)


def test_two_live_copies_of_coordinator_are_harmless(cluster, reference):
    harness = cluster.start().create_harness(**ONE_JOB)
    harness.block_tasks("search")
    submit_study(harness)
    host = harness.wait_for_blocked_task()["host"]
    # If only slurmd hangs, the job keeps running while Slurm starts another copy.
    (daemon,) = [process for process in cluster.list_processes(host) if process.name() == "slurmd"]
    daemon.send_signal(signal.SIGSTOP)
    cluster.call("scontrol", "update", f"NodeName={host}", "State=DOWN", "Reason=test")
    wait_until(lambda: any(marker["host"] != host for marker in harness.list_blocked_tasks()))
    harness.inject_fault()
    wait_until(lambda: any(line.startswith("refit") for line in harness.read_task_log()))
    daemon.send_signal(signal.SIGCONT)
    cluster.assert_completes(harness, reference)


def test_failing_task_stops_run_with_one_error_and_one_mail(cluster):
    harness = cluster.start().create_harness(mail="user@example.org", **ONE_JOB)
    harness.inject_fault(fail="search")
    output = submit_study(harness, "--wait", expect=1)
    assert "time(s): ArithmeticError in search: injected fault" in output
    assert f"{MAX_TRIES_WITHOUT_PROGRESS} tries without progress" in output
    cluster.wait_until_empty()
    assert harness.get_status()["state"] == "failed"
    (mail,) = wait_until(cluster.list_mail)
    assert "Failed" in mail


def test_cancelled_run_resumes_on_any_backend(cluster, reference):
    harness = cluster.start().create_harness()
    harness.block_tasks("search", 5)
    submit_study(harness)
    harness.wait_for_blocked_task()
    harness.run_command("cancel", harness.run)
    assert not cluster.list_queue()
    assert harness.get_status()["state"] == "cancelled"

    harness.block_tasks("refit", 0)
    local = harness.start_command()
    harness.wait_for_blocked_task()
    local.kill()
    harness.inject_fault()
    assert "Best candidates" in submit_study(harness, "--wait")
    status = cluster.assert_completes(harness, reference)
    assert [attempt["backend"] for attempt in status["attempts"]] == ["slurm", "local", "slurm"]


def test_mpi_allocation_survives_dead_rank_lost_node_and_time_limit(cluster, reference):
    harness = cluster.start().create_harness(nodes=2, minutes=10)
    harness.block_tasks("search")
    submit_study(harness)
    first = harness.wait_for_blocked_task(procid="1")
    cluster.kill_process(first)
    harness.block_tasks("eliminate", 0)
    second = harness.wait_for_blocked_task(procid="1")
    assert (second["job_id"], second["restart_count"]) == (first["job_id"], first["restart_count"])

    cluster.restart_node(second["host"])
    harness.block_tasks("refit", 0)
    third = harness.wait_for_blocked_task()
    cluster.call("scontrol", "update", f"JobId={third['job_id']}", "TimeLimit=1")
    wait_until(lambda: any(job["JobState"] == "TIMEOUT" for job in cluster.list_ended_jobs()), interval=1)
    cluster.assert_completes(harness, reference)
    assert not any("-element-" in job["Name"] for job in cluster.list_ended_jobs())
