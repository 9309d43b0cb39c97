"""The login node's part: submit the first jobs and exit."""

import importlib.util
import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sweep.config.slurm import SlurmSettings
from sweep.config.study import MUTABLE_TABLES
from sweep.errors import InputError, RunError
from sweep.execution.backends.slurm.commands import OUTAGE_TIMEOUT, SlurmError
from sweep.execution.backends.slurm.jobs import create_work_queue, estimate_missing_seconds
from sweep.execution.backends.slurm.queue import COORDINATOR, ELEMENT, ROLES, SlurmQueue
from sweep.execution.backends.slurm.sbatch import ACCOUNTING_LIMIT, JOB_COUNT_LIMIT, Submitter
from sweep.execution.backends.slurm.script import render_script
from sweep.execution.backends.slurm.sizing import Request, RequestSizer, format_memory
from sweep.execution.backends.slurm.supervisor import STANDBY_COUNT
from sweep.execution.coordinator import Coordinator, PendingBatch
from sweep.execution.driver import BatchOutcome, BatchProgress, drive_coordinator
from sweep.execution.logs import log_to_file
from sweep.execution.status import query_liveness
from sweep.execution.worker import uses_engine
from sweep.storage.attempts import Attempt, AttemptRecord, list_attempts
from sweep.storage.run_directory import RunDirectory
from sweep.workflow.context import Context
from sweep.workflow.tasks import Task

logger = logging.getLogger(__name__)


class Submission(NamedTuple):
    """Whether jobs were submitted, and where they differ from the study's request."""

    is_new: bool
    notes: list[str]


@dataclass
class DeferringBackend:
    """Defers the first unfinished batch to Slurm's jobs, and keeps it for sizing them."""

    deferred: tuple[PendingBatch, BatchProgress] | None = None

    def run_batch(self, pending: PendingBatch, progress: BatchProgress) -> BatchOutcome:
        self.deferred = (pending, progress)
        return BatchOutcome.DEFERRED


def require_slurm(settings: SlurmSettings) -> None:
    """Raise InputError unless Slurm's commands are available, and mpi4py if `slurm.nodes` needs it here."""
    if missing := [command for command in ("sbatch", "squeue", "scancel") if shutil.which(command) is None]:
        raise InputError(
            f"Slurm was not found: {missing[0]} is not on the PATH. Submit from a login node, or use `sweep run` here."
        )
    if settings.nodes and not (settings.python or settings.setup) and importlib.util.find_spec("mpi4py") is None:
        raise InputError("slurm.nodes needs MPI. Install the `mpi` extra (`pip install mpi4py`), or remove the key.")


def submit_run(run: RunDirectory, context: Context, coordinator: Coordinator, study_name: str) -> Submission:
    """Submit the jobs that finish `run`, unless another attempt's are already queued."""
    if _has_queued_attempt(run):
        return Submission(False, [])
    sizer = RequestSizer.from_context(context)
    attempt = Attempt.create(
        run, "slurm", sizer.workers_per_job, settings=_get_mutable_tables(context), study_name=study_name
    )
    if _has_queued_attempt(run, before=attempt.number):  # a concurrent `submit` was first
        attempt.get_path(".json").unlink()
        return Submission(False, [])
    queue = SlurmQueue(attempt, timeout=OUTAGE_TIMEOUT)
    with log_to_file(attempt.get_path(".log")):
        try:
            attempt.job_directory.mkdir(parents=True, exist_ok=True)
            backend = DeferringBackend()
            drive_coordinator(coordinator, backend, attempt)
            notes = _submit_jobs(Submitter(queue), sizer, backend.deferred)
        except BaseException as error:
            if isinstance(error, Exception):
                attempt.record_exception(error)
            attempt.mark_ended("failed" if isinstance(error, Exception) else "interrupted")
            with suppress(SlurmError):
                for role in ROLES:
                    SlurmQueue(attempt).cancel_role(role, only_pending=False)
            raise
    attempt.mark_queued()
    return Submission(True, notes)


def _has_queued_attempt(run: RunDirectory, before: float = float("inf")) -> bool:
    """Return whether a Slurm attempt numbered below `before` is alive. Jobs that can never start are cancelled."""
    for attempt in list_attempts(run):
        if attempt.may_have_jobs and attempt.number < before:
            liveness = query_liveness(attempt)
            if liveness.is_alive and liveness.note:
                raise RunError(f"Nothing was submitted. {liveness.note}")
            if liveness.is_alive:
                return True
            SlurmQueue(attempt).cancel_jobs(liveness.jobs)
    return False


