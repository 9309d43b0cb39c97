"""Runs a study on Slurm: the submission, and the entry point of its jobs."""

from __future__ import annotations

import logging
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from sweep.api.monitoring import format_status, format_status_line
from sweep.api.outputs import create_coordinator, describe_reuse, finalize_outputs
from sweep.api.progress import describe_cohort, print_messages
from sweep.api.running import ReusePaths, StudySource, open_run, resolve_run_directory
from sweep.api.studies import load_study
from sweep.config.slurm import RunSettings, apply_site_defaults
from sweep.config.study import Study
from sweep.data.builtin import find_table
from sweep.errors import RunError
from sweep.execution.backends import mpi
from sweep.execution.backends.local import LocalPool
from sweep.execution.backends.slurm import jobs, submission
from sweep.execution.backends.slurm.queue import COORDINATOR
from sweep.execution.backends.slurm.script import get_slurm_settings
from sweep.execution.backends.slurm.sizing import RequestSizer, format_memory
from sweep.execution.logs import LOG_FORMAT
from sweep.execution.resources import get_worker_count
from sweep.execution.status import watch_status
from sweep.execution.task_loop import Interrupted, Pool
from sweep.formatting import format_count
from sweep.stages.pipeline import PRELIMINARY_STAGES, Pipeline
from sweep.storage.job_records import JobRecord
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import load_context, read_context
from sweep.workflow.context import Context
from sweep.workflow.replay import Replay
from sweep.workflow.result_index import Entry, ResultIndex
from sweep.workflow.tasks import Task, dispatch_task

if TYPE_CHECKING:
    import pandas as pd

    from sweep.api.planning import Plan
    from sweep.api.results import Results


def submit(
    study: StudySource,
    output: str | Path | None = None,
    *,
    data: pd.DataFrame | None = None,
    wait: bool = False,
    progress: bool = True,
    reuse: ReusePaths = (),
) -> Results | None:
    """Submit a study to Slurm, or resume it there. Nothing is submitted if it is finished or already queued.

    With `wait`, block until the run ends, and return its results or raise RunError. Otherwise return None at once.
    The other parameters are those of `sweep.run`.
    """
    show_messages = print_messages if progress else lambda _: None
    directory, summary = submit_study(study, output, data, reuse, show_messages)
    show_messages([summary])
    return wait_for_results(directory, show_messages) if wait else None


def submit_study(
    study: StudySource,
    output: str | Path | None,
    data: pd.DataFrame | None,
    reuse: ReusePaths,
    show_messages: Callable[[list[str]], None],
) -> tuple[RunDirectory, str]:
    """Submit the jobs of `study`. Returns the run directory, and a sentence on what was done."""
    directory, settings = resolve_run_directory(study, output), _load_site_study(study, data is not None)
    submission.require_slurm(settings.slurm)
    context = open_run(directory, study, settings, data, reuse, "submit")
    show_messages([*describe_cohort(context), *describe_reuse(directory, context)])
    is_new = False
    if not directory.has_current_outputs(settings.report.model_dump()):
        coordinator = create_coordinator(directory, context)
        is_new, notes = submission.submit_run(directory, context, coordinator, _get_study_name(study, directory))
        show_messages(notes)
    outcome = "Submitted" if is_new else "Nothing new to submit: finished or already queued"
    return directory, f"{outcome}. The run is {directory.path}"


def wait_for_results(directory: RunDirectory, show_messages: Callable[[list[str]], None]) -> Results:
    """Block until the run in `directory` ends. Raises RunError, with its status, unless it is complete."""
    from sweep.api.results import Results

    for status in watch_status(directory):
        if status.state == "running":
            show_messages([format_status_line(status)])
    if status.state != "complete":
        raise RunError("\n".join(format_status(status)))
    return Results(directory.path)


def render_scripts(study: Path, output: Path | None) -> str:
    """Return the batch scripts of the coordinator job and of the first array. Nothing is written."""
    directory, settings = resolve_run_directory(study, output), _load_site_study(study, has_frame=False)
    context = read_context(settings, find_table(settings.data.path))
    tasks, cost = _list_first_shared_tasks(context), Pipeline(context).estimate_total_cost()
    return submission.render_first_scripts(directory, context, _get_study_name(study, directory), tasks, cost)


def describe_recommended_request(plan: Plan) -> str:
    """Return a sentence on the Slurm request that suits `plan`, under the study's and the site's settings."""
    settings = apply_site_defaults(plan.context.study.slurm)
    sizer = RequestSizer.from_context(plan.context, settings)
    request = sizer.size_coordinator(sum(plan.core_seconds.values()))
    keys = {
        "nodes": settings.nodes,
        "cpus": settings.cpus,
        "gpus": request.gpu_count,
        "minutes": request.minutes,
        "memory": request.memory_mib and f'"{format_memory(request.memory_mib)}"',
    }
    resources = ", ".join(f"{name} = {value}" for name, value in keys.items() if value)
    stage, seconds = max(plan.core_seconds.items(), key=lambda item: item[1])
    element_count = sizer.count_elements(seconds, task_count=round(seconds))
    if not element_count:
        return f"Recommended Slurm request: one job with {resources}."
    minutes = min(sizer.size_element(seconds, element_count, uses_engine=True).minutes, request.minutes)
    return (
        f"Recommended Slurm request: one job with {resources}, and up to "
        f"{format_count(element_count, 'array element')} of {minutes} minutes for the {stage} stage."
    )


def run_job(directory: RunDirectory, attempt_number: int, job: JobRecord) -> None:
    """Run one of the Slurm jobs of attempt `attempt_number`. Under `slurm.nodes`, every rank makes this call."""
    logging.basicConfig(format=LOG_FORMAT)  # standard error is the job's own log file
    logging.getLogger("sweep").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, _raise_interrupted)
    attempt = jobs.wait_for_attempt(directory, attempt_number, RunSettings().late_seconds)
    if attempt.record.end_state or attempt.is_cancelled():
        return

    def load_job_context() -> Context:
        return load_context(directory, attempt.record.settings)

    def coordinate_run(context: Context, pool: Pool) -> None:
        coordinator = create_coordinator(directory, context)
        jobs.run_coordinator(
            attempt, job, context, pool, coordinator, lambda: finalize_outputs(directory, context, coordinator.result)
        )

    settings = get_slurm_settings(attempt)
    if settings.nodes and mpi.get_launched_rank_count() != 1:
        mpi.run_on_ranks(load_job_context, coordinate_run)
        return
    context = load_job_context()
    pool = LocalPool(context, min(get_worker_count(context), settings.cpus))
    if job.role == COORDINATOR:
        coordinate_run(context, pool)
    else:
        jobs.run_element(attempt, job, context, pool)


def _raise_interrupted(signal_number: int, frame: object) -> None:
    raise Interrupted(signal_number)


def _load_site_study(source: StudySource, has_frame: bool) -> Study:
    study = load_study(source, has_frame=has_frame)
    return study.model_copy(update={"slurm": apply_site_defaults(study.slurm)})


def _get_study_name(source: StudySource, directory: RunDirectory) -> str:
    return directory.path.name if isinstance(source, dict) else Path(source).stem


def _list_first_shared_tasks(context: Context) -> list[Task]:
    """Run the preliminary stages in memory, and return the batch that follows them."""
    replay = Replay(context, Pipeline(context).run(), ResultIndex())
    while (tasks := replay.advance()) and all(task.stage in PRELIMINARY_STAGES for task in tasks):
        replay.index.add(Entry(task.key, task.scope, task.items, dispatch_task(context, task)) for task in tasks)
    return tasks
