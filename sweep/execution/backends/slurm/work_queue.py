"""The chunks of a batch, which jobs claim as they become free. A job that starts late therefore delays nothing.

Claims only prevent duplicate work. A claim that is lost, or granted twice, changes no result.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweep.storage.atomic import write_atomic
from sweep.storage.attempts import Attempt
from sweep.storage.task_batches import TaskBatch


@dataclass(frozen=True)
class WorkQueue:
    """`chunks` holds task indices of `batch`. `directory` holds them too, and one empty file per claimed chunk."""

    directory: Path
    batch: TaskBatch
    chunks: list[list[int]]

    @classmethod
    def create(cls, attempt: Attempt, batch: TaskBatch, chunks: list[list[int]]) -> WorkQueue:
        """Store a queue that replaces the attempt's earlier ones."""
        attempt.run.require_present()
        previous = _list_directories(attempt)
        number = int(previous[-1].suffix[1:]) + 1 if previous else 0
        directory = attempt.job_directory / f"queue.{number:06}"
        write_atomic(directory / "chunks.json", json.dumps({"batch": batch.name, "chunks": chunks}).encode())
        for path in previous:
            shutil.rmtree(path, ignore_errors=True)
        return cls(directory, batch, chunks)

    @classmethod
    def read_latest(cls, attempt: Attempt) -> WorkQueue | None:
        for directory in _list_directories(attempt)[-1:]:
            with suppress(FileNotFoundError, ValueError):
                content = json.loads((directory / "chunks.json").read_bytes())
                return cls(directory, TaskBatch(attempt.run, content["batch"]), content["chunks"])
        return None

    def list_unclaimed_chunks(self) -> list[int]:
        claimed = {path.stem for path in self.directory.glob("*.claim")}
        return [number for number in range(len(self.chunks)) if str(number) not in claimed]

    def list_unclaimed_tasks(self) -> list[int]:
        return [index for number in self.list_unclaimed_chunks() for index in self.chunks[number]]

    def claim_tasks(self) -> Iterator[int]:
        """Yield task indices, and claim the next free chunk whenever the last is used up."""
        for number in self.list_unclaimed_chunks():
            try:
                (self.directory / f"{number}.claim").touch(exist_ok=False)  # O_EXCL, which is atomic on NFS too
            except FileExistsError:
                continue
            except FileNotFoundError:  # a newer queue has replaced this one
                return
            yield from self.chunks[number]


def remove_work_queues(attempt: Attempt) -> None:
    for path in _list_directories(attempt):
        shutil.rmtree(path, ignore_errors=True)


def _list_directories(attempt: Attempt) -> list[Path]:
    return sorted(attempt.job_directory.glob("queue.*"))
