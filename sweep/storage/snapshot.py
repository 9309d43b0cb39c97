"""The input snapshot: a run's study, cohort and folds are frozen when it starts, and must match on resume."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from sweep.config.study import Study, list_changes, parse_study
from sweep.data.builtin import find_table
from sweep.data.cohort import Cohort
from sweep.data.folds import Folds, draw_folds
from sweep.data.readers.files import hash_table
from sweep.errors import InputError, RunError
from sweep.records import from_dict, to_dict
from sweep.stages.limits import check_study
from sweep.storage.atomic import write_atomic
from sweep.storage.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from sweep.storage.run_directory import FORMAT_VERSION, RunDirectory
from sweep.workflow.context import Context

if TYPE_CHECKING:
    import pandas as pd


class ChangedInputsError(InputError):
    """The study or the table differs from the one that a run was started with."""

    def __init__(
        self, run: RunDirectory, change: str, study_argument: str = "STUDY", command_name: str = "run"
    ) -> None:
        self.run, self.change = run, change
        new_path = next(path for index in range(2, 10**6) if not (path := Path(f"{run.path}-{index}")).exists())
        command = shlex.join(["sweep", command_name, study_argument, "-o", str(new_path), "--reuse", str(run.path)])
        super().__init__(
            f"{change}.\n{run.path} is left as it was. Undo the change to resume it, or start a new run that reuses "
            f"its results:\n  {command}"
        )


def read_context(study: Study, table: Path | pd.DataFrame) -> Context:
    """Read `table` and check `study` against it. Nothing is written."""
    from sweep.data.loading import load_cohort

    data = study.data.model_copy(update={"path": str(table)}) if isinstance(table, Path) else study.data
    frame = None if isinstance(table, Path) else table
    cohort = load_cohort(data, group=study.folds.group, by=study.folds.by, frame=frame)
    context = Context(study, cohort, draw_folds(cohort, study.folds, study.seed, study.data.horizon))
    check_study(context)
    return context


def start_or_resume(run: RunDirectory, study: Study, frame: pd.DataFrame | None = None) -> Context:
    """Return the context of `run`, writing its snapshot first if it has none. `frame` replaces the study's table.

    Raises ChangedInputsError if the run was started with another study or table.
    """
    run.require_usable()
    table = find_table(study.data.path) if frame is None else frame
    if (header := run.read_header()) is None:
        context, data_sha256 = read_context(study, table), hash_table(table)
        _check_existing_results(run, study, data_sha256)
    else:
        context, data_sha256 = None, hash_table(table)
        _require_same_study(run, header["study"], study)
        if data_sha256 != header["data_sha256"]:
            _reject_changed_table(run, study, table)

    if (snapshot := read_checkpoint(run.inputs, quarantine=True)) is None:
        context = context or read_context(study, table)
        header = {
            "format_version": FORMAT_VERSION,
            "study": study.to_portable_dict(),
            "data_sha256": data_sha256,
            "path": study.data.path,
        }
        write_checkpoint(run.inputs, header, {"cohort": to_dict(context.cohort), "inner": context.folds.inner})
        # A concurrent start may have written its snapshot first.
        return start_or_resume(run, study, frame)
    context = _build_context(study, snapshot)
    check_study(context)
    if snapshot.header["format_version"] < FORMAT_VERSION:
        from sweep.storage.migrations import migrate_run

        migrate_run(run, context)
    return context


def load_context(run: RunDirectory, mutable_tables: dict[str, Any] | None = None) -> Context:
    """Return the context from the snapshot alone, with the study's `mutable_tables` replaced. Changes nothing."""
    run.read_header()  # rejects a newer format
    snapshot = read_checkpoint(run.inputs)
    if snapshot is None:
        raise RunError(f"The input snapshot of {run.path} is missing or corrupt. Run the same study again.")
    settings = snapshot.header["study"] | run.read_output_manifest().metadata | (mutable_tables or {})
    return _build_context(parse_stored_study(settings, snapshot.header["path"]), snapshot)


def parse_stored_study(settings: dict[str, Any], table_path: str = "") -> Study:
    """Return the study that a run stored. Keys that are newer than the run take their defaults."""
    return parse_study(settings | {"data": settings["data"] | {"path": table_path}})


def _build_context(study: Study, snapshot: Checkpoint) -> Context:
    return Context(study, from_dict(Cohort, snapshot.payload["cohort"]), Folds(snapshot.payload["inner"]))


def _check_existing_results(run: RunDirectory, study: Study, data_sha256: str) -> None:
    """A run that lost its snapshot keeps its outputs only if they are of this study and table."""
    manifest = run.read_output_manifest()
    if manifest.is_intact(run.path, "results.h5"):
        import h5py

        with h5py.File(run.path / "results.h5", "r", locking=False) as file:
            _require_same_study(run, json.loads(file.attrs["study"]), study)
            if file.attrs["data_sha256"] != data_sha256:
                raise ChangedInputsError(run, f"The data in {study.data.path} changed")
    elif manifest.is_complete:
        write_atomic(run.output_manifest, manifest.model_copy(update={"is_complete": False}).model_dump_json().encode())


def _require_same_study(run: RunDirectory, stored_settings: dict[str, Any], study: Study) -> None:
    changes = list_changes(parse_stored_study(stored_settings).get_immutable_settings(), study.get_immutable_settings())
    if changes:
        described = (f"{key} was {old!r:.200} and is now {new!r:.200}" for key, (old, new) in changes.items())
        raise ChangedInputsError(run, f"The study changed: {'; '.join(described)}")


def _reject_changed_table(run: RunDirectory, study: Study, table: Path | pd.DataFrame) -> NoReturn:
    try:
        detail = _describe_first_change(load_context(run).cohort, read_context(study, table).cohort)
    except InputError, RunError:
        detail = "its checksum differs"
    raise ChangedInputsError(run, f"The data in {study.data.path} changed: {detail}")


def _describe_first_change(old: Cohort, new: Cohort) -> str:
    if not np.array_equal(old.source, new.source):
        return f"{len(old.source):,} rows were used, and now {len(new.source):,} are, not all the same ones"
    if changed := {variable.name for variable in {*old.variables} ^ {*new.variables}}:
        return f"the presence, type or levels of column '{min(changed)}'"
    names = ["the outcome", *(f"column '{variable.name}'" for variable in old.variables)]
    for name, before, after in zip(names, [old.outcome, *old.values.T], [new.outcome, *new.values.T], strict=True):
        differs = (before != after) & ~(np.isnan(before) & np.isnan(after))
        if differs.any():
            return f"{name}, first in data row {old.source[differs.argmax()] + 1:,}"
    return "the file differs, though not in the outcome or the variables of the training rows"
