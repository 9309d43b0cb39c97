"""What runs inside Slurm's jobs.

The coordinator job runs the whole study, so the run ends even if no other job ever starts. Array elements claim
chunks of its long batches. If it dies, a standby replays the checkpoints and continues.
"""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from sweep.errors import InputError, RunError
from sweep.execution.backends.slurm.commands import SlurmError
from sweep.execution.backends.slurm.queue import COORDINATOR, ELEMENT, PROBE, SlurmQueue
from sweep.execution.backends.slurm.sizing import CHUNK_SECONDS, RequestSizer
from sweep.execution.backends.slurm.supervisor import SharedBatch, Supervisor
from sweep.execution.backends.slurm.work_queue import WorkQueue, remove_work_queues
from sweep.execution.coordinator import Coordinator, PendingBatch
from sweep.execution.driver import BatchOutcome, BatchProgress, PoolBackend, drive_coordinator, finalize_run
from sweep.execution.task_loop import (
    CancelledError,
    Interrupted,
    Pool,
    PoolFailedError,
    TaskRunner,
    skip_finished_tasks,
)
from sweep.storage.atomic import write_atomic
from sweep.storage.attempts import Attempt, EndState, Failure, ReportedError, run_heartbeat
from sweep.storage.job_records import JobRecord, get_job_path, write_job_record
from sweep.storage.run_directory import RunDirectory
from sweep.workflow.context import Context

JOB_HEARTBEAT_SECONDS = 30
OUT_OF_MEMORY_STATUS = 128 + signal.SIGKILL  # on which the batch script resubmits the job with more memory

logger = logging.getLogger(__name__)


def wait_for_attempt(run: RunDirectory, number: int, timeout: float) -> Attempt:
    """Return attempt `number`, which a shared file system may take `timeout` seconds to show."""
    retrying = Retrying(
        retry=retry_if_exception_type(FileNotFoundError),
        wait=wait_fixed(1),
        stop=stop_after_delay(timeout),
        reraise=True,
    )
    return retrying(Attempt.read, run, number)


def create_work_queue(attempt: Attempt, sizer: RequestSizer, pending: PendingBatch, scale: float) -> WorkQueue:
    """Offer the missing tasks of `pending` to elements. `scale` converts their costs to seconds."""
    chunks = sizer.split_into_chunks({index: scale * pending.tasks[index].cost for index in pending.missing})
    return WorkQueue.create(attempt, pending.batch, chunks)


def estimate_missing_seconds(pending: PendingBatch, progress: BatchProgress) -> float:
    """Return the core-seconds of the missing tasks of `pending`."""
    return progress.counters.cost_scale_factor * sum(pending.tasks[index].cost for index in pending.missing)


@dataclass
class CoordinatorBackend:
    """Runs a short batch alone, and a long one together with whichever elements have started."""

    runner: TaskRunner
    sizer: RequestSizer
    supervisor: Supervisor
    late_seconds: float
    _finished_queue: WorkQueue | None = field(default=None, init=False)

    def run_batch(self, pending: PendingBatch, progress: BatchProgress) -> BatchOutcome:
        if self.runner.worker_death_count > 1 and self.supervisor.standby_count:
            raise SystemExit(OUT_OF_MEMORY_STATUS)
        self.runner.on_task_done = progress.add_task
        work_queue = self._select_work_queue(pending, progress)
        if work_queue is None:
            self.supervisor.share_batch(None)
            return PoolBackend(self.runner).run_tasks(pending, skip_finished_tasks(pending, pending.missing))
        self.supervisor.share_batch(SharedBatch(work_queue, pending.tasks, progress))
        missing = set(pending.missing)
        if self.runner.run_tasks(pending, (index for index in work_queue.claim_tasks() if index in missing)):
            self._wait_for_elements(pending, progress.counters.cost_scale_factor)
        self._finished_queue = work_queue
        return BatchOutcome.EXECUTED

    def _select_work_queue(self, pending: PendingBatch, progress: BatchProgress) -> WorkQueue | None:
        """Return the queue that an earlier job left for this batch, a new one if the batch is long, or None."""
        attempt = self.runner.attempt
        latest = WorkQueue.read_latest(attempt)
        if latest is not None and latest.batch == pending.batch and latest != self._finished_queue:
            return latest
        if self.sizer.count_elements(estimate_missing_seconds(pending, progress), len(pending.missing)):
            return create_work_queue(attempt, self.sizer, pending, progress.counters.cost_scale_factor)
        return None

    def _wait_for_elements(self, pending: PendingBatch, scale: float) -> None:
        """Wait while claimed tasks keep arriving, but never stay idle for longer than it would take to redo them."""
        missing, progress_time = set(pending.missing), time.monotonic()
        while not pending.batch.is_committed():
            if arrived := missing & pending.batch.list_done_indices():
                missing, progress_time = missing - arrived, time.monotonic()
            seconds = [scale * pending.tasks[index].cost for index in missing] or [0.0]
            redo_seconds = max(sum(seconds) / self.runner.pool.worker_count, *seconds)
            arrival_seconds = self.late_seconds + 2 * max(CHUNK_SECONDS, *seconds)
            if time.monotonic() - progress_time >= min(redo_seconds, arrival_seconds):
                return
            time.sleep(1)


