"""Each start of `run` or `submit` is an attempt. Its files record who works on the run, and how that ended."""

import getpass
import json
import logging
import os
import socket
import threading
import time
import traceback
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from sweep.errors import RunError
from sweep.records import from_dict, record, stored, to_dict
from sweep.storage.atomic import write_atomic
from sweep.storage.run_directory import RunDirectory

HEARTBEAT_SECONDS = 10
HEARTBEAT_TIMEOUT = 150  # well above a shared file system's attribute cache and clock skew

logger = logging.getLogger(__name__)

type EndState = Literal["complete", "failed", "interrupted"]


class ReportedError(RunError):
    """Summarizes failures that the attempt has already recorded."""


class Failure(NamedTuple):
    """An error in a task or a job. `detail` is its traceback or log."""

    message: str
    detail: str = ""
    is_input_error: bool = False


@record
class AttemptRecord:
    """The stored state of an attempt. Times are in seconds, `started` since the epoch."""

    number: int = stored("number")
    backend: str = stored("backend")
    worker_count: int = stored("workers")
    settings: dict[str, Any] = stored("settings", default_factory=dict)  # the study's mutable tables
    study_name: str = stored("study_name", default="study")
    token: str = stored("token", default_factory=lambda: uuid.uuid4().hex[:10])
    started: float = stored("started", default_factory=time.time)
    elapsed: float = stored("elapsed", default=0.0)  # at the last heartbeat
    host: str = stored("host", default_factory=socket.gethostname)
    pid: int = stored("pid", default_factory=os.getpid)
    user: str | None = stored("user", default=None)
    slurm_job_id: str | None = stored("slurm_job_id", default=None)  # of the allocation that holds the process
    end_state: EndState | None = stored("ended", default=None)  # None while running, or if the process was killed


