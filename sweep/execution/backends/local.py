"""A pool of processes on this machine.

Each worker has its own connection, so its death always shows as an end of file. The workers of a ProcessPoolExecutor
share one, and a worker that is killed while sending a result leaves that pool blocked forever.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue

from sweep.execution.worker import COORDINATOR_SIGNALS, TaskResult, initialize_worker, run_task
from sweep.threads import SINGLE_THREAD_ENVIRONMENT
from sweep.workflow.context import Context
from sweep.workflow.tasks import Task

# multiprocessing.Process would import the user's script again, and its three file descriptors per worker exceed the
# usual limit of 1,024 on a large node.
WORKER_SCRIPT = (
    f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve_tasks; serve_tasks(*map(int, sys.argv[1:3]))"
)


class LocalPool:
    """`worker_count` processes, which start with the first task. Dispatch threads send tasks and await results."""

    can_retry = True
    overlaps_batches = False  # with few workers, the end of a batch is too short to be worth more commits

    def __init__(self, context: Context, worker_count: int) -> None:
        self.context, self.worker_count = context, worker_count
        self.capacity = 2 * worker_count + 1  # so that each worker's next task is already queued
        self._processes: list[subprocess.Popen[bytes]] = []
        self._exit_stack = ExitStack()

    def submit(self, task: Task) -> Future[TaskResult]:
        if not self._processes:
            self._start_workers()
        return self._dispatch_threads.submit(self._send_task, task)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        self._processes.clear()
        self._exit_stack.close()

    def _start_workers(self) -> None:
        parent_death_pipe, _ = map(self._exit_stack.enter_context, Pipe(duplex=False))
        with _block_signals():
            connections = [self._start_worker(index, parent_death_pipe) for index in range(self.worker_count)]
        self._idle_connections: SimpleQueue[Connection] = SimpleQueue()
        self._dispatch_threads = ThreadPoolExecutor(self.worker_count)
        self._exit_stack.callback(self._dispatch_threads.shutdown, cancel_futures=True)
        serialized_context = pickle.dumps(replace(self.context))  # the copy has no cached splits
        for connection in connections:
            self._dispatch_threads.submit(self._send_context, connection, serialized_context)

    def _start_worker(self, worker_index: int, parent_death_pipe: Connection) -> Connection:
        parent_end, child_end = Pipe()
        self._exit_stack.enter_context(parent_end)
        with child_end:
            process = subprocess.Popen(
                [sys.executable, "-c", WORKER_SCRIPT, *map(str, [child_end.fileno(), worker_index, *sys.path])],
                stdin=parent_death_pipe.fileno(),
                pass_fds=[child_end.fileno()],
                env=os.environ | SINGLE_THREAD_ENVIRONMENT,
            )
        self._processes.append(self._exit_stack.enter_context(process))
        return parent_end

    def _send_context(self, connection: Connection, serialized_context: bytes) -> None:
        with suppress(OSError):  # the worker is dead, which its first task reports
            connection.send_bytes(serialized_context)
        self._idle_connections.put(connection)

    def _send_task(self, task: Task) -> TaskResult:
        connection = self._idle_connections.get()
        try:
            connection.send(task)
            return connection.recv()
        except (EOFError, OSError) as error:
            raise BrokenExecutor from error
        finally:
            self._idle_connections.put(connection)


@contextmanager
def _block_signals() -> Iterator[None]:
    """Workers inherit the signal mask. Only the coordinator handles these signals, after saving its results."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, COORDINATOR_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def serve_tasks(file_descriptor: int, worker_index: int) -> None:
    """Run a worker process. Its standard input is the parent-death pipe, which closes if the coordinator dies."""

    def exit_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    with Connection(file_descriptor) as coordinator, suppress(EOFError, ConnectionError):
        initialize_worker(coordinator.recv(), worker_index)
        while True:
            coordinator.send(run_task(coordinator.recv()))