@contextmanager
def _open_job(attempt: Attempt, job: JobRecord, context: Context, pool: Pool) -> Iterator[TaskRunner]:
    """Yield the job's task runner, and keep its record up to date."""
    runner = TaskRunner(pool, attempt, context.study.run.checkpoint_seconds)

    def write_heartbeat() -> None:
        with suppress(OSError, RunError):
            write_job_record(attempt, replace(job, elapsed=time.time() - job.started, task_count=runner.task_count))

    logger.info("Job %s (%s) started with %d worker(s)", job.name, job.role, pool.worker_count)
    write_heartbeat()
    try:
        with run_heartbeat(write_heartbeat, JOB_HEARTBEAT_SECONDS), closing(pool):
            yield runner
    finally:
        write_heartbeat()


def run_element(attempt: Attempt, job: JobRecord, context: Context, pool: Pool) -> None:
    """Run chunks of the attempt's work queue until none is left. Duplicate execution is harmless."""
    with _open_job(attempt, job, context, pool) as runner, suppress(Interrupted, CancelledError):
        previous = None
        while (work_queue := WorkQueue.read_latest(attempt)) not in (None, previous):
            assert work_queue is not None
            previous, tasks = work_queue, work_queue.batch.read_tasks()
            if tasks is None or work_queue.batch.is_committed():
                continue
            try:
                has_succeeded = runner.run_tasks(PendingBatch(work_queue.batch, tasks, []), work_queue.claim_tasks())
            except InputError as error:  # the coordinator job reruns the task, and stops the run
                attempt.record_failures([Failure(str(error))])
                return
            if runner.worker_death_count:
                raise SystemExit(OUT_OF_MEMORY_STATUS)
            if not has_succeeded:
                return


def run_coordinator(
    attempt: Attempt,
    job: JobRecord,
    context: Context,
    pool: Pool,
    coordinator: Coordinator,
    finalize: Callable[[], None],
) -> None:
    """Drive `coordinator`, then call `finalize`. Errors that a node may cause are left to the batch script."""
    queue, sizer = SlurmQueue(attempt), RequestSizer.from_context(context)
    supervisor = Supervisor(queue, sizer, job)
    try:
        with _open_job(attempt, job, context, pool) as runner, supervisor.run_in_background():
            backend = CoordinatorBackend(runner, sizer, supervisor, context.study.run.late_seconds)
            drive_coordinator(coordinator, backend, attempt)
            supervisor.share_batch(None)
            pool.close()
            finalize_run(attempt, coordinator, finalize)
    except CancelledError:
        return
    except Interrupted:
        supervisor.requeue_if_last_job()
    except OSError, PoolFailedError:
        raise
    except Exception as error:
        logger.exception("The run failed")
        attempt.record_failures([Failure(str(error).splitlines()[0])] if isinstance(error, ReportedError) else [])
        attempt.record_exception(error)
        _end_attempt(queue, job, "failed")
    else:
        _end_attempt(queue, job, "complete")


def _end_attempt(queue: SlurmQueue, job: JobRecord, end_state: EndState) -> None:
    """Cancel the other jobs, and record the end. A job that escapes cancellation exits as soon as it starts."""
    attempt = queue.attempt
    attempt.run.require_present()  # if only this node has lost the file system, the other jobs must continue
    for role in (COORDINATOR, ELEMENT, PROBE):
        try:
            queue.cancel_role(role, only_pending=role == COORDINATOR)
        except SlurmError as error:
            logger.warning("%s", error)
            break
    remove_work_queues(attempt)
    write_atomic(get_job_path(attempt, job.name, ".final"), b"0" if end_state == "complete" else b"1")
    attempt.mark_ended(end_state)
