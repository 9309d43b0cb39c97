"""Empty tasks through the coordinator, a pool of two processes and the checkpoints."""

import time
from contextlib import closing
from pathlib import Path

from benchmarks.harness import create_context, write_small_table
from sweep.execution.backends.local import LocalPool
from sweep.execution.coordinator import Coordinator
from sweep.execution.driver import PoolBackend, drive_coordinator
from sweep.execution.task_loop import TaskRunner
from sweep.records import record, stored
from sweep.storage.attempts import Attempt
from sweep.storage.run_directory import RunDirectory
from sweep.workflow.combinators import await_tasks
from sweep.workflow.context import Context
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import define_task


@record
class EmptyArguments:
    split: SplitId = stored("split")
    number: int = stored("number")


@record
class EmptyResult:
    pass


class RegisteringIdentifier(str):
    """Unpickling it imports this module, which registers the task type in the worker."""

    def __reduce__(self) -> tuple:
        return get_identifier, ()


def get_identifier() -> str:
    return "empty"


@define_task(RegisteringIdentifier("empty"), version=1, stage="empty")
def run_empty_task(context: Context, arguments: EmptyArguments) -> EmptyResult:
    """Do nothing."""
    return EmptyResult()


def main(directory: Path) -> None:
    context = create_context({"data": write_small_table(directory), "run": {"checkpoint_seconds": 1.0}})
    for task_count in (10_000, 100_000):
        run, start = RunDirectory(directory / str(task_count)), time.perf_counter()
        run.checkpoints.mkdir(parents=True)
        arguments = [EmptyArguments(SplitId(0), number) for number in range(task_count)]
        coordinator = Coordinator(run, context, await_tasks(run_empty_task, arguments, 1e-6), lambda: 0.0)
        with closing(LocalPool(context, 2)) as pool:
            attempt = Attempt.create(run, "local", 2)
            drive_coordinator(coordinator, PoolBackend(TaskRunner(pool, attempt, 1.0)), attempt)
        rate = task_count / (time.perf_counter() - start)
        sizes = [path.stat().st_size for path in run.path.rglob("*") if path.is_file()]
        task_bytes = sum(sizes) / task_count
        print(f"{task_count:,} tasks: {rate:,.0f} a second; {task_bytes:.1f} bytes each, in {len(sizes)} files")
