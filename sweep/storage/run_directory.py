"""The layout of a run directory, and the state of its output files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep.errors import RESUME_HINT, InputError, RunError, require_known_format
from sweep.storage.atomic import TEMPORARY_PATTERN
from sweep.storage.checkpoints import read_header
from sweep.storage.outputs import OutputManifest, read_manifest, reject_foreign_files, replace_outputs
from sweep.storage.partial_report import is_partial_report

FORMAT_VERSION = 2
RESULT_FILES = ("results.h5", "model.h5")
MAIN_OUTPUTS = (*RESULT_FILES, "summary.json", "report.html", "calculator.html")
REPORT_DIRECTORIES = ("figures", "tables", "holdout")
SUBDIRECTORIES = ("checkpoints", "attempts", "jobs", *REPORT_DIRECTORIES)


@dataclass(frozen=True)
class RunDirectory:
    """The paths of a run. Constructing one touches no file."""

    path: Path

    @classmethod
    def open_existing(cls, path: str | Path) -> RunDirectory:
        """Return the run at `path`. Raises InputError if there is none, or if its format is too new."""
        run = cls(Path(path).absolute())
        if not run.is_run():
            raise InputError(f"{path} is not a run. Name the directory that `sweep run` or `sweep submit` wrote.")
        return run

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def inputs(self) -> Path:
        """The snapshot of the study, the cohort and the folds."""
        return self.checkpoints / "inputs"

    @property
    def commits(self) -> Path:
        return self.checkpoints / "results"

    @property
    def pending(self) -> Path:
        return self.checkpoints / "pending"

    @property
    def attempts(self) -> Path:
        return self.path / "attempts"

    @property
    def jobs(self) -> Path:
        return self.path / "jobs"

    @property
    def output_manifest(self) -> Path:
        return self.checkpoints / "outputs.json"

    def read_header(self) -> dict[str, Any] | None:
        """Return the format version, study and data checksum of the snapshot, or None if it is absent or corrupt."""
        header = read_header(self.inputs)
        if header is not None:
            require_known_format(self.path, header["format_version"], FORMAT_VERSION)
        return header

    def is_run(self) -> bool:
        """Return whether the directory holds at least one valid checkpoint."""
        if self.read_header() is not None:
            return True
        paths = (path for pattern in ("*", "*/*", "*/*/*") for path in self.checkpoints.glob(pattern))
        return any(path.is_file() and read_header(path) is not None for path in paths)

    def require_usable(self) -> None:
        """Raise InputError unless this is a run, or a directory with none of a run's files."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a directory for the run with -o.")
        conflicts = [name for name in MAIN_OUTPUTS if (self.path / name).exists(follow_symlinks=False)]
        conflicts += [name for name in SUBDIRECTORIES if _has_content(self.path / name)]
        # Checked last, because a concurrent start may have created the run meanwhile.
        if conflicts and not self.is_run():
            raise InputError(
                f"{self.path} is not a run, and a run would write over its {conflicts[0]}. "
                "Name another directory with -o."
            )

    def require_present(self) -> None:
        """Raise RunError if the directory was moved or deleted, so that a write does not recreate it."""
        if not self.checkpoints.is_dir():
            raise RunError(f"{self.path} was moved or deleted during the run. Name its new path with -o. {RESUME_HINT}")

    def read_output_manifest(self) -> OutputManifest:
        """Return the record of the output files, which is empty before the first is written."""
        manifest = read_manifest(self.output_manifest)
        if manifest is None and any((self.path / name).exists() for name in MAIN_OUTPUTS):
            from sweep.storage.migrations import convert_output_manifest

            manifest = convert_output_manifest(self)
        return manifest or OutputManifest()

    def is_complete(self) -> bool:
        """Return whether the report was written and the main outputs exist, without verifying their content."""
        manifest = self.read_output_manifest()
        is_listed = manifest.is_complete and all(name in manifest.checksums for name in MAIN_OUTPUTS)
        return is_listed and all((self.path / name).exists() for name in MAIN_OUTPUTS)

    def is_unfinished(self) -> bool:
        """Return whether the run has a snapshot and has not yet written its results."""
        has_results = (self.path / "results.h5").is_file() or self.read_output_manifest().is_complete
        return not has_results and self.read_header() is not None

    def has_intact_results(self) -> bool:
        """Return whether `results.h5` and `model.h5` match their recorded checksums."""
        manifest = self.read_output_manifest()
        return all(manifest.is_intact(self.path, name) for name in RESULT_FILES)

    def has_current_outputs(self, report_settings: dict[str, Any]) -> bool:
        """Return whether every output file is intact and was built with the `[report]` table `report_settings`."""
        manifest = self.read_output_manifest()
        if not self.is_complete() or manifest.metadata.get("report") != report_settings:
            return False
        return all(
            manifest.is_intact(self.path, name) if checksums else (self.path / name).exists()
            for name, checksums in manifest.checksums.items()
        )

    def write_outputs(self, files: Mapping[str, bytes], report_settings: dict[str, Any]) -> None:
        """Replace the run's outputs with `files`. Raises InputError if that would replace a file of the user's."""
        self.require_present()
        previous = self.read_output_manifest()
        unlisted = files.keys() - previous.checksums.keys()
        # Existence is tested first, because `sweep report` may write a partial report at any moment.
        existing = [name for name in unlisted if (self.path / name).exists(follow_symlinks=False)]
        reject_foreign_files(self.path, [name for name in existing if not is_partial_report(self.path / name)])
        replace_outputs(self.path, files, self.output_manifest, previous, {"report": report_settings})

    def remove_temporary_files(self) -> None:
        """Remove what killed writers left. Call it only when no other process writes to the run."""
        paths = list(self.path.glob(TEMPORARY_PATTERN))
        paths += [path for name in SUBDIRECTORIES for path in (self.path / name).rglob(TEMPORARY_PATTERN)]
        for path in paths:
            path.unlink(missing_ok=True)


def _has_content(path: Path) -> bool:
    if not path.is_dir():
        return path.exists(follow_symlinks=False)
    return any(not child.match(TEMPORARY_PATTERN) for child in path.iterdir())
