"""A run's committed results: a numbered sequence of immutable files, in which the first result for a key stands.

Each number is written once, so concurrent coordinators agree on one history. A late copy of a task, perhaps from
another CPU type, cannot change a result that later tasks were built on.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sweep.storage.checkpoints import Checkpoint, read_checkpoint, read_header, write_checkpoint
from sweep.storage.progress import ProgressCounters, StoredProgress
from sweep.storage.run_directory import FORMAT_VERSION, RunDirectory
from sweep.storage.task_batches import TaskBatch, get_commit_path, list_task_batches
from sweep.workflow.result_index import Entry, ResultIndex

COMPUTED, REUSED, MIGRATED = "computed", "reused", "migrated"  # the origins of a commit


class EntryGroup(NamedTuple):
    """Entries, with the versions of the libraries that computed them."""

    versions: dict[str, str]
    entries: list[Entry]


class ResultStore:
    """Keeps `index` and `counters` in step with the commits of `run`, and adds commits."""

    def __init__(self, run: RunDirectory) -> None:
        self.run, self.index, self.counters = run, ResultIndex(), ProgressCounters()
        self.origins: set[str] = set()
        self.next_number = 0

    def refresh(self) -> None:
        """Load the commits that appeared since the last call. A corrupt one is quarantined."""
        stop = max([self.next_number, *(_get_number(path) + 1 for path in _list_commit_paths(self.run))])
        # On a network file system a directory listing can be stale, so the next name is also looked up directly.
        while self.next_number < stop or get_commit_path(self.run, self.next_number).exists():
            if commit := read_checkpoint(get_commit_path(self.run, self.next_number), quarantine=True):
                for group in _parse_commit(commit):
                    self.index.add(group.entries, is_reused=commit.header["origin"] == REUSED)
                self.counters += ProgressCounters.from_header(commit.header["counters"])
                self.origins.add(commit.header["origin"])
            self.next_number += 1

    def commit_batch(self, batch: TaskBatch, task_count: int) -> list[int]:
        """Commit `batch` if each of its tasks has a valid result. Otherwise return the indices of those without."""
        parts = batch.read_parts(quarantine=True)
        done = {index for part in parts for index in part.header["tasks"]}
        missing = [index for index in range(task_count) if index not in done]
        if not missing:
            self._write_commit(_group_parts(parts), batch.read_counters(), COMPUTED, batch.read_manifest())
        return [] if batch.is_committed() else missing

    def commit_finished_tasks(self, batch: TaskBatch) -> None:
        """Commit `batch` with the results that it has. Its other tasks become part of the next batch."""
        parts = batch.read_parts(quarantine=True)
        counters = ProgressCounters.from_parts(None, [part.header for part in parts])
        self._write_commit(_group_parts(parts), counters, COMPUTED, batch.read_manifest())

    def close_other_batches(self, current: TaskBatch | None) -> bool:
        """Remove the batches before `current`. Returns True if one held results that had to be committed first.

        That happens when the same results are now batched otherwise, as after `--reuse` or an upgrade.
        """
        for batch in list_task_batches(self.run):
            if batch != current and batch.number <= self.next_number:
                parts = batch.read_parts(quarantine=True)
                if groups := self.select_new(_group_parts(parts)):
                    counters = ProgressCounters.from_parts(None, [part.header for part in parts])
                    self._write_commit(groups, counters, COMPUTED, batch.read_manifest())
                    return True
                batch.remove()
        return False

    def import_entries(self, groups: list[EntryGroup], origin: str) -> None:
        """Commit the entries that the store lacks, which were computed elsewhere."""
        self.refresh()
        while (new_groups := self.select_new(groups)) or origin not in self.origins:
            self._write_commit(new_groups, ProgressCounters(), origin, None)
            self.refresh()  # a concurrent commit may have taken the number

    def select_new(self, groups: list[EntryGroup]) -> list[EntryGroup]:
        """Return `groups` without the entries that are already indexed."""
        filtered = (
            EntryGroup(versions, [entry for entry in entries if not self.index.contains(entry)])
            for versions, entries in groups
        )
        return [group for group in filtered if group.entries]

    def _write_commit(
        self, groups: list[EntryGroup], counters: ProgressCounters, origin: str, manifest: dict[str, Any] | None
    ) -> None:
        self.run.require_present()
        header = {"origin": origin, "stage": manifest and manifest["stage"], "counters": counters.to_header()}
        write_checkpoint(get_commit_path(self.run, self.next_number), header, groups)


def read_entries(run: RunDirectory) -> Iterator[tuple[EntryGroup, str]]:
    """Yield every valid result of `run`, committed ones first, with its origin. Changes nothing."""
    # Parts are read first, so that a batch which is committed meanwhile is not missed.
    parts = [part for batch in list_task_batches(run) for part in batch.read_parts()]
    for path in _list_commit_paths(run):
        if path.suffix == ".commit" and (commit := read_checkpoint(path)):
            yield from ((group, commit.header["origin"]) for group in _parse_commit(commit))
    yield from ((group, COMPUTED) for group in _group_parts(parts))


def read_commit_headers(run: RunDirectory) -> list[dict[str, Any]]:
    """Return each valid commit's `origin`, `stage` and `counters`, oldest first."""
    headers = (read_header(path) for path in _list_commit_paths(run) if path.suffix == ".commit")
    return [header for header in headers if header is not None]


def read_progress(run: RunDirectory) -> StoredProgress:
    """Return the progress of `run` from headers alone. Changes nothing."""
    headers = read_commit_headers(run)
    counters = sum((ProgressCounters.from_header(header["counters"]) for header in headers), ProgressCounters())
    if (run.read_header() or {}).get("format_version", FORMAT_VERSION) < FORMAT_VERSION:
        from sweep.storage import migrations

        old = migrations.read_progress(run, is_migrated=bool(headers))
        if not headers:
            return old
        counters += replace(old.counters, cost_done=0.0, cost_known=0.0, seconds=0.0)
    for batch in reversed(list_task_batches(run)):
        if not batch.is_committed() and (manifest := batch.read_manifest()):
            return StoredProgress(counters + batch.read_counters(), manifest["stage"], manifest["expected_cost"])
    return StoredProgress(counters)


def _list_commit_paths(run: RunDirectory) -> list[Path]:
    """Return the commits in order, quarantined ones included: their numbers are never used again."""
    return sorted(run.commits.glob("[0-9]" * 6 + ".commit*"))


def _get_number(path: Path) -> int:
    return int(path.name.partition(".")[0])


def _parse_commit(commit: Checkpoint) -> list[EntryGroup]:
    return [EntryGroup(versions, [Entry(*values) for values in entries]) for versions, entries in commit.payload]


def _group_parts(parts: list[Checkpoint]) -> list[EntryGroup]:
    """Return the entries of one or more batches' parts, grouped by library versions."""
    groups: dict[tuple, EntryGroup] = {}
    for header, entries in parts:
        group = groups.setdefault(tuple(header["versions"].items()), EntryGroup(header["versions"], []))
        group.entries.extend(Entry(*values) for values in entries)
    return list(groups.values())
