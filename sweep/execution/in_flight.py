"""The tasks that a pool is running."""

from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

from sweep.errors import InputError
from sweep.execution.worker import TaskResult
from sweep.storage.attempts import Failure
from sweep.workflow.tasks import Task

WORKER_DIED = Failure("A worker process died. If this repeats it is probably out of memory: use fewer workers.")


class TasksInFlight:
    """The submitted `tasks` of one batch, starting with those of `carried`, which an earlier batch submitted."""

    def __init__(self, tasks: list[Task], carried: dict[bytes, Future[TaskResult]]) -> None:
        self.futures: dict[int, Future[TaskResult]] = {}
        self._tasks, self._completed = tasks, SimpleQueue[int]()
        for index, task in enumerate(tasks if carried else []):
            if future := carried.get(_get_identity(task)):
                self.add_future(index, future)

    def add_future(self, index: int, future: Future[TaskResult]) -> None:
        self.futures[index] = future
        future.add_done_callback(lambda _: self._completed.put(index))

    def wait_for_result(self, timeout: float) -> tuple[int, TaskResult] | None:
        """Return the index and result of a completed task, or None after `timeout` seconds."""
        with suppress(Empty):
            index = self._completed.get(timeout=timeout)
            return index, _get_result(self.futures.pop(index))
        return None

    def has_finished_fold(self) -> bool:
        """Return whether some outer fold of the batch has no task in flight."""
        busy_scopes = {self._tasks[index].scope for index in self.futures}
        return any(task.scope not in busy_scopes for task in self._tasks)

    def get_futures_by_identity(self) -> dict[bytes, Future[TaskResult]]:
        return {_get_identity(self._tasks[index]): future for index, future in self.futures.items()}


def _get_identity(task: Task) -> bytes:
    return task.key if task.items is None else task.key + task.items.tobytes()


def _get_result(future: Future[TaskResult]) -> TaskResult:
    if future.exception():  # `run_task` raises nothing, so the connection to the worker failed
        return TaskResult(WORKER_DIED, 0.0)
    task_result = future.result()
    if isinstance(task_result.result, Failure) and task_result.result.is_input_error:
        raise InputError(task_result.result.message)
    return task_result
