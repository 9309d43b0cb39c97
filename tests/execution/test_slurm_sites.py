"""Limits, wrappers and environment variables that sites configure, on a real Slurm."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
from slurm_cluster import open_cluster, submit_study
from support import require_dependency, wait_until

import sweep
from sweep.execution.backends.slurm.supervisor import MAX_STANDBY_SUBMISSIONS, STANDBY_COUNT

pytestmark = pytest.mark.faults
OUTAGE = "echo 'sbatch: error: Batch job submission failed: Unable to contact slurm controller' >&2; exit 1"


@pytest.fixture
def accounting_cluster(cluster):
    require_dependency(shutil.which("mariadb-install-db"), "limits need slurmdbd and mariadb-server")
    return cluster.start(LOCAL_SLURM_ACCOUNTING="1")


def set_qos_limit(cluster, setting, expected_text):
    cluster.call("sacctmgr", "--immediate", "modify", "qos", "normal", "set", setting)
    wait_until(lambda: expected_text in cluster.call("scontrol", "show", "assoc_mgr", "flags=qos"), interval=0.5)


def test_submit_fits_limits_on_queued_jobs(accounting_cluster, reference):
    cluster = accounting_cluster
    cluster.call("scontrol", "update", "PartitionName=main", "State=DOWN")
    wide = cluster.create_harness("wide", {"grid": {"hidden": {"from": 1, "to": 15}}}, jobs=100)
    cluster.call("sbatch", "--output=/dev/null", "--wrap=true")  # the user's other work
    for limit in (100, 50):
        set_qos_limit(cluster, f"MaxSubmitJobsPerUser={limit}", f"MaxSubmitJobsPU={limit}(")
        assert "of 100 array elements" in submit_study(wide)
        assert 0.7 * limit < len(cluster.list_queue()) <= limit
        wide.run_command("cancel", wide.run)
        assert len(cluster.list_queue()) == 1

    harness = cluster.create_harness(minutes=120)
    set_qos_limit(cluster, "MaxSubmitJobsPerUser=1", "MaxSubmitJobsPU=1(")
    output = submit_study(harness, expect=1)
    assert "limit on queued jobs" in output
    assert "cpus" not in output

    set_qos_limit(cluster, "MaxSubmitJobsPerUser=6", "MaxSubmitJobsPU=6(")
    set_qos_limit(cluster, "MaxWall=40", "MaxWallPJ=40")
    cluster.call("scontrol", "update", "PartitionName=main", "State=UP")
    assert "Jobs request 30 minute(s)" in submit_study(harness)
    cluster.assert_completes(harness, reference)


def test_jobs_on_another_cluster_are_tracked(accounting_cluster, reference, tmp_path):
    with open_cluster(tmp_path) as other:
        other.start(LOCAL_SLURM_JOIN=str(accounting_cluster.state))
        harness = accounting_cluster.create_harness(extra={"clusters": "other"})
        harness.block_tasks("search")
        submit_study(harness)
        harness.wait_for_blocked_task()
        assert harness.get_status()["jobs"]
        assert "already queued" in submit_study(harness)
        assert not accounting_cluster.list_queue()
        harness.run_command("cancel", harness.run)
        assert not other.list_queue()
        submit_study(harness)
        other.assert_completes(harness, reference)


def test_node_where_jobs_exit_at_once_is_excluded(cluster, reference):
    setup = ["[ $(hostname) != n1 ] || { echo 'no such mount'; exit 1; }"]
    harness = cluster.start().create_harness(setup=setup)
    harness.block_tasks("eliminate")
    submit_study(harness)
    harness.wait_for_blocked_task()
    output = harness.run_command("status", harness.run)
    assert "A job failed on node n1" in output
    assert "no such mount" in output
    cluster.assert_completes(harness, reference)


def test_node_without_run_directory_is_excluded(cluster, reference):
    harness = cluster.start().create_harness(queue_seconds=None)
    harness.run.mkdir()
    node_pid = cluster.list_processes("n1")[0].pid
    cluster.call("nsenter", f"--target={node_pid}", "--mount", "mount", "-t", "tmpfs", "-o", "ro", "none", harness.run)
    submit_study(harness)
    cluster.assert_completes(harness, reference)
    assert [job["NodeList"] for job in cluster.list_ended_jobs() if job["JobState"] == "FAILED"] == ["n1"]


def test_setup_that_fails_on_every_node_stops_run(cluster):
    harness = cluster.start().create_harness(
        setup=["echo 'module not found'; exit 1"], mail="user@example.org", queue_seconds=None
    )
    submit_study(harness)
    cluster.wait_until_empty()
    status = harness.get_status()
    assert status["state"] == "failed"
    assert "module not found" in status["errors"][0]["log_tail"]
    assert len(wait_until(cluster.list_mail)) == 1


def test_run_finishes_where_jobs_cannot_submit_jobs(cluster, reference):
    harness = cluster.start().create_harness(queue_seconds=None, setup=["[ $(hostname) != n1 ] || exit 1"])
    cluster.mock_command("sbatch", '[[ $(hostname) == n? ]] && { echo "sbatch: not allowed here" >&2; exit 1; }')
    harness.block_tasks("eliminate")
    submit_study(harness)
    job_id = harness.wait_for_blocked_task(job_name="-coordinator-")["job_id"]
    # Without a standby, the job can only requeue itself at its time limit.
    cluster.call("scancel", "--state=PENDING", "--me")
    cluster.call("scancel", "--batch", "--signal=USR2", job_id)
    wait_until(lambda: list(harness.run.glob("jobs/*/*.timeout")))
    cluster.call("scontrol", "update", f"JobId={job_id}", "TimeLimit=1")
    wait_until(lambda: "Restarts=1" in cluster.call("scontrol", "show", "job", job_id), interval=1)
    cluster.call("scontrol", "update", f"JobId={job_id}", "TimeLimit=30")
    cluster.assert_completes(harness, reference)


def test_run_finishes_during_sbatch_outage(cluster, reference, tmp_path):
    harness, calls = cluster.start().create_harness(), tmp_path / "calls"
    # Two calls fail on the login node, and every call in a job.
    cluster.mock_command(
        "sbatch", f"echo >>{calls}; [[ $(hostname) == n? || $(wc -l <{calls}) -le 2 ]] && {{ {OUTAGE}; }}"
    )
    harness.block_tasks("search")
    submit_study(harness)
    harness.wait_for_blocked_task(job_name="-coordinator-")
    cluster.assert_completes(harness, reference)


def test_empty_squeue_output_causes_bounded_resubmission(cluster, reference):
    harness = cluster.start().create_harness()
    cluster.mock_command("squeue", "[[ $(hostname) == n? ]] && exit 0")
    submit_study(harness)
    cluster.assert_completes(harness, reference)
    coordinator_count = sum("-coordinator-" in job["Name"] for job in cluster.list_ended_jobs())
    assert coordinator_count <= 1 + STANDBY_COUNT + MAX_STANDBY_SUBMISSIONS


def test_submit_ignores_site_variables_and_banners(cluster, reference):
    name = """it's a "$(touch executed)" `touch executed` 100%j directory"""
    harness = cluster.start("MaxArraySize=2").create_harness(name, jobs=50, partition="main", mail="user@example.org")
    # With SBATCH_EXPORT=NONE, jobs get the fault injection only through `setup`.
    names = ("PYTHONPATH", "SWEEP_TEST_CONTROL", "PATH")
    setup = [f"export {name}={shlex.quote(harness.environment[name])}" for name in names]
    harness.update_study(slurm={"setup": setup})
    harness.environment |= {
        "SBATCH_EXPORT": "NONE",
        "SBATCH_PARTITION": "urgent",
        "SQUEUE_STATES": "all",
        "SQUEUE_PARTITION": "urgent",
        "SCANCEL_PARTITION": "urgent",
    }
    for program in ("sbatch", "squeue"):
        cluster.mock_command(program, "echo 'Maintenance: job 16 drains the cluster on Friday'")
    harness.block_tasks("search")
    assert "Submitted" in submit_study(harness)
    assert "already queued" in submit_study(harness)
    assert harness.wait_for_blocked_task(job_name="-element-")["array_task_id"] in ("0", "1")
    assert "coordinator" in {job["role"] for job in harness.get_status()["jobs"]}
    harness.run_command("cancel", harness.run)
    assert not cluster.list_queue()

    submit_study(harness)
    status = cluster.assert_completes(harness, reference)
    jobs = cluster.list_ended_jobs()
    assert {job["Partition"] for job in jobs} == {"main"}
    assert all(job["Name"].startswith("sweep-study-") for job in jobs)
    assert 0 < status["core_hours"] < status["core_hours_allocated"]
    (mail,) = wait_until(cluster.list_mail)
    assert "COMPLETED" in mail
    assert not [*cluster.directory.rglob("executed"), *Path().glob("executed")]


