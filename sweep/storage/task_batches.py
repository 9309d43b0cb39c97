"""A batch of tasks that are being run: a directory with their manifest, and the parts that workers save."""

import hashlib
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.storage.checkpoints import Checkpoint, read_checkpoint, read_header, write_checkpoint
from sweep.storage.progress import ProgressCounters
from sweep.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from sweep.workflow.tasks import Task

LIBRARIES = ("ann-sweep", "numpy", "scipy", "numba", "llvmlite", "scikit-learn", "pandas", "h5py", "torch")


@cache
def get_library_versions() -> dict[str, str]:
    """Return the installed versions of the libraries that can affect a result."""
    versions = {}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def get_commit_path(run: RunDirectory, number: int) -> Path:
    """Return the path of the run's commit `number`."""
    return run.commits / f"{number:06}.commit"


def get_main_stage(tasks: list[Task]) -> str:
    """Return the stage that names a batch: the search if it has a task there, else the costliest stage."""
    costs: defaultdict[str, float] = defaultdict(float)
    for task in tasks:
        costs[task.stage] += task.cost
    return "search" if "search" in costs else max(costs, key=costs.__getitem__)


@dataclass(frozen=True)
class TaskBatch:
    """`name` is the number of the commit that will hold the results, then a digest of the tasks."""

    run: RunDirectory
    name: str

    @classmethod
    def from_tasks(cls, run: RunDirectory, number: int, tasks: list[Task]) -> TaskBatch:
        """Return the batch of `tasks`. Coordinators in the same state derive the same name."""
        digest = hashlib.sha256()
        for task in tasks:
            digest.update(task.key if task.items is None else task.key + task.items.tobytes())
        return cls(run, f"{number:06}-{digest.hexdigest()[:16]}")

    @property
    def number(self) -> int:
        return int(self.name.partition("-")[0])

    @property
    def directory(self) -> Path:
        return self.run.pending / self.name

    def is_committed(self) -> bool:
        """Return whether the batch is closed, by this process or another. Its tasks need not run then."""
        return get_commit_path(self.run, self.number).exists()

    def write_manifest(self, tasks: list[Task], expected_cost: float) -> None:
        """Store the tasks for other jobs, with the run's `expected_cost` in core-seconds, unless already stored."""
        if read_checkpoint(self.directory / "manifest", quarantine=True) is None:
            self.run.require_present()
            header = {
                "tasks": len(tasks),
                "cost": sum(task.cost for task in tasks),
                "stage": get_main_stage(tasks),
                "expected_cost": expected_cost,
            }
            self._write("manifest", header, tasks)

    def read_manifest(self) -> dict[str, Any] | None:
        """Return the manifest's header: `tasks`, `cost`, `stage` and `expected_cost`."""
        return read_header(self.directory / "manifest")

    def read_tasks(self) -> list[Task] | None:
        """Return the tasks, or None if the manifest is absent or corrupt."""
        from sweep.workflow.tasks import Task

        checkpoint = read_checkpoint(self.directory / "manifest")
        return None if checkpoint is None else [Task(*values) for values in checkpoint.payload]

    def save_results(self, tasks: list[Task], results: dict[int, bytes], attempt: int, seconds: float) -> None:
        """Save serialized `results`, by index into the batch's `tasks`, that took workers `seconds` in all."""
        self.run.require_present()
        if self.is_committed():
            return
        header = {
            "tasks": list(results),
            "attempt": attempt,
            "cost": sum(tasks[index].cost for index in results),
            "seconds": seconds,
            "versions": get_library_versions(),
        }
        entries = [
            (tasks[index].key, tasks[index].scope, tasks[index].items, result) for index, result in results.items()
        ]
        self._write(f"{uuid.uuid4().hex}.part", header, entries)

    def list_done_indices(self) -> set[int]:
        """Return the indices of the tasks with a saved result, from the parts' headers alone."""
        return {index for header in self._read_part_headers() for index in header["tasks"]}

    def read_counters(self) -> ProgressCounters:
        """Return the progress of this batch, from headers alone."""
        return ProgressCounters.from_parts(self.read_manifest(), self._read_part_headers())

    def read_parts(self, *, quarantine: bool = False) -> list[Checkpoint]:
        """Return the valid parts. Each payload lists the entries of the tasks in its header."""
        parts = (read_checkpoint(path, quarantine=quarantine) for path in self._list_part_paths())
        return [part for part in parts if part is not None]

    def remove(self) -> None:
        """Delete the manifest and the parts, once their results are committed. Quarantined files stay."""
        for path in (*self._list_part_paths(), self.directory / "manifest"):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.directory.rmdir()

    def _write(self, name: str, header: dict[str, Any], payload: Any) -> None:
        try:
            write_checkpoint(self.directory / name, header, payload)
        except FileNotFoundError:  # another process may just have committed the batch and removed its directory
            self.run.require_present()
            if not self.is_committed():
                raise

    def _list_part_paths(self) -> list[Path]:
        return sorted(self.directory.glob("*.part"))

    def _read_part_headers(self) -> list[dict[str, Any]]:
        return [header for header in map(read_header, self._list_part_paths()) if header is not None]


def list_task_batches(run: RunDirectory) -> list[TaskBatch]:
    """Return the batches that have a directory, oldest first."""
    return [TaskBatch(run, path.name) for path in sorted(run.pending.glob("[0-9]" * 6 + "-*"))]
