"""The files behind a table: compressed streams, Parquet directories and their hash. Imports no table library."""

from __future__ import annotations

import bz2
import gzip
import hashlib
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

ZIP_SIGNATURE = b"PK\x03\x04"
PARQUET_SIGNATURE = b"PAR1\x15"

_COMPRESSION_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bz2": re.compile(rb"BZh[1-9]1AY&SY"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zip": re.compile(ZIP_SIGNATURE),
}


def read_signature(path: Path) -> bytes:
    """Read the first bytes of `path`, which identify most formats."""
    with path.open("rb") as file:
        return file.read(16)


def detect_compression(path: Path) -> str | None:
    """Return "gzip", "bz2", "xz", "zip" or None, from the signature of `path`."""
    signature = read_signature(path)
    return next((name for name, pattern in _COMPRESSION_SIGNATURES.items() if pattern.match(signature)), None)


def open_decompressed(path: Path) -> IO[bytes]:
    """Open `path` for reading its decompressed bytes."""
    openers: dict[str | None, Callable[[Path], Any]] = {
        "gzip": gzip.open,
        "bz2": bz2.open,
        "xz": lzma.open,
        "zip": _open_only_member,
        None: lambda path: path.open("rb"),
    }
    return openers[detect_compression(path)](path)


def list_parquet_files(directory: Path) -> list[Path]:
    """List the data files under `directory` in natural order: part-2 precedes part-10."""

    def is_data_file(path: Path) -> bool:
        # Spark and Hive prefix their markers, checksums and temporary directories with "_" or ".".
        is_auxiliary = any(
            part.startswith(("_", ".")) and "=" not in part for part in path.relative_to(directory).parts
        )
        if is_auxiliary or not path.is_file():
            return False
        return path.suffix.lower() == ".parquet" or read_signature(path).startswith(PARQUET_SIGNATURE)

    def get_sort_key(path: Path) -> tuple[str, Path]:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.as_posix()), path

    paths = sorted(filter(is_data_file, directory.rglob("*")), key=get_sort_key)
    if not paths:
        raise InputError(f"{directory} is a directory without Parquet files. Set data.path to the table's file.")
    return paths


def require_path(path: Path) -> None:
    """Raise InputError unless `path` is a regular file or a directory."""
    if path.is_file() or path.is_dir():
        return
    if re.search(r"[\\\x00-\x1f]|(^|/)[A-Za-z]:/", str(path)):
        raise InputError(
            f"There is no file {str(path)!r}, which looks like a Windows path. Write data.path with forward slashes, "
            'relative to the study file: path = "data/table.csv".'
        )
    raise InputError(f"There is no file {path}. In a study, data.path is relative to the study file.")


def hash_table(table: Path | pd.DataFrame) -> str:
    """Return the hexadecimal SHA-256 of a file, of a Parquet directory's data files, or of a data frame as CSV."""
    if not isinstance(table, Path):
        return hashlib.sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()
    try:
        require_path(table)
        if not table.is_dir():
            return _hash_file(table)
        # Directory names hold the values of partition columns. File names are arbitrary.
        entries = [f"{_hash_file(path)} {path.parent.relative_to(table)}\n" for path in list_parquet_files(table)]
        return hashlib.sha256("".join(entries).encode()).hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read the table {table}: {error.strerror}. Check data.path.") from None


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        # macOS adds hidden metadata files to archives.
        names = [name for name in archive.namelist() if name[-1] != "/" and PurePosixPath(name).name[0] != "."]
        if len(names) != 1:
            raise InputError(
                f"{path} contains {len(names)} files ({', '.join(names[:5])}), but one was expected. "
                "Extract the table and set data.path to it."
            )
        return archive.open(names[0])  # the member keeps the file open after the archive is closed
