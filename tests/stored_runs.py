"""Runs a study through the real storage in this process, without workers or a report."""

import io
from collections import Counter

import h5py
from support import merge_studies

from sweep.config.study import parse_study
from sweep.execution.coordinator import Coordinator
from sweep.results.writer import serialize_results
from sweep.stages.pipeline import Pipeline
from sweep.storage.reuse import import_runs
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import start_or_resume
from sweep.workflow.tasks import dispatch_task

TINY = {
    "data": {"path": "frame", "outcome": "died", "id": "patient"},
    "folds": {"outer": 2, "inner": 2},
    "grid": {"hidden": [0, 2], "weight_decay": [1, 3], "ensemble": [1, 2]},
    "training": {"iterations": 15},
    "bootstrap": {"samples": 8},
    "rivals": {"models": ["logistic"]},
}


class StoredRun:
    """`executed` counts the results that this object computed, by task kind."""

    def __init__(self, path, table, *studies, reuse=()):
        self.run, self.executed = RunDirectory(path), Counter()
        self.context = start_or_resume(self.run, parse_study(merge_studies(TINY, *studies)), table)
        import_runs(self.run, self.context, reuse)

    def execute(self, max_tasks=float("inf")):
        """Run the study, or only `max_tasks` tasks of it. Returns the datasets of results.h5 if it finished."""
        coordinator = Coordinator(self.run, self.context, Pipeline(self.context).run(), lambda: 0.0)
        for batch, tasks, missing in coordinator:
            indices = missing[: int(min(max_tasks, len(missing)))]
            batch.save_results(tasks, {index: dispatch_task(self.context, tasks[index]) for index in indices}, 0, 0.0)
            for index in indices:
                self.executed[tasks[index].kind] += 1 if tasks[index].items is None else len(tasks[index].items)
            if (max_tasks := max_tasks - len(indices)) == 0:
                return None
        return read_arrays(io.BytesIO(serialize_results(self.context, coordinator.result, "")))


def read_arrays(source):
    """Read every dataset of an HDF5 file in a form that compares bitwise."""
    with h5py.File(source) as file:
        names = []
        file.visit(names.append)
        arrays = {name: file[name][...] for name in names if isinstance(file[name], h5py.Dataset)}
    return {name: array.tolist() if array.dtype == object else array.tobytes() for name, array in arrays.items()}


def list_differences(first, second):
    assert len(first) > 30
    return sorted(name for name in first | second if first.get(name) != second.get(name))


def read_tree(directory):
    """Return the content of every file under `directory`, by relative path."""
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
