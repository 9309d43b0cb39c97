"""Starts and resumes a study in this process, or on the ranks of an MPI launcher."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.api.outputs import create_coordinator, describe_reuse, finalize_outputs
from sweep.api.progress import display_progress, print_messages
from sweep.api.studies import load_study
from sweep.config.study import Study
from sweep.errors import InputError
from sweep.execution.backends import mpi
from sweep.execution.backends.local import LocalPool
from sweep.execution.backends.shard import ShardBackend
from sweep.execution.driver import PoolBackend, RunProgress, drive_coordinator, finalize_run, open_attempt
from sweep.execution.resources import get_worker_count
from sweep.execution.task_loop import Pool, TaskRunner
from sweep.storage.reuse import import_runs, open_sources
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import ChangedInputsError, start_or_resume
from sweep.workflow.context import Context

if TYPE_CHECKING:
    import pandas as pd

    from sweep.api.results import Results

MAX_WORKERS = 4096

type StudySource = str | Path | dict[str, Any]
type ReusePaths = str | Path | Iterable[str | Path]


def run(
    study: StudySource,
    output: str | Path | None = None,
    *,
    data: pd.DataFrame | None = None,
    workers: int | None = None,
    progress: bool = True,
    reuse: ReusePaths = (),
) -> Results | None:
    """Run a study, or resume it.

    Args:
        study: A study file, or a dictionary of the same shape.
        output: The run directory; by default `results/<the study's name>`.
        data: A table that replaces `data.path`.
        workers: The number of processes; by default one for each allocated core.
        progress: Whether to show progress on standard error.
        reuse: One or more earlier runs, whose results are taken wherever they apply.

    Returns:
        The results. Under MPI every rank makes this call, and all but rank 0 get None.
    """
    directory = resolve_run_directory(study, output)
    _check_worker_count(workers)

    def load_context() -> Context:
        return open_run(directory, study, load_study(study, has_frame=data is not None), data, reuse)

    def coordinate_run(context: Context, pool: Pool, backend_name: str = "mpi") -> None:
        _run_on_pool(directory, context, pool, backend_name, progress)

    if mpi.get_launched_rank_count() == 1:
        context = load_context()
        coordinate_run(context, LocalPool(context, workers or get_worker_count(context)), "local")
    elif not mpi.run_on_ranks(load_context, coordinate_run):
        return None
    from sweep.api.results import Results

    return Results(directory.path)


def _run_on_pool(directory: RunDirectory, context: Context, pool: Pool, backend_name: str, is_shown: bool) -> None:
    with (
        display_progress(context, pool.worker_count, is_shown) as on_progress,
        open_attempt(directory, backend_name, pool.worker_count) as attempt,
    ):
        coordinator = create_coordinator(directory, context)
        with closing(pool):
            runner = TaskRunner(pool, attempt, context.study.run.checkpoint_seconds)
            drive_coordinator(coordinator, PoolBackend(runner, on_progress), attempt)
        counters = coordinator.committed
        on_progress(RunProgress("report", counters.tasks_done, counters.tasks_known, 1.0, None))
        finalize_run(attempt, coordinator, lambda: finalize_outputs(directory, context, coordinator.result))
    if is_shown:
        print_messages(describe_reuse(directory, context))


def run_shard(study: Path, output: Path | None, workers: int | None, shard: str, reuse: ReusePaths = ()) -> None:
    """Run one `shard`, such as "3/100", of the first unfinished batch. The other parameters are those of `run`."""
    _check_worker_count(workers)
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--share is written I/N, with I from 1 to N, not '{shard}'.")
    directory = resolve_run_directory(study, output)
    context = open_run(directory, study, load_study(study, has_frame=False), None, reuse)
    with (
        closing(LocalPool(context, workers or get_worker_count(context))) as pool,
        display_progress(context, pool.worker_count, True) as on_progress,
        open_attempt(directory, "local", pool.worker_count) as attempt,
    ):
        local = PoolBackend(TaskRunner(pool, attempt, context.study.run.checkpoint_seconds), on_progress)
        backend = ShardBackend(local, int(match[1]) - 1, int(match[2]))
        drive_coordinator(create_coordinator(directory, context), backend, attempt)


def open_run(
    directory: RunDirectory,
    source: StudySource,
    study: Study,
    data: pd.DataFrame | None,
    reuse: ReusePaths,
    command_name: str = "run",
) -> Context:
    """Start or resume the run of `study`, which was loaded from `source`, and import the results of `reuse`.

    `command_name` is the command that the error for a changed study suggests.
    """
    reused_paths = [reused.path for reused in open_sources(reuse)]  # validated before anything is written
    try:
        context = start_or_resume(directory, study, data)
    except ChangedInputsError as error:
        if isinstance(source, dict):
            raise
        raise ChangedInputsError(error.run, error.change, str(source), command_name) from None
    import_runs(directory, context, reused_paths)
    return context


def resolve_run_directory(study: StudySource, output: str | Path | None) -> RunDirectory:
    """Return `output`, or by default `results/<the study's name>`."""
    name = "study" if isinstance(study, dict) else Path(study).stem
    return RunDirectory(Path(output or Path("results", name)).expanduser().absolute())


def _check_worker_count(workers: int | None) -> None:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 1 to {MAX_WORKERS}, not {workers}.")
