"""The worker side of every back end."""

import os
import signal
import time
import traceback
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import sweep.stages.pipeline  # noqa: F401  (registers the task types)
from sweep.errors import InputError
from sweep.networks.engines.registry import get_engine_provider
from sweep.storage.attempts import Failure
from sweep.threads import SINGLE_THREAD_ENVIRONMENT
from sweep.workflow import tasks
from sweep.workflow.context import Context

COORDINATOR_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)  # workers block these

_context: Context


class TaskResult(NamedTuple):
    """A task's serialized result or its failure, and the seconds that it took."""

    result: bytes | Failure
    seconds: float


def initialize_worker(context: Context, worker_index: int) -> None:
    """Prepare this process for `run_task`. `worker_index` counts the workers on this machine, and selects the GPU."""
    global _context
    _context = context
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # for libraries that are not loaded yet
    threadpool_limits(1)
    get_engine_provider(context.study.training).select_device(worker_index)


def run_task(task: tasks.Task) -> TaskResult:
    """Run `task`. An exception is returned as a `Failure`."""
    try:
        if uses_engine(task):
            get_engine_provider(_context.study.training).load()  # import and compile outside the task's timing
        start = time.perf_counter()
        return TaskResult(tasks.dispatch_task(_context, task), time.perf_counter() - start)
    except Exception as error:
        is_input_error = isinstance(error, InputError)
        message = str(error) if is_input_error else f"{type(error).__name__} in {task.kind}: {error}"
        return TaskResult(Failure(message, traceback.format_exc(), is_input_error), 0.0)


def uses_engine(task: tasks.Task) -> bool:
    """Return whether `task` trains networks with the study's engine, and so on its device."""
    return "training" in tasks.TASK_TYPES[task.kind].settings
