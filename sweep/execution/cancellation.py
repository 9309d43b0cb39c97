"""Stopping every process and job of a run."""

import time

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_exponential

from sweep.errors import RunError
from sweep.execution.backends.slurm.commands import is_slurm_installed
from sweep.execution.backends.slurm.queue import SlurmQueue
from sweep.execution.status import query_liveness
from sweep.storage.attempts import HEARTBEAT_SECONDS, Attempt, list_attempts
from sweep.storage.run_directory import RunDirectory

CANCEL_TIMEOUT = 120


def cancel_run(run: RunDirectory) -> bool:
    """Cancel the attempts of `run`, and wait until they have stopped. Returns False if none was active."""
    targets, was_active = [], False
    for attempt in list_attempts(run):
        liveness = query_liveness(attempt)
        was_active |= liveness.is_alive or bool(liveness.jobs)
        if liveness.is_alive or attempt.may_have_jobs:
            # The marker comes first, because a standby starts as soon as the running coordinator job is cancelled.
            attempt.mark_cancelled()
            targets.append(attempt)
    # A live process on another host sees the marker within a second, so a longer silence means that it is dead.
    remote_deadline = time.monotonic() + 2 * HEARTBEAT_SECONDS

    def stop_attempt(attempt: Attempt) -> bool:
        if attempt.reload().is_process_alive() and not (attempt.is_remote() and time.monotonic() > remote_deadline):
            return False
        if attempt.record.backend != "slurm" or not is_slurm_installed():
            return True
        queue = SlurmQueue(attempt, timeout=CANCEL_TIMEOUT)
        jobs = queue.list_jobs()
        queue.cancel_jobs([job for job in jobs if job.state != "COMPLETING"])
        return not jobs

    # Repeated, because a job may have been submitting others at that moment.
    retrying = Retrying(
        retry=retry_if_result(lambda stopped: not all(stopped)),
        wait=wait_exponential(0.25, max=4),
        stop=stop_after_delay(CANCEL_TIMEOUT),
        retry_error_callback=lambda _: [False],
    )
    if not all(retrying(lambda: [stop_attempt(attempt) for attempt in targets])):
        raise RunError("The run is marked as cancelled, but some of its processes have not stopped yet.")
    return was_active
