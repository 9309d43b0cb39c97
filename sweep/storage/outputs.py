"""Output files, with a manifest of checksums that proves which files sweep wrote and whether they are intact."""

import hashlib
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, field_validator

from sweep.errors import InputError
from sweep.storage.atomic import write_atomic

MANIFEST_NAME = ".sweep-outputs.json"


class OutputManifest(BaseModel):
    """The files that sweep wrote in one directory.

    `checksums` maps each relative path to its accepted SHA-256 digests: two while the file is being replaced, and
    none if sweep wrote it without recording one. `is_complete` is false until every file is written.
    """

    checksums: dict[str, list[str]] = {}
    metadata: dict[str, Any] = {}
    is_complete: bool = False

    @field_validator("checksums")
    @classmethod
    def _require_relative_paths(cls, checksums: dict[str, list[str]]) -> dict[str, list[str]]:
        if any(path.is_absolute() or ".." in path.parts for path in map(PurePosixPath, checksums)):
            raise ValueError("a path lies outside the directory")
        return checksums

    def is_intact(self, directory: Path, name: str) -> bool:
        """Return whether the file `name` exists in `directory` with a recorded checksum."""
        return hash_file(directory / name) in self.checksums.get(name, [])


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 hex digest of a regular file, or None if `path` is not one."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(path: Path) -> OutputManifest | None:
    """Return the manifest at `path`, or None if it is absent or corrupt."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return OutputManifest.model_validate_json(path.read_bytes())
    return None


def write_outputs(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` (content by relative path) to a directory that may also hold the user's files.

    Unmodified files of an earlier call are replaced or removed. Raises InputError, before changing anything, if any
    other file would be replaced.
    """
    manifest_path = directory / MANIFEST_NAME
    previous = read_manifest(manifest_path) or OutputManifest()
    owned = {name for name in previous.checksums if previous.is_intact(directory, name)}
    reject_foreign_files(directory, files.keys() - owned)
    replace_outputs(directory, files, manifest_path, previous, {})


def reject_foreign_files(directory: Path, names: Iterable[str]) -> None:
    """Raise InputError if any of `names` exists in `directory`."""
    for name in sorted(names):
        if (directory / name).exists(follow_symlinks=False):
            raise InputError(
                f"{directory / name} would be replaced, but sweep did not write it or it was modified. "
                "Move it, or name another directory with -o."
            )


def replace_outputs(
    directory: Path, files: Mapping[str, bytes], manifest_path: Path, previous: OutputManifest, metadata: dict[str, Any]
) -> None:
    """Replace the files that `previous` lists with `files`, and record them with `metadata` at `manifest_path`.

    A listed file that was modified is kept as `<name>.modified-<id>`. The manifest is written first, so an
    interrupted call can be repeated.
    """
    checksums = {name: [hashlib.sha256(content).hexdigest()] for name, content in files.items()}
    current = {name: hash_file(directory / name) for name in previous.checksums}
    combined = {name: previous.checksums.get(name, []) + checksums.get(name, []) for name in current | checksums}
    write_atomic(
        manifest_path, OutputManifest(checksums=combined, metadata=previous.metadata).model_dump_json().encode()
    )
    for name, checksum in current.items():
        path = directory / name
        with suppress(FileNotFoundError):  # a concurrent attempt may be replacing the same files
            if name not in files and checksum in combined[name]:
                path.unlink()
            elif name in files and previous.checksums[name] and checksum not in (None, *combined[name]):
                path.rename(path.with_name(f"{path.name}.modified-{uuid.uuid4().hex[:8]}"))
    for name, content in files.items():
        if current.get(name) not in checksums[name]:
            write_atomic(directory / name, content)
    manifest = OutputManifest(checksums=checksums, metadata=metadata, is_complete=True)
    write_atomic(manifest_path, manifest.model_dump_json().encode())