def test_short_study_runs_as_one_job_within_partition_limits(cluster, reference, monkeypatch, tmp_path, capsys):
    cluster.start("PartitionName=short Nodes=ALL MaxTime=8")
    harness = cluster.create_harness(partition="short", minutes=None, queue_seconds=None)
    cluster.mock_command("squeue", f'[[ $(hostname) == n? ]] || echo "$*" >>{tmp_path}/queries')
    monkeypatch.setattr(os, "environ", harness.environment)
    results = sweep.submit(harness.study, harness.run, wait=True)
    assert results.predictions.equals(sweep.Results(reference.run).predictions)
    assert "exceeds the time limit" in capsys.readouterr().err
    assert all("--me" in query for query in (tmp_path / "queries").read_text().splitlines())
    cluster.assert_completes(harness, reference)
    (job,) = [job for job in cluster.list_ended_jobs() if job["JobState"] != "CANCELLED"]
    assert job["TimeLimit"] == "5"
    assert sorted(harness.read_task_log()) == sorted(reference.read_task_log())


@pytest.mark.parametrize(
    ("slurm", "expected"), [({"partition": "nowhere"}, "Invalid partition"), ({"cpus": 64}, "cpus = 64")]
)
def test_impossible_request_is_rejected_at_submission(cluster, slurm, expected):
    output = submit_study(cluster.start().create_harness(**slurm), expect=1)
    assert output.count(expected) == 1
    assert "[slurm]" in output
    assert not cluster.list_queue()


def test_status_reports_jobs_that_can_never_start(cluster):
    harness = cluster.start().create_harness(queue_seconds=None)
    cluster.call("scontrol", "update", "PartitionName=main", "State=DOWN")
    submit_study(harness)
    cluster.call("scontrol", "update", "PartitionName=main", "State=UP", "MaxTime=5")
    wait_until(lambda: any("PartitionTimeLimit" in job for job in cluster.list_queue()), interval=0.5)
    status = harness.get_status()
    assert status["state"] == "failed"
    assert "will never start" in status["note"]