@dataclass(frozen=True)
class Attempt:
    """An attempt of `run`, with its `record` as it was when read."""

    run: RunDirectory
    record: AttemptRecord

    @classmethod
    def create(cls, run: RunDirectory, backend: str, worker_count: int, **fields: Any) -> Attempt:
        """Store a new attempt under the next free number. `fields` are further fields of its record."""
        fields["slurm_job_id"] = os.environ.get("SLURM_JOB_ID")
        with suppress(OSError):  # a container's user may have no name
            fields["user"] = getpass.getuser()
        number = len(list_attempts(run))
        while True:
            attempt = cls(run, AttemptRecord(number, backend, worker_count, **fields))
            attempt._write_record(first_wins=True)
            if attempt.reload().record.token == attempt.record.token:
                return attempt
            number += 1

    @classmethod
    def read(cls, run: RunDirectory, number: int) -> Attempt:
        """Return the stored attempt `number`. A corrupt record reads as an interrupted attempt."""
        try:
            return cls(run, from_dict(AttemptRecord, json.loads((run.attempts / f"{number:04}.json").read_bytes())))
        except ValueError:
            return cls(run, AttemptRecord(number, "unknown", 0, end_state="interrupted"))

    @property
    def number(self) -> int:
        return self.record.number

    @property
    def job_directory(self) -> Path:
        """The directory of the scripts, logs and records of this attempt's Slurm jobs."""
        return self.run.jobs / f"{self.number:04}"

    @property
    def may_have_jobs(self) -> bool:
        return self.record.backend == "slurm" and self.record.end_state is None

    def get_path(self, suffix: str) -> Path:
        return self.run.attempts / f"{self.number:04}{suffix}"

    def write_file(self, suffix: str, content: str = "", first_wins: bool = False) -> None:
        """Write one of the attempt's files. Raises RunError if the run directory was moved."""
        self.run.require_present()
        write_atomic(self.get_path(suffix), content.encode(), first_wins=first_wins)

    def _write_record(self, first_wins: bool = False, **changes: Any) -> None:
        content = json.dumps(to_dict(replace(self.record, **changes)), indent=1)
        self.write_file(".json", content, first_wins)

    def reload(self) -> Attempt:
        return Attempt.read(self.run, self.number)

    def write_heartbeat(self, end_state: EndState | None = None) -> None:
        """Record the elapsed time, and `end_state` if the attempt is over."""
        with suppress(OSError, RunError):  # on a full disk the attempt later reads as interrupted
            self._write_record(elapsed=time.time() - self.record.started, end_state=end_state)

    def mark_ended(self, end_state: EndState) -> None:
        logger.info("Attempt %d ended: %s", self.number, end_state)
        self.write_heartbeat(end_state)

    def mark_queued(self) -> None:
        """Record that the scheduler's queue, and no longer this process, decides whether the attempt is alive."""
        self.write_file(".queued")

    def mark_cancelled(self) -> None:
        self.write_file(".cancelled")

    def is_cancelled(self) -> bool:
        return self.get_path(".cancelled").exists()

    def is_remote(self) -> bool:
        return self.record.host != socket.gethostname()

    def is_process_alive(self) -> bool:
        """Return whether the attempt's process is running. On another host, that is judged by its heartbeat."""
        if self.record.end_state or self.get_path(".queued").exists():
            return False
        if self.is_remote():
            return time.time() - self.get_path(".json").stat().st_mtime < HEARTBEAT_TIMEOUT
        with suppress(psutil.Error):
            process = psutil.Process(self.record.pid)
            # A process that is younger than the attempt has reused its process ID.
            return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < self.record.started + 2
        return False

    def increment_try_count(self, tasks_done: int) -> int:
        """Count a try that starts with `tasks_done` finished tasks, and return the number of such tries.

        The count is stored, so that tries which end in the death of the process count too.
        """
        try_count = 1
        with suppress(FileNotFoundError, ValueError):
            try_count += json.loads(self.get_path(".tries").read_bytes()).get(str(tasks_done), 0)
        self.write_file(".tries", json.dumps({tasks_done: try_count}))
        return try_count

    def record_failures(self, failures: list[Failure]) -> None:
        """Write one log for all `failures`, and their counts by message."""
        if not failures:
            return
        counts = Counter(failure.message for failure in failures)
        details = {failure.message: failure.detail for failure in failures}
        for message, count in counts.items():
            logger.error("%d × %s", count, message)
        log = "\n".join(f"On {socket.gethostname()}: {message}\n{detail}" for message, detail in details.items())
        suffix = f"-errors-{uuid.uuid4().hex[:8]}"
        with suppress(OSError, RunError):
            self.write_file(f"{suffix}.log", log)
            self.write_file(f"{suffix}.json", json.dumps(counts))

    def record_exception(self, error: Exception) -> None:
        if not isinstance(error, ReportedError):
            self.record_failures([Failure(str(error), "".join(traceback.format_exception(error)))])

    def list_errors(self) -> list[dict[str, Any]]:
        """Return the `message`, `count` and `log` path of each distinct failure, the most frequent first."""
        errors: dict[str, dict[str, Any]] = {}
        for path in sorted(self.run.attempts.glob(f"{self.number:04}-errors-*.json")):
            with suppress(ValueError):
                for message, count in json.loads(path.read_bytes()).items():
                    errors.setdefault(message, {"message": message, "count": 0, "log": str(path.with_suffix(".log"))})
                    errors[message]["count"] += count
        return sorted(errors.values(), key=lambda error: -error["count"])

    def describe_errors(self) -> str:
        errors = self.list_errors()[:5]
        return "".join(f"\n  {error['count']} × {error['message']}\n    log: {error['log']}" for error in errors)


def list_attempts(run: RunDirectory) -> list[Attempt]:
    """Return the attempts of `run`, oldest first."""
    numbers = sorted(int(path.stem) for path in run.attempts.glob("*.json") if path.stem.isdecimal())
    return [Attempt.read(run, number) for number in numbers]


@contextmanager
def run_heartbeat(write_heartbeat: Callable[[], None], interval: float) -> Iterator[None]:
    """Call `write_heartbeat` every `interval` seconds in a background thread."""
    stopped = threading.Event()

    def run_loop() -> None:
        while not stopped.wait(interval):
            write_heartbeat()

    thread = threading.Thread(target=run_loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()  # a late heartbeat must not overwrite the end state
