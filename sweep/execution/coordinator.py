"""Replays a workflow over a run's stored results. It keeps no other state, so it can be killed at any moment."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sweep.storage.progress import ProgressCounters
from sweep.storage.result_store import ResultStore
from sweep.storage.run_directory import RunDirectory
from sweep.storage.task_batches import TaskBatch
from sweep.workflow.combinators import Workflow
from sweep.workflow.context import Context
from sweep.workflow.replay import Replay
from sweep.workflow.tasks import Task


class PendingBatch(NamedTuple):
    """A batch, its tasks, and the indices of those that have no result."""

    batch: TaskBatch
    tasks: list[Task]
    missing: list[int]


class Coordinator[T]:
    """Iterating yields the work to do. A batch is yielded again, with what it still lacks, until it is committed.

    `estimate_total_cost` gives the whole workflow's core-seconds.
    """

    def __init__(
        self, run: RunDirectory, context: Context, workflow: Workflow[T], estimate_total_cost: Callable[[], float]
    ) -> None:
        self.run, self._estimate_total_cost = run, estimate_total_cost
        self._store = ResultStore(run)
        self._replay = Replay(context, workflow, self._store.index)

    @property
    def committed(self) -> ProgressCounters:
        """The counters of the committed batches."""
        return self._store.counters

    @property
    def result(self) -> T:
        """The workflow's result, once iteration has ended."""
        return self._replay.result

    def estimate_cost(self) -> float:
        """Return the core-seconds of all of this run's tasks, finished or not. Reused results cost nothing."""
        return self._estimate_total_cost() - sum(self._replay.usage.reused_cost.values())

    def commit_finished_tasks(self, batch: TaskBatch) -> None:
        """Commit `batch` early, so that the next one holds its unfinished tasks and those that follow the others."""
        self._store.commit_finished_tasks(batch)

    def __iter__(self) -> Iterator[PendingBatch]:
        while True:
            self._store.refresh()
            tasks = self._replay.advance()
            batch = TaskBatch.from_tasks(self.run, self._store.next_number, tasks) if tasks else None
            if self._store.close_other_batches(batch):
                continue
            if batch is None:
                return
            while not batch.is_committed():
                batch.write_manifest(tasks, self.estimate_cost())
                if missing := self._store.commit_batch(batch, len(tasks)):
                    yield PendingBatch(batch, tasks, missing)
