"""Ranks that an MPI launcher started. Rank 0 coordinates and computes; the others need no shared file system."""

import os
import re
import signal
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import psutil

from sweep.errors import InputError
from sweep.execution.worker import COORDINATOR_SIGNALS, TaskResult, initialize_worker, run_task
from sweep.workflow.context import Context
from sweep.workflow.tasks import Task


def get_launched_rank_count() -> int | None:
    """Return how many copies of this program the launcher started, or None if only the MPI library knows."""
    environment = os.environ
    if "OMPI_COMM_WORLD_SIZE" in environment:
        return int(environment["OMPI_COMM_WORLD_SIZE"])
    if "PMI_PORT" in environment and "PMI_SIZE" not in environment:  # MPICH's `mpiexec -pmi-port`
        return None
    if "MPI_LOCALNRANKS" not in environment and _is_interactive_step():  # MPICH's mpiexec sets that variable
        return 1
    # Under MPICH's mpiexec in an allocation, Slurm's variable counts nodes, so it comes last.
    return int(environment.get("PMI_SIZE") or environment.get("SLURM_STEP_NUM_TASKS") or 1)


def _is_interactive_step() -> bool:
    """Return whether this process was started from the shell of `srun --pty`, which only task 0 has."""
    if "SLURM_PTY_PORT" not in os.environ or os.environ.get("SLURM_PROCID", "0") != "0":
        return False
    # The tasks of an srun that was typed in that shell inherit its variables, but not its terminal.
    has_mpi_plugin = "PMI_SIZE" in os.environ or "PMIX_RANK" in os.environ
    return not has_mpi_plugin or psutil.Process().terminal() is not None


class MpiPool:
    """Rank 0 computes in a thread. The kernels release the GIL, so it still dispatches tasks."""

    can_retry = False
    overlaps_batches = True

    def __init__(self, remote_executor: Any, rank_count: int) -> None:
        self.worker_count, self.capacity = rank_count, 2 * rank_count - 1
        self._remote_executor, self._local_executor = remote_executor, ThreadPoolExecutor(1)
        self._local_task: Future[TaskResult] | None = None

    def submit(self, task: Task) -> Future[TaskResult]:
        if self._local_task is None or self._local_task.done():
            self._local_task = self._local_executor.submit(run_task, task)
            return self._local_task
        return self._remote_executor.submit(run_task, task)

    def close(self) -> None:
        """Ranks cannot be killed or replaced: they finish their current task and are released."""
        self._remote_executor.shutdown(cancel_futures=True)
        self._local_executor.shutdown()


def run_on_ranks(load_context: Callable[[], Context], coordinate_run: Callable[[Context, MpiPool], None]) -> bool:
    """On rank 0, call both functions and return True. The other ranks serve as its pool, then return False."""
    mpi = _load_mpi()
    from mpi4py.futures import MPICommExecutor
    from mpi4py.run import set_abort_status
    from mpi4py.util import pkl5

    world = pkl5.Intracomm(mpi.COMM_WORLD)  # supports messages over 2 GB
    context = None
    if world.rank:
        for signal_number in COORDINATOR_SIGNALS:  # rank 0 saves its results, then releases the others
            signal.signal(signal_number, signal.SIG_IGN)
    try:
        context = None if world.rank else load_context()
    finally:
        shared_context = world.bcast(context and replace(context))
    if shared_context is None:
        return False
    try:
        initialize_worker(shared_context, mpi.COMM_WORLD.Split_type(mpi.COMM_TYPE_SHARED).rank)
    except Exception:
        set_abort_status(1)  # otherwise the other ranks would block forever
        raise
    with MPICommExecutor(mpi.COMM_WORLD, root=0) as executor:
        if executor is not None and context is not None:
            coordinate_run(context, MpiPool(executor, world.size))
    return world.rank == 0


def get_srun_plugin() -> str:
    """Return the value of `srun --mpi` that matches the MPI library, without initializing it."""
    return "pmix" if _import_mpi().get_vendor()[0] == "Open MPI" else "pmi2"


def _import_mpi() -> Any:
    """Import `mpi4py.MPI` without initializing the library."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about a mismatched launcher, which `_load_mpi` reports
            import mpi4py

            mpi4py.rc(initialize=False, finalize=True)
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"sweep was launched on several ranks, but MPI cannot be loaded ({str(error).splitlines()[0]}). "
            "Install the `mpi` extra (`pip install mpi4py`) and load the site's MPI, or launch one copy."
        ) from None
    return MPI


def _initialize_mpi(mpi: Any) -> None:
    # MPICH 5 pads its UCX address to 4 KiB with arbitrary heap bytes. These can exceed the 1 KiB line limit of Slurm's
    # PMI server, and MPI_Init then hangs. Its OFI address is short, and tasks need little bandwidth.
    is_under_srun = "SLURM_STEP_ID" in os.environ and "MPI_LOCALNRANKS" not in os.environ
    if is_under_srun and re.search(r"MPICH Device:\s+ch4:ucx ofi", mpi.Get_library_version()):
        os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")
    with warnings.catch_warnings(action="ignore"):  # about a mismatched launcher, which `_load_mpi` reports
        mpi.Init_thread()


def _load_mpi() -> Any:
    mpi = _import_mpi()
    if not mpi.Is_initialized():
        _initialize_mpi(mpi)
    world = mpi.COMM_WORLD
    minimum_count = get_launched_rank_count() or int(os.environ.get("MPI_LOCALNRANKS", 1))
    if world.size < minimum_count:
        raise InputError(
            f"The launcher started {minimum_count} copies of sweep, but each is rank {world.rank} of "
            f"{world.size}: it does not match the MPI library, {mpi.get_vendor()[0]}. Use that library's "
            "own mpirun, or `srun --mpi=pmix` for Open MPI and `srun --mpi=pmi2` for MPICH."
        )
    return mpi