def _submit_jobs(
    submitter: Submitter, sizer: RequestSizer, deferred: tuple[PendingBatch, BatchProgress] | None
) -> list[str]:
    """Submit the coordinator job, its standbys and the first array, in order of importance. Returns notes."""
    element_count, core_seconds = 0, 0.0
    if deferred is None:  # only the report is missing
        request = replace(sizer.size_coordinator(0), gpu_count=0)
    else:
        pending, progress = deferred
        request = sizer.size_coordinator(progress.estimate_seconds_left(1))
        core_seconds = estimate_missing_seconds(pending, progress)
        if element_count := sizer.count_elements(core_seconds, len(pending.missing)):
            create_work_queue(submitter.queue.attempt, sizer, pending, progress.counters.cost_scale_factor)
    try:
        accepted = submitter.submit_first_coordinator(request)
    except SlurmError as error:
        raise RunError(_describe_rejection(error, sizer, request)) from None
    notes = _describe_reductions(request, accepted)
    try:
        for _ in range(STANDBY_COUNT):
            submitter.submit_job(COORDINATOR, accepted)
        if element_count:
            element = sizer.size_element(core_seconds, element_count, any(map(uses_engine, pending.tasks)))
            element = replace(element, minutes=min(element.minutes, accepted.minutes), memory_mib=accepted.memory_mib)
            if (submitted_count := submitter.submit_elements(element, element_count)) < element_count:
                notes.append(f"The site's limits admit {submitted_count} of {element_count} array elements.")
    except SlurmError as error:
        notes.append(f"The coordinator job was submitted, and will submit the others when it can. {error}")
    return notes


def _describe_rejection(error: SlurmError, sizer: RequestSizer, request: Request) -> str:
    if error.is_outage:
        return f"Slurm's controller does not answer: {error.reason}\nSubmit again when it is back."
    if JOB_COUNT_LIMIT.search(error.reason) or (ACCOUNTING_LIMIT.search(error.reason) and "\n" not in error.reason):
        return (
            f"Slurm rejected the job: {error.reason}\n"
            "The site's limit on queued jobs admits no more. Submit again when one of your jobs has ended."
        )
    memory = "" if request.memory_mib is None else f', memory = "{format_memory(request.memory_mib)}"'
    nodes = f"nodes = {sizer.settings.nodes}, " if sizer.settings.nodes else ""
    return (
        f"Slurm rejected the job: {error.reason}\nThe request comes from [slurm] in the study "
        f"({nodes}cpus = {sizer.settings.cpus}, minutes = {request.minutes}{memory}). Correct it and submit again."
    )


def _describe_reductions(request: Request, accepted: Request) -> list[str]:
    notes = []
    if accepted.minutes != request.minutes:
        notes.append(
            f"slurm.minutes = {request.minutes} exceeds the time limit (MaxTime) of the partition or QOS. Jobs request "
            f"{accepted.minutes} minute(s), and the run continues from one to the next."
        )
    if accepted.memory_mib != request.memory_mib:
        granted = "the site's default" if accepted.memory_mib is None else format_memory(accepted.memory_mib)
        notes.append(f"The site rejects the estimated slurm.memory. Jobs request {granted}.")
    return notes


def render_first_scripts(run: RunDirectory, context: Context, study_name: str, tasks: list[Task], cost: float) -> str:
    """Return the scripts for a run of `cost` core-seconds whose first shared batch is `tasks`. Nothing is written."""
    sizer = RequestSizer.from_context(context)
    record = AttemptRecord(0, "slurm", sizer.workers_per_job, _get_mutable_tables(context), study_name)
    attempt, core_seconds = Attempt(run, record), sum(task.cost for task in tasks)
    request = sizer.size_coordinator(cost)
    scripts = [render_script(attempt, COORDINATOR, request)]
    if element_count := sizer.count_elements(core_seconds, len(tasks)):
        element = sizer.size_element(core_seconds, element_count, any(map(uses_engine, tasks)))
        element = replace(element, minutes=min(element.minutes, request.minutes))
        scripts.insert(0, render_script(attempt, ELEMENT, element, element_count))
    return "\n".join(script.text for script in scripts)


def _get_mutable_tables(context: Context) -> dict[str, Any]:
    tables = context.study.to_dict()
    return {name: tables[name] for name in MUTABLE_TABLES}
