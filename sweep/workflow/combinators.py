"""Workflows: straight-line generators that yield the requests they wait for.

A workflow keeps no state outside its stored results, so a run resumes by replaying it.
"""

from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sweep.workflow.tasks import Arguments, TaskType


class Batching(NamedTuple):
    """How the missing items of a request are divided into tasks. It affects no result."""

    items_per_task: int
    estimate_cost: Callable[[int], float]  # core-seconds for a task with that many items


@dataclass(eq=False, slots=True)
class Request[A: Arguments, R]:
    """A result that a workflow needs. `result` is set once it is available."""

    task_type: TaskType[A, R]
    arguments: A
    cost: float | Batching  # core-seconds, or the batching of `items`
    items: np.ndarray | None = None
    result: R | None = None


type Workflow[T] = Generator[list[Request[Any, Any]], None, T]


def await_requests[A: Arguments, R](requests: list[Request[A, R]]) -> Workflow[list[R]]:
    """Wait for every request, and return their results in order."""
    pending = requests
    while pending := [request for request in pending if request.result is None]:
        yield pending
    return [request.result for request in requests if request.result is not None]


def await_tasks[A: Arguments, R](task_type: TaskType[A, R], arguments: Iterable[A], cost: float) -> Workflow[list[R]]:
    """Run `task_type` once per argument record. `cost` is the estimated core-seconds of each."""
    return await_requests([Request(task_type, record, cost) for record in arguments])


def await_task[A: Arguments, R](task_type: TaskType[A, R], arguments: A, cost: float) -> Workflow[R]:
    """Run one task of an estimated `cost` in core-seconds."""
    (result,) = yield from await_tasks(task_type, [arguments], cost)
    return result


def await_items[A: Arguments, R](
    task_type: TaskType[A, R], arguments: A, items: np.ndarray, batching: Batching
) -> Workflow[R]:
    """Run an itemized task type on those rows of `items` that have no stored result, and return the rows of all."""
    (result,) = yield from await_requests([Request(task_type, arguments, batching, items)])
    return result


def gather[T](workflows: Iterable[Workflow[T]]) -> Workflow[list[T]]:
    """Advance independent workflows concurrently, and return their results in order."""
    running = dict(enumerate(workflows))
    results: dict[int, T] = {}
    while running:
        requests: list[Request[Any, Any]] = []
        for index, workflow in list(running.items()):
            try:
                requests += next(workflow)
            except StopIteration as stop:
                results[index] = stop.value
                del running[index]
        if requests:
            yield requests
    return [results[index] for index in sorted(results)]


def gather_named[T](workflows: Mapping[str, Workflow[T]]) -> Workflow[dict[str, T]]:
    """Like `gather`, for workflows and results by name."""
    results = yield from gather(workflows.values())
    return dict(zip(workflows, results, strict=True))


def gather_pair[T, U](first: Workflow[T], second: Workflow[U]) -> Workflow[tuple[T, U]]:
    """Like `gather`, for two workflows with different result types."""
    workflows: list[Workflow[Any]] = [first, second]
    first_result, second_result = yield from gather(workflows)
    return first_result, second_result
