"""The state of a run, from the headers of its checkpoints, its attempts and Slurm's queue."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sweep.execution.backends.slurm.commands import SlurmError, is_slurm_installed
from sweep.execution.backends.slurm.queue import COORDINATOR, Job, SlurmQueue
from sweep.storage.attempts import HEARTBEAT_TIMEOUT, Attempt, list_attempts
from sweep.storage.job_records import (
    find_latest_log,
    list_job_errors,
    list_job_records,
    measure_core_hours,
    read_log_tail,
)
from sweep.storage.result_store import read_progress
from sweep.storage.run_directory import RunDirectory

FIRST_QUERY_INTERVAL, MAX_QUERY_INTERVAL = 8.0, 61.0  # seconds between calls of squeue
FIRST_POLL_INTERVAL, MAX_POLL_INTERVAL = 1.0, 15.0  # seconds between reads of the run's files


@dataclass(frozen=True)
class RunStatus:
    """The fields of `status --json`, which docs/commands.md describes."""

    state: str  # running, interrupted, failed, cancelled or complete
    stage: str | None
    tasks_done: int
    tasks_known: int
    seconds_left: float | None
    core_hours: float
    core_hours_allocated: float
    errors: list[dict[str, Any]]
    attempts: list[dict[str, Any]]
    jobs: list[dict[str, Any]]
    note: str | None


@dataclass(frozen=True)
class Liveness:
    """Whether an attempt can still make progress, and its jobs in Slurm's queue."""

    is_alive: bool
    jobs: list[Job] = field(default_factory=list)
    note: str | None = None
    blocking_reason: str | None = None  # why Slurm will never start its jobs


def query_liveness(attempt: Attempt) -> Liveness:
    """Return the liveness of `attempt`, with at most one call of squeue. If that fails, its jobs count as alive."""
    if attempt.is_cancelled() or attempt.record.end_state:
        return Liveness(False)
    is_process_alive = attempt.is_process_alive()
    if not is_slurm_installed():
        heartbeats = [job.started + job.elapsed for job in list_job_records(attempt)]
        has_live_job = time.time() - max(heartbeats, default=0.0) < HEARTBEAT_TIMEOUT
        note = "squeue is not on the PATH, so pending jobs are not shown." if attempt.may_have_jobs else None
        return Liveness(is_process_alive or has_live_job, note=note)
    try:
        if not attempt.may_have_jobs:
            job_id = attempt.record.slurm_job_id
            if is_process_alive and attempt.is_remote() and job_id:  # Slurm knows before the heartbeat times out
                return Liveness(SlurmQueue(attempt).is_job_running(job_id))
            return Liveness(is_process_alive)
        jobs = SlurmQueue(attempt).list_jobs()
    except SlurmError as error:
        return Liveness(True, note=f"Slurm did not answer, so its jobs are assumed to be alive. {error}")
    blocked = [job for job in jobs if job.role == COORDINATOR and job.is_blocked]
    if blocked and not is_process_alive and all(job.state == "PENDING" for job in jobs):
        return Liveness(False, jobs, blocking_reason=blocked[0].reason)
    return Liveness(is_process_alive or bool(jobs), jobs)


