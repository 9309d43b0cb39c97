"""The batch scripts in slurm/, and `sweep run` under srun, on a real Slurm."""

import os
import pty
import subprocess
import sys

import pytest
from support import ROOT, SWEEP, assert_bitwise_identical, wait_until

pytestmark = pytest.mark.faults


def submit_script(cluster, harness, name, *options):
    script = ROOT / "slurm" / f"{name}.sbatch"
    arguments = ["--parsable", *options, script, harness.study, harness.run]
    return cluster.call("sbatch", *arguments, environment=harness.environment)


def test_one_node_script_runs_study(cluster, reference):
    harness = cluster.start().create_harness()
    submit_script(cluster, harness, "one-node", "--cpus-per-task=2")
    cluster.assert_completes(harness, reference)


def test_gpu_script_runs_torch_engine(cluster):
    overrides = {"training": {"engine": "torch", "iterations": 20}, "variables": {"method": "none"}}
    harness = cluster.start().create_harness(overrides=overrides)
    submit_script(cluster, harness, "gpu", "--wait", "--gres=none", "--cpus-per-task=1")
    assert harness.get_status()["state"] == "complete"


def test_zero_based_array_runs_search_after_screening(cluster):
    harness = cluster.start().create_harness(overrides={"variables": {"screen": 0.5}})
    submit_script(cluster, harness, "array", "--wait", "--array=0-2", "--cpus-per-task=1")
    searches = [line for line in harness.read_task_log() if line.startswith("search")]
    assert len(searches) == len(set(searches)) == 18
    submit_script(cluster, harness, "follow-up", "--wait", "--cpus-per-task=2")
    assert sum(line.startswith("search") for line in harness.read_task_log()) == 18
    assert harness.get_status()["state"] == "complete"


def test_mpi_script_resumes_after_dead_rank(cluster, reference):
    harness = cluster.start().create_harness()
    harness.environment |= {"SLURM_MPI_TYPE": "pmix", "MPI4PY_LIBMPI": "libmpi.so.40"}
    harness.block_tasks("search")
    submit_script(cluster, harness, "mpi", "--nodes=3", "--ntasks=3")
    cluster.kill_process(harness.wait_for_blocked_task(procid="1"))
    status = cluster.assert_completes(harness, reference)
    assert [attempt["backend"] for attempt in status["attempts"]] == ["mpi", "mpi"]


def test_mpich_starts_under_srun_with_random_heap(cluster):
    harness = cluster.start().create_harness()
    program = (
        "import os; from sweep.execution.backends.mpi import run_on_ranks; "
        "blocks = [os.urandom(5000) for _ in range(8000)]; del blocks[::2]; "
        "print(run_on_ranks(lambda: None, print))"
    )
    command = ["srun", "--mpi=pmi2", "--nodes=2", "--ntasks=2", sys.executable, "-c", program]
    output = subprocess.check_output(command, env=harness.environment, text=True, timeout=120)
    assert output.split() == ["False", "False"]


def test_status_sees_ended_job_before_heartbeat_times_out(cluster):
    harness = cluster.start().create_harness()
    harness.block_tasks("search")
    srun = f"srun --mpi=pmi2 --kill-on-bad-exit sweep run {harness.study} -o {harness.run}"
    cluster.call("sbatch", "--nodes=2", "--ntasks=2", f"--wrap={srun}", environment=harness.environment)
    marker = harness.wait_for_blocked_task(procid="0")
    assert harness.get_status()["state"] == "running"
    cluster.kill_process(marker)
    cluster.wait_until_empty()
    assert harness.get_status()["state"] == "interrupted"
    assert "Nothing of this run was running" in harness.run_command("cancel", harness.run)


def test_run_works_in_interactive_step(cluster, reference):
    harness = cluster.start().create_harness()
    controller, terminal = pty.openpty()
    script = '[ -t 0 ] || exit 0; "$@" >output.txt 2>&1'  # as in a shell, only the terminal's task runs the command
    command = [
        "srun",
        "--ntasks=2",
        "--pty",
        "bash",
        "-c",
        script,
        "-",
        *SWEEP,
        "run",
        harness.study,
        "-o",
        harness.run,
    ]
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    with subprocess.Popen(command, env=harness.environment, cwd=cluster.directory, **streams) as process:
        wait_until(lambda: process.poll() is not None, 800)
    os.close(controller), os.close(terminal)
    assert process.returncode == 0, (cluster.directory / "output.txt").read_text()
    assert_bitwise_identical(harness.run, reference.run)


def test_srun_without_mpi_plugin_is_rejected(cluster):
    harness = cluster.start().create_harness()
    assert "srun --mpi=pmi2" in harness.run_command(launcher=["srun", "--ntasks=2"], expect=2)
