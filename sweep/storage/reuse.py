"""Copies an earlier run's results into a new one, and records where they came from. The source is only read."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sweep.config.study import Study, list_changes
from sweep.errors import RunError
from sweep.records import from_dict, record, stored, to_dict
from sweep.storage.checkpoints import read_header, write_checkpoint
from sweep.storage.result_store import REUSED, EntryGroup, ResultStore, read_entries
from sweep.storage.run_directory import FORMAT_VERSION, RunDirectory
from sweep.storage.snapshot import load_context, parse_stored_study
from sweep.workflow.context import Context
from sweep.workflow.keys import compute_scope
from sweep.workflow.result_index import ResultIndex
from sweep.workflow.serialization import serialize


@record
class ReusedRun:
    """A run that was reused, directly or through another. If it `was_finished`, its test results could be seen."""

    name: str = stored("name")  # of its directory
    was_finished: bool = stored("was_finished")
    study: dict[str, Any] = stored("study")
    data_sha256: str = stored("data_sha256")

    def list_changes(self, study: Study, data_sha256: str) -> dict[str, tuple[Any, Any]]:
        """Return the (old, new) values by dotted key where `study` and its table differ from this run's."""
        changes = list_changes(parse_stored_study(self.study).get_immutable_settings(), study.get_immutable_settings())
        if data_sha256 != self.data_sha256:
            changes["data (SHA-256)"] = (self.data_sha256[:12], data_sha256[:12])
        return changes


def open_sources(paths: str | Path | Iterable[str | Path]) -> list[RunDirectory]:
    """Return the runs at one or more `paths`. Raises InputError if one is not a run."""
    paths = [paths] if isinstance(paths, str | Path) else paths
    return [RunDirectory.open_existing(Path(path).expanduser()) for path in paths]


def import_runs(run: RunDirectory, context: Context, paths: str | Path | Iterable[str | Path]) -> None:
    """Commit to `run` the results of the runs at `paths` that were computed from the same training rows.

    Repeating the call, or resuming it after a kill, changes nothing more.
    """
    sources = [source for source in open_sources(paths) if not source.path.samefile(run.path)]
    if not sources:
        return
    for source in sources:
        for reused in (*list_reused_runs(source), *_describe_source(source)):
            content = to_dict(reused)
            write_checkpoint(run.checkpoints / "reused" / hashlib.sha256(serialize(content)).hexdigest()[:16], content)
    store = ResultStore(run)
    for source in sources:
        store.import_entries(read_reusable_entries(source, context), REUSED)


def read_reusable_entries(source: RunDirectory, context: Context) -> list[EntryGroup]:
    """Return the results of `source` that belong to an outer fold of `context`. Other patients' results stay behind."""
    scopes = {compute_scope(context, outer) for outer in range(context.final + 1)}
    groups = [group for group, _ in read_entries(source)]
    if _has_format_1(source):
        groups += _convert_format_1(source)
    return [EntryGroup(versions, [entry for entry in entries if entry.scope in scopes]) for versions, entries in groups]


def load_index(run: RunDirectory, context: Context) -> ResultIndex:
    """Return every saved result of `run`, committed or not. Changes nothing."""
    index = ResultIndex()
    for group, origin in read_entries(run):
        index.add(group.entries, is_reused=origin == REUSED)
    if _has_format_1(run):
        from sweep.storage.migrations import convert_results

        index.add(convert_results(run, context).entries)
    return index


def list_reused_runs(run: RunDirectory) -> list[ReusedRun]:
    """Return the runs that `run` reused, by name."""
    headers = filter(None, map(read_header, (run.checkpoints / "reused").glob("[0-9a-f]" * 16)))
    reused = [from_dict(ReusedRun, header) for header in headers]
    return sorted(reused, key=lambda source: (source.name, source.was_finished, repr(source.study)))


def _describe_source(source: RunDirectory) -> list[ReusedRun]:
    header = source.read_header()
    was_finished = source.read_output_manifest().is_complete
    return [] if header is None else [ReusedRun(source.path.name, was_finished, header["study"], header["data_sha256"])]


def _has_format_1(run: RunDirectory) -> bool:
    header = run.read_header()
    return header is not None and header["format_version"] < FORMAT_VERSION


def _convert_format_1(source: RunDirectory) -> list[EntryGroup]:
    from sweep.storage.migrations import convert_results

    try:
        return [convert_results(source, load_context(source))]
    except RunError:  # without its snapshot, a format 1 result cannot be identified
        return []
