"""Advances a workflow as far as the available results allow, and batches what is missing into tasks."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, cast

from sweep.records import from_dict
from sweep.workflow.combinators import Batching, Request, Workflow
from sweep.workflow.context import Context
from sweep.workflow.keys import KeyBuilder, ResultKey
from sweep.workflow.result_index import Entry, Location, ResultIndex, assemble_rows
from sweep.workflow.serialization import deserialize
from sweep.workflow.tasks import Task, dispatch_task


@dataclass
class Usage:
    """The results that a replay has requested, by stage. An item counts as one result."""

    requested: Counter[str] = field(default_factory=Counter)
    reused: Counter[str] = field(default_factory=Counter)
    reused_cost: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # core-seconds


class Replay[T]:
    """Runs `workflow` against `index`. Once `advance` returns no tasks, `result` is the workflow's result."""

    def __init__(self, context: Context, workflow: Workflow[T], index: ResultIndex) -> None:
        self.index = index
        self.usage = Usage()
        self.result: T
        self._workflow, self._key_builder = workflow, KeyBuilder(context)
        self._keys: dict[Request[Any, Any], ResultKey] = {}
        self._waiting: list[Request[Any, Any]] = []
        self._is_finished = False

    def resolve(self) -> bool:
        """Advance the workflow as far as the indexed results allow, and return whether it has finished."""
        blocked = self._resolve(self._waiting)
        while not self._is_finished:
            try:
                self._waiting = next(self._workflow)
            except StopIteration as stop:
                self.result, self._is_finished, self._waiting = stop.value, True, []
                break
            new_requests = [request for request in self._waiting if request not in blocked]
            newly_blocked = self._resolve(new_requests)
            blocked |= newly_blocked
            if len(newly_blocked) == len(new_requests):
                break
        return self._is_finished

    def advance(self) -> list[Task]:
        """Return the tasks that can run now. They depend on the indexed results alone, not on their history."""
        self.resolve()
        tasks = (task for request in self._waiting for task in self._create_tasks(request))
        # Two stages may request the same result.
        unique = {(task.key, None if task.items is None else task.items.tobytes()): task for task in tasks}
        return list(unique.values())

    def resolve_partially[R](self, request: Request[Any, R]) -> tuple[list[int], R | None]:
        """Return the indices of the available items of a pending `request`, and their results if there are any."""
        locations = self.index.locate(self._keys[request].key, request.items)
        indices = [index for index, location in enumerate(locations) if location]
        available = [location for location in locations if location]
        return indices, from_dict(request.task_type.result_type, assemble_rows(available)) if available else None

    def _resolve(self, requests: list[Request[Any, Any]]) -> set[Request[Any, Any]]:
        """Set the result of each request that has one, and return the others."""
        blocked = set()
        for request in requests:
            key = self._keys.pop(request, None)
            is_new = key is None
            key = key or self._key_builder.compute_key(request.task_type, request.arguments)
            locations = self.index.locate(key.key, request.items)
            if is_new:
                self._count_usage(request, locations)
            if None in locations:
                self._keys[request] = key
                blocked.add(request)
                continue
            available = cast(list[Location], locations)
            fields = deserialize(available[0].entry.result) if request.items is None else assemble_rows(available)
            request.result = from_dict(request.task_type.result_type, fields)
        return blocked

    def _count_usage(self, request: Request[Any, Any], locations: list[Location | None]) -> None:
        stage, cost = request.task_type.stage, request.cost
        self.usage.requested[stage] += len(locations)
        if reused_count := sum(location.is_reused for location in locations if location):
            self.usage.reused[stage] += reused_count
            self.usage.reused_cost[stage] += cost.estimate_cost(reused_count) if isinstance(cost, Batching) else cost

    def _create_tasks(self, request: Request[Any, Any]) -> list[Task]:
        key, task_type, cost = self._keys[request], request.task_type, request.cost
        if not isinstance(cost, Batching):
            return [Task(task_type.identifier, task_type.stage, float(cost), *key, None)]
        assert request.items is not None
        missing = [index for index, location in enumerate(self.index.locate(key.key, request.items)) if not location]
        return [
            Task(
                task_type.identifier,
                task_type.stage,
                float(cost.estimate_cost(len(indices))),
                *key,
                request.items[list(indices)],
            )
            for indices in batched(missing, cost.items_per_task, strict=False)
        ]


def run_serially[T](context: Context, workflow: Workflow[T], index: ResultIndex | None = None) -> T:
    """Run `workflow` in this process, with its results in memory: the reference for every back end."""
    replay = Replay(context, workflow, ResultIndex() if index is None else index)
    while tasks := replay.advance():
        replay.index.add([Entry(task.key, task.scope, task.items, dispatch_task(context, task)) for task in tasks])
    return replay.result