def get_status(run: RunDirectory, get_liveness: Callable[[Attempt], Liveness] = query_liveness) -> RunStatus:
    """Return the status of `run`. Nothing is written."""
    # Liveness is read before the end states, so that an attempt which ends in between does not read as killed.
    liveness = {attempt.number: get_liveness(attempt) for attempt in list_attempts(run)}
    attempts, progress = list_attempts(run), read_progress(run)
    open_attempts = [attempt for attempt in attempts if not (attempt.record.end_state or attempt.is_cancelled())]
    # An attempt that was created in between is alive.
    states = [liveness.get(attempt.number, Liveness(True)) for attempt in open_attempts]
    jobs = [job for state in states for job in state.jobs]
    note = next((state.note for state in states if state.note), None)

    last = attempts[-1] if attempts else None
    errors = last.list_errors() + list_job_errors(last) if last else []
    if any(state.is_alive for state in states):
        state = "running"
    elif run.is_complete():
        state, errors = "complete", []
    elif last and last.is_cancelled():
        state = "cancelled"
    elif last and last.may_have_jobs:
        blocking_reason = states[-1].blocking_reason
        state = "failed" if blocking_reason or list_job_errors(last) else "interrupted"
        errors = errors if blocking_reason else errors or _describe_lost_jobs(last)
        note = note or _describe_stalled_queue(last, blocking_reason)
    else:
        state = "failed" if last and last.record.end_state == "failed" else "interrupted"

    counters = progress.counters
    seconds_left = 0.0 if state == "complete" else None
    if state != "complete" and progress.expected_cost is not None and last and counters.tasks_done:
        worker_count = sum(job.core_count for job in jobs if job.state == "RUNNING") or last.record.worker_count
        seconds_left = round(counters.estimate_seconds_left(progress.expected_cost, worker_count), 1)
    core_hours = measure_core_hours(run, counters.seconds)
    return RunStatus(
        state=state,
        stage=None if state == "complete" else progress.stage,
        tasks_done=counters.tasks_done,
        tasks_known=counters.tasks_known,
        seconds_left=seconds_left,
        core_hours=core_hours.used,
        core_hours_allocated=core_hours.allocated,
        errors=[error | {"log_tail": read_log_tail(Path(error["log"]))} for error in errors],
        attempts=[_describe_attempt(attempt, counters.by_attempt[attempt.number]) for attempt in attempts],
        jobs=[{"id": job.id, "role": job.role, "state": job.state, "reason": job.reason} for job in jobs],
        note=note,
    )


def _describe_attempt(attempt: Attempt, task_count: int) -> dict[str, Any]:
    return {
        "backend": attempt.record.backend,
        "workers": attempt.record.worker_count,
        "tasks_run": task_count,
        "started": datetime.fromtimestamp(attempt.record.started, UTC).isoformat(timespec="seconds"),
    }


def _describe_lost_jobs(attempt: Attempt) -> list[dict[str, Any]]:
    log = find_latest_log(attempt)
    return [] if log is None else [{"message": "The last job ended before the run did.", "count": 1, "log": str(log)}]


def _describe_stalled_queue(attempt: Attempt, blocking_reason: str | None) -> str:
    if blocking_reason:
        return f"Slurm will never start the queued jobs ({blocking_reason}). Correct [slurm], and submit again."
    if find_latest_log(attempt) is None:
        return f"No job is queued, and none wrote a log. Can the compute nodes write to {attempt.job_directory}?"
    return f"No job is queued. The jobs' logs are in {attempt.job_directory}."


class _LivenessCache:
    """Repeats `query_liveness` at exponentially growing intervals, to limit the load on Slurm's controller."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Liveness, float, float]] = {}  # with its expiry time and lifetime

    def get_liveness(self, attempt: Attempt) -> Liveness:
        if not attempt.may_have_jobs and not (attempt.is_remote() and attempt.record.slurm_job_id):
            return query_liveness(attempt)  # needs no squeue
        liveness, expiry, lifetime = self._entries.get(attempt.number, (Liveness(True), 0.0, FIRST_QUERY_INTERVAL / 2))
        if time.monotonic() >= expiry:
            liveness, lifetime = query_liveness(attempt), min(2 * lifetime, MAX_QUERY_INTERVAL)
            self._entries[attempt.number] = (liveness, time.monotonic() + lifetime, lifetime)
        return liveness


def watch_status(run: RunDirectory) -> Iterator[RunStatus]:
    """Yield the status of `run` whenever its progress changes, until it has stopped. The last value is final.

    If a run's jobs vanish, it is watched for another `run.late_seconds`: their last files may not be visible yet.
    """
    cache, interval, previous = _LivenessCache(), FIRST_POLL_INTERVAL, None
    deadline = 0.0
    while True:
        status = get_status(run, cache.get_liveness)
        if status.state == "running":
            deadline = time.monotonic() + list_attempts(run)[-1].record.settings.get("run", {}).get("late_seconds", 0)
            if (current := (status.tasks_done, status.tasks_known, len(status.errors))) != previous:
                previous = current
                yield status
        elif status.state != "interrupted" or time.monotonic() >= deadline:
            yield status
            return
        time.sleep(interval)
        interval = min(1.05 * interval, MAX_POLL_INTERVAL)
