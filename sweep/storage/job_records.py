"""The files that Slurm jobs leave in an attempt's job directory, and the core-hours that follow from them.

Each execution of a job owns the files `<job ID>-<restart count>.*`:

    .log      its output
    .json     its `JobRecord`, written once Python has started
    .timeout  its time limit is near (written by the batch script)
    .failed   why it failed (written by the batch script)
    .final    it ended the attempt; holds the job's exit status
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sweep.records import from_dict, record, stored, to_dict
from sweep.storage.atomic import write_atomic
from sweep.storage.attempts import Attempt, list_attempts
from sweep.storage.result_store import read_progress
from sweep.storage.run_directory import RunDirectory

LOG_TAIL_BYTES, LOG_TAIL_LINES = 4096, 15


@record
class JobRecord:
    """One execution of a job: its allocation, and how far it got. Times are in seconds, `started` since the epoch."""

    name: str = stored("name")
    role: str = stored("role")
    started: float = stored("started")
    core_count: int = stored("cores")
    minutes: int = stored("minutes")
    memory_mib: int = stored("memory_mib")  # per node; 0 if the site's default applies
    faulty_nodes: list[str] = stored("faulty_nodes")  # on which earlier submissions of this job failed
    elapsed: float = stored("elapsed", default=0.0)  # at the last heartbeat
    task_count: int = stored("tasks", default=0)


class CoreHours(NamedTuple):
    """Core-hours that workers spent on saved tasks, and that all attempts held."""

    used: float
    allocated: float


def get_job_path(attempt: Attempt, job_name: str, suffix: str) -> Path:
    return attempt.job_directory / f"{job_name}{suffix}"


def write_job_record(attempt: Attempt, job: JobRecord) -> None:
    attempt.run.require_present()
    write_atomic(get_job_path(attempt, job.name, ".json"), json.dumps(to_dict(job)).encode())


def list_job_records(attempt: Attempt) -> list[JobRecord]:
    jobs = []
    for path in sorted(attempt.job_directory.glob("[0-9]*.json")):
        with suppress(ValueError):
            jobs.append(from_dict(JobRecord, json.loads(path.read_bytes())))
    return jobs


def list_job_errors(attempt: Attempt) -> list[dict[str, Any]]:
    """Return the failures that batch scripts recorded, in the form of `Attempt.list_errors`, the latest first."""
    errors: dict[str, dict[str, Any]] = {}
    for path in reversed(_list_by_age(attempt, ".failed")):
        message = path.read_text(errors="replace").strip()
        errors.setdefault(message, {"message": message, "count": 0, "log": str(path.with_suffix(".log"))})
        errors[message]["count"] += 1
    return list(errors.values())


def find_latest_log(attempt: Attempt) -> Path | None:
    return next(reversed(_list_by_age(attempt, ".log")), None)


def read_log_tail(path: Path) -> str:
    """Return the last lines of the log at `path`, or an empty string if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-LOG_TAIL_LINES:])
    return ""


def measure_core_hours(run: RunDirectory, used_seconds: float | None = None) -> CoreHours:
    """Return the compute of `run`. `used_seconds` saves reading the checkpoints' headers again."""
    if used_seconds is None:
        used_seconds = read_progress(run).counters.seconds
    allocated_seconds = 0.0
    for attempt in list_attempts(run):
        if attempt.record.backend == "slurm":
            allocated_seconds += sum(job.core_count * job.elapsed for job in list_job_records(attempt))
        else:
            allocated_seconds += attempt.record.worker_count * attempt.record.elapsed
    # Heartbeats lag behind checkpoints.
    return CoreHours(used_seconds / 3600, max(allocated_seconds, used_seconds) / 3600)


def snapshot_core_hours(run: RunDirectory) -> CoreHours:
    """Return the compute of `run` when its last task ended. It is stored, so that a rebuilt report is identical."""
    path, current = run.attempts / "core-hours.json", measure_core_hours(run)
    with suppress(FileNotFoundError, ValueError, KeyError):
        snapshot = json.loads(path.read_bytes())
        if snapshot["used"] == current.used:
            return CoreHours(current.used, snapshot["allocated"])
    run.require_present()
    write_atomic(path, json.dumps({"used": current.used, "allocated": current.allocated}).encode())
    return current


def _list_by_age(attempt: Attempt, suffix: str) -> list[Path]:
    return sorted(attempt.job_directory.glob(f"[0-9]*{suffix}"), key=lambda path: path.stat().st_mtime)
