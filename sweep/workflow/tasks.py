"""Typed tasks. A task type has a stored identifier, an algorithm version, and argument and result records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, get_type_hints

import numpy as np

from sweep.records import from_dict, to_dict
from sweep.workflow.context import Context
from sweep.workflow.serialization import deserialize, serialize
from sweep.workflow.splits import SplitId


class Arguments(Protocol):
    """A task's argument record. The task may read only the rows of `split`."""

    @property
    def split(self) -> SplitId: ...


@dataclass(frozen=True, eq=False)
class TaskType[A: Arguments, R]:
    """A function from a context and an argument record `A` to a result record `R`.

    An *itemized* function also takes `items`, an array with one row per independent unit of work, and every field of
    its result has one row per item. An item's result must not depend on the other items.

    `identifier` and `version` enter the result's key, so `version` must be raised whenever results change.
    `settings` lists the study tables or keys that the function reads, beyond the seed and the encoding.
    """

    identifier: str
    version: int
    stage: str
    settings: tuple[str, ...]
    function: Callable[..., R]
    argument_type: type[A]
    result_type: type[R]


class Task(NamedTuple):
    """One call of a task type, as plain data."""

    kind: str  # the task type's identifier
    stage: str
    cost: float  # estimated seconds on one core
    key: bytes  # digest of all that the result depends on, except `items`
    scope: bytes  # digest of the outer fold's training rows
    arguments: bytes
    items: np.ndarray | None


TASK_TYPES: dict[str, TaskType[Any, Any]] = {}


class TaskDecorator(NamedTuple):
    """Registers a function as a task type. The annotations of `arguments` and of the result name its records."""

    identifier: str
    version: int
    stage: str
    settings: tuple[str, ...]

    def __call__[A: Arguments, R](
        self, function: Callable[[Context, A], R] | Callable[[Context, A, np.ndarray], R]
    ) -> TaskType[A, R]:
        hints = get_type_hints(function)
        task_type: TaskType[A, R] = TaskType(*self, function, hints["arguments"], hints["return"])
        TASK_TYPES[self.identifier] = task_type
        return task_type


def define_task(identifier: str, *, version: int, stage: str, settings: tuple[str, ...] = ()) -> TaskDecorator:
    """Return a decorator that registers a task type. See `TaskType` for the parameters."""
    return TaskDecorator(identifier, version, stage, settings)


def dispatch_task(context: Context, task: Task) -> bytes:
    """Run `task`, whose type must be registered, and return its serialized result."""
    task_type = TASK_TYPES[task.kind]
    arguments = from_dict(task_type.argument_type, deserialize(task.arguments))
    items = () if task.items is None else (task.items,)
    return serialize(to_dict(task_type.function(context, arguments, *items)))
