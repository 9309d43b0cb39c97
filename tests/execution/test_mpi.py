import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import assert_bitwise_identical, require_dependency, wait_until

faults = pytest.mark.faults
MPICH = Path(sys.executable).with_name("mpiexec")
OPEN_MPI = ["mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
OPEN_MPI_LIBRARY = {"MPI4PY_LIBMPI": "libmpi.so.40"}


@pytest.fixture(params=["mpich", pytest.param("openmpi", marks=faults)])
def launcher(request, harness):
    if request.param == "mpich":
        require_dependency(MPICH.exists(), "MPICH is not installed: pip install mpich mpi4py")
        return [MPICH, "-n", 3]
    require_dependency(shutil.which(OPEN_MPI[0]), "Open MPI is not installed: apt-get install openmpi-bin")
    harness.environment |= OPEN_MPI_LIBRARY
    return [*OPEN_MPI, "-n", 3]


def test_three_ranks_are_bitwise_identical_to_local_run(harness, reference, launcher):
    output = harness.run_command(launcher=launcher)
    assert output.count("Best candidates") == 1
    assert_bitwise_identical(harness.run, reference.run)
    (attempt,) = harness.get_status()["attempts"]
    assert (attempt["backend"], attempt["workers"], attempt["tasks_run"]) == ("mpi", 3, len(reference.read_task_log()))


@faults
def test_run_resumes_after_failed_ranks(harness, reference, launcher):
    rank_variable = "PMI_RANK" if launcher[0] == MPICH else "OMPI_COMM_WORLD_RANK"
    harness.inject_fault(fail="search", where={rank_variable: "1"}, seconds={"search": 0.5})
    assert "injected fault" in harness.wait_for_exit(harness.start_command(launcher=launcher), bool, timeout=300)
    for kind in ("eliminate", "refit"):
        harness.block_tasks(kind, 0)
        process = harness.start_command(launcher=launcher)
        os.kill(harness.wait_for_blocked_task()["pid"], signal.SIGKILL)
        harness.wait_for_exit(process, bool, timeout=120)
    harness.inject_fault()
    harness.run_command(launcher=launcher)
    assert_bitwise_identical(harness.run, reference.run)


@faults
def test_only_rank_zero_needs_files(harness, reference):
    require_dependency(MPICH.exists() and os.geteuid() == 0, "hiding a directory from some ranks needs MPICH and root")
    directory = harness.study.parent / "first rank only"
    directory.mkdir()
    for name in ("study.toml", "table.csv"):
        shutil.copy(harness.study.with_name(name), directory)
    hide_directory = 'if [ "$PMI_RANK" != 0 ]; then mount -t tmpfs -o ro tmpfs "$0"; fi; exec "$@"'
    launcher = [MPICH, "-n", 3, "unshare", "--mount", "sh", "-ec", hide_directory, directory]
    harness.run_command("run", directory / "study.toml", "-o", directory / "run", launcher=launcher)
    assert_bitwise_identical(directory / "run", reference.run)


def test_invalid_study_stops_all_ranks_with_one_message(harness, launcher):
    harness.study.write_text(harness.study.read_text().replace('"died"', '"dead"'))
    output = harness.run_command(launcher=launcher, expect=2)
    assert output.count("Did you mean 'died'") == 1
    assert "Traceback" not in output


def test_mismatched_launcher_is_rejected(harness):
    require_dependency(MPICH.exists() and shutil.which(OPEN_MPI[0]), "this needs both MPICH and Open MPI")
    harness.environment |= OPEN_MPI_LIBRARY
    assert "does not match the MPI library" in harness.run_command(launcher=[MPICH, "-n", 2], expect=2)
    assert not harness.run.exists()


def test_missing_mpi4py_is_reported(harness):
    script = "import sys; sys.modules['mpi4py'] = None; from sweep.cli import main; main()"
    arguments = [sys.executable, "-c", script, "run", harness.study, "-o", harness.run]
    process = subprocess.run(arguments, env=os.environ | {"PMI_SIZE": "2"}, capture_output=True, text=True)
    assert process.returncode == 2
    assert "`mpi` extra" in process.stderr


@faults
def test_outer_folds_do_not_wait_for_each_other(harness, reference):
    require_dependency(MPICH.exists(), "MPICH is not installed: pip install mpich mpi4py")
    harness.block_tasks("search", 0, where={"PMI_RANK": "1"})
    process = harness.start_command(launcher=[MPICH, "-n", 3])
    harness.wait_for_blocked_task()
    # One outer fold's search is blocked, while another reaches its last stage.
    wait_until(lambda: any(line.startswith("refit") for line in harness.read_task_log()))
    harness.inject_fault()
    harness.wait_for_exit(process)
    assert_bitwise_identical(harness.run, reference.run)
    assert sorted(harness.read_task_log()) == sorted(reference.read_task_log())


@faults
def test_pmi_port_launch_forms_one_run(harness, reference):
    require_dependency(MPICH.exists(), "MPICH is not installed: pip install mpich mpi4py")
    harness.run_command(launcher=[MPICH, "-pmi-port", "-n", 2])
    assert [(attempt["backend"], attempt["workers"]) for attempt in harness.get_status()["attempts"]] == [("mpi", 2)]
    assert_bitwise_identical(harness.run, reference.run)
