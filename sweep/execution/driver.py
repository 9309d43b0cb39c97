"""The one loop that drives the coordinator. A back end completes each batch, or defers it to other processes."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from sweep.errors import RESUME_HINT
from sweep.execution.coordinator import Coordinator, PendingBatch
from sweep.execution.logs import log_to_file
from sweep.execution.task_loop import CancelledError, TaskRunner
from sweep.storage.attempts import HEARTBEAT_SECONDS, Attempt, EndState, ReportedError, list_attempts, run_heartbeat
from sweep.storage.progress import ProgressCounters
from sweep.storage.run_directory import RunDirectory
from sweep.storage.task_batches import get_main_stage
from sweep.workflow.tasks import Task

MAX_TRIES_WITHOUT_PROGRESS = 5

logger = logging.getLogger(__name__)


class RunProgress(NamedTuple):
    """A snapshot of a run's progress. `seconds_left` is None until a task has been timed."""

    stage: str
    tasks_done: int
    tasks_known: int
    fraction_done: float
    seconds_left: float | None


type ProgressCallback = Callable[[RunProgress], None]


@dataclass
class BatchProgress:
    """The run's `counters` during a batch of `stage`, and the whole run's `expected_cost` in core-seconds."""

    stage: str
    counters: ProgressCounters
    expected_cost: float

    def add_task(self, task: Task, seconds: float) -> None:
        self.counters.tasks_done += 1
        self.counters.cost_done += task.cost
        self.counters.seconds += seconds

    def estimate_seconds_left(self, worker_count: int) -> float:
        return self.counters.estimate_seconds_left(self.expected_cost, worker_count)

    def summarize(self, worker_count: int) -> RunProgress:
        counters = self.counters
        seconds_left = self.estimate_seconds_left(worker_count) if counters.tasks_done else None
        fraction_done = counters.cost_done / max(self.expected_cost, counters.cost_known, 1e-9)
        return RunProgress(self.stage, counters.tasks_done, counters.tasks_known, fraction_done, seconds_left)


class BatchOutcome(Enum):
    EXECUTED = auto()  # the coordinator commits the batch, or yields it again if results are missing
    OVERLAPPED = auto()  # the coordinator commits the finished tasks, while the others keep running
    DEFERRED = auto()  # other processes continue the run


class Backend(Protocol):
    def run_batch(self, pending: PendingBatch, progress: BatchProgress) -> BatchOutcome: ...


@dataclass
class PoolBackend:
    """Runs every task on one pool, of local processes or of MPI ranks."""

    runner: TaskRunner
    on_progress: ProgressCallback = lambda _: None

    def run_batch(self, pending: PendingBatch, progress: BatchProgress) -> BatchOutcome:
        self.track_progress(progress, self.runner.pool.worker_count)
        return self.run_tasks(pending, pending.missing)

    def run_tasks(self, pending: PendingBatch, indices: Iterable[int]) -> BatchOutcome:
        self.runner.run_tasks(pending, indices)
        return BatchOutcome.OVERLAPPED if self.runner.carried_tasks else BatchOutcome.EXECUTED

    def track_progress(self, progress: BatchProgress, worker_count: int) -> None:
        """Report `progress` now, and after each task."""

        def report_task(task: Task, seconds: float) -> None:
            progress.add_task(task, seconds)
            self.on_progress(progress.summarize(worker_count))

        self.runner.on_task_done = report_task
        self.on_progress(progress.summarize(worker_count))


def drive_coordinator(coordinator: Coordinator, backend: Backend, attempt: Attempt) -> bool:
    """Pass each batch to `backend`. Returns True once the workflow has its result, False if a batch is deferred."""
    for pending in coordinator:
        counters = coordinator.committed + pending.batch.read_counters()
        progress = BatchProgress(get_main_stage(pending.tasks), counters, coordinator.estimate_cost())
        start_try(attempt, counters.tasks_done, f"{len(pending.missing):,} task(s) are")
        logger.info("Batch %s (%s): %d task(s) to run", pending.batch.name, progress.stage, len(pending.missing))
        outcome = backend.run_batch(pending, progress)
        if outcome is BatchOutcome.DEFERRED:
            return False
        if outcome is BatchOutcome.OVERLAPPED:
            coordinator.commit_finished_tasks(pending.batch)
    return True


def start_try(attempt: Attempt, tasks_done: int, subject: str) -> None:
    """Raise if `attempt` was cancelled or makes no progress. `subject` names the unfinished work, with its verb."""
    if attempt.is_cancelled():
        raise CancelledError
    if attempt.increment_try_count(tasks_done) > MAX_TRIES_WITHOUT_PROGRESS:
        raise ReportedError(
            f"{subject} still unfinished after {MAX_TRIES_WITHOUT_PROGRESS} tries without progress."
            f"{attempt.describe_errors()}\n{RESUME_HINT}"
        )


def finalize_run(attempt: Attempt, coordinator: Coordinator, write_outputs: Callable[[], None]) -> None:
    """Call `write_outputs`, then remove the temporary files of killed writers unless another attempt is alive."""
    start_try(attempt, coordinator.committed.tasks_done, "The report is")
    logger.info("Writing the results and the report")
    write_outputs()
    others = [other for other in list_attempts(attempt.run) if other.number != attempt.number]
    if not any(other.is_process_alive() or other.may_have_jobs for other in others):
        attempt.run.remove_temporary_files()


@contextmanager
def open_attempt(run: RunDirectory, backend_name: str, worker_count: int) -> Iterator[Attempt]:
    """Create an attempt that lasts as long as the block, with its heartbeat and log file."""
    attempt = Attempt.create(run, backend_name, worker_count)
    end_state: EndState = "interrupted"
    with log_to_file(attempt.get_path(".log")):
        logger.info(
            "Attempt %d on %s: %s, %d worker(s)", attempt.number, attempt.record.host, backend_name, worker_count
        )
        try:
            with run_heartbeat(attempt.write_heartbeat, HEARTBEAT_SECONDS):
                yield attempt
            end_state = "complete"
        except CancelledError:
            raise
        except Exception as error:
            run.require_present()  # if the directory was moved, that is the cause to report
            end_state = "failed"
            attempt.record_exception(error)
            raise
        finally:
            attempt.mark_ended(end_state)
