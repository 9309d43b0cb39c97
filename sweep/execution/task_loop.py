"""The loop that executes tasks on a pool and checkpoints their results."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

from sweep.errors import RESUME_HINT, RunError
from sweep.execution.coordinator import PendingBatch
from sweep.execution.in_flight import WORKER_DIED, TasksInFlight
from sweep.execution.worker import COORDINATOR_SIGNALS, TaskResult
from sweep.storage.attempts import Attempt, Failure, ReportedError
from sweep.workflow.tasks import Task

POLL_SECONDS = 0.2
FILE_POLL_SECONDS = 1.0
MAX_IDLE_SECONDS = 0.25  # shorter waits cost less than the commit that would end them
MAX_CONSECUTIVE_FAILURES = 20  # an error common to all tasks must show at once, not at the end of the batch


class Pool(Protocol):
    """Workers that have each called `initialize_worker`, and call `run_task`."""

    worker_count: int
    capacity: int  # tasks that may be in flight at once
    can_retry: bool  # false if a faulty worker cannot be replaced
    overlaps_batches: bool  # whether an outer fold may start its next tasks before the others have finished theirs

    def submit(self, task: Task) -> Future[TaskResult]: ...

    def close(self) -> None:
        """Stop the workers. A later `submit` starts new ones."""


class Interrupted(KeyboardInterrupt):
    """The process received `signal_number`, and has saved its results."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


class PoolFailedError(ReportedError):
    """A task failed on a pool that cannot replace its workers."""


class CancelledError(RunError):
    def __init__(self) -> None:
        super().__init__(f"The run was cancelled. {RESUME_HINT}")


@dataclass
class CheckpointBuffer:
    """Results that wait for the next checkpoint, by task index."""

    pending: PendingBatch
    attempt_number: int
    results: dict[int, bytes] = field(default_factory=dict)
    worker_seconds: float = 0.0
    flush_time: float = field(default_factory=time.monotonic)

    def add_result(self, index: int, result: bytes, seconds: float) -> None:
        self.results[index] = result
        self.worker_seconds += seconds

    def flush(self) -> None:
        if self.results:
            self.pending.batch.save_results(self.pending.tasks, self.results, self.attempt_number, self.worker_seconds)
            self.results, self.worker_seconds, self.flush_time = {}, 0.0, time.monotonic()


@dataclass
class TaskRunner:
    """Runs tasks on `pool` for `attempt`. `on_task_done` receives each finished task and its seconds."""

    pool: Pool
    attempt: Attempt
    checkpoint_seconds: float
    on_task_done: Callable[[Task, float], None] = lambda *_: None
    task_count: int = 0  # finished so far
    worker_death_count: int = 0
    carried_tasks: dict[bytes, Future[TaskResult]] = field(default_factory=dict)

    def run_tasks(self, pending: PendingBatch, indices: Iterable[int]) -> bool:
        """Run the tasks of `pending` at `indices`, which is consumed only as workers become free.

        Returns whether all succeeded. Failures are recorded in the attempt, and their tasks stay missing.
        If the pool overlaps batches, this returns once workers are idle and an outer fold could advance. The tasks
        still in flight are then in `carried_tasks`, and the next call collects their results.
        """
        buffer, failures = CheckpointBuffer(pending, self.attempt.number), list[Failure]()
        with _defer_signals() as signals:
            try:
                self._run_loop(iter(indices), buffer, failures, signals)
            finally:
                buffer.flush()
                # A dead worker breaks every task in flight, but is one failure.
                task_failures = [failure for failure in failures if failure != WORKER_DIED]
                self.attempt.record_failures(task_failures + ([WORKER_DIED] if WORKER_DIED in failures else []))
        if failures and not self.pool.can_retry:
            raise PoolFailedError(f"A task failed.{self.attempt.describe_errors()}\n{RESUME_HINT}")
        if WORKER_DIED in failures:
            self.worker_death_count += 1
            self.pool.close()
        return not failures

    def _run_loop(
        self, indices: Iterator[int], buffer: CheckpointBuffer, failures: list[Failure], signals: list[int]
    ) -> None:
        pending = buffer.pending
        in_flight = TasksInFlight(pending.tasks, self.carried_tasks)
        self.carried_tasks, carried_indices = {}, set(in_flight.futures)
        indices = (index for index in indices if index not in carried_indices)
        consecutive_failures, max_failures = 0, MAX_CONSECUTIVE_FAILURES if self.pool.can_retry else 1
        file_poll_time = busy_time = time.monotonic()
        while True:
            for index in islice(indices, max(0, self.pool.capacity - len(in_flight.futures))):
                in_flight.add_future(index, self.pool.submit(pending.tasks[index]))
            if not in_flight.futures:
                return
            if completed := in_flight.wait_for_result(POLL_SECONDS):
                index, (result, seconds) = completed
                if isinstance(result, Failure):
                    failures.append(result)
                    consecutive_failures += 1
                    if result == WORKER_DIED or consecutive_failures >= max_failures:
                        indices = iter(())
                else:
                    buffer.add_result(index, result, seconds)
                    consecutive_failures = 0
                    self.task_count += 1
                    self.on_task_done(pending.tasks[index], seconds)

            now = time.monotonic()
            if signals or now - buffer.flush_time >= self.checkpoint_seconds:
                buffer.flush()
            # SIGUSR2 is Slurm's warning of the time limit. With the results saved, the remaining time is still usable.
            if signals and (signal_number := signals.pop()) != signal.SIGUSR2:
                raise Interrupted(signal_number)
            if now - file_poll_time > FILE_POLL_SECONDS:
                file_poll_time = now
                self.attempt.run.require_present()
                if self.attempt.is_cancelled():
                    raise CancelledError
                if pending.batch.is_committed():  # by another process
                    return
            # This iteration has freed at most one slot, so fewer tasks than this mean that none is left to submit.
            if len(in_flight.futures) >= min(self.pool.worker_count, self.pool.capacity - 1):
                busy_time = now
            may_overlap = self.pool.overlaps_batches and not failures and now - busy_time > MAX_IDLE_SECONDS
            if may_overlap and in_flight.has_finished_fold():
                self.carried_tasks = in_flight.get_futures_by_identity()
                return


def skip_finished_tasks(pending: PendingBatch, indices: Iterable[int], refresh_seconds: float = 5) -> Iterator[int]:
    """Yield those `indices` for which no process has saved a result, checking every `refresh_seconds`."""
    done, next_refresh = set[int](), 0.0
    for index in indices:
        if time.monotonic() >= next_refresh:
            done, next_refresh = pending.batch.list_done_indices(), time.monotonic() + refresh_seconds
        if index not in done:
            yield index


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Collect signals in the yielded list, so that they are handled between checkpoints and not during one."""
    received: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = COORDINATOR_SIGNALS if is_main_thread else ()
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if stop_signals := [number for number in received if number != signal.SIGUSR2]:
        raise Interrupted(stop_signals[0])
