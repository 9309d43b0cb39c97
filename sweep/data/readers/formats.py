"""Detects a table's format, opens it, and converts the libraries' exceptions to InputError."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sweep.config.data import ReadSettings
from sweep.data.limits import MAX_FILE_BYTES
from sweep.data.readers.arff import is_arff, open_arff
from sweep.data.readers.delimited import open_delimited
from sweep.data.readers.files import PARQUET_SIGNATURE, ZIP_SIGNATURE, read_signature, require_path
from sweep.data.readers.source import Chunk, Source
from sweep.data.readers.statistical import open_statistical
from sweep.data.readers.text import scan_text_file
from sweep.data.readers.typed import open_frame, open_parquet
from sweep.data.readers.workbooks import is_workbook_archive, open_workbook
from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# The signature takes precedence over the extension: registries serve text as .xls, and users rename files.
_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "workbook",
    PARQUET_SIGNATURE: "parquet",
    b"$FL2": "sav",
    b"$FL3": "sav",
    b"<stata_dta>": "dta",
    b"HEADER RECORD*": "xport",
}
_EXTENSIONS = {".parquet": "parquet", ".dta": "dta", ".por": "por", ".sas7bdat": "sas7bdat"}


def open_source(table: Path | pd.DataFrame, read_options: ReadSettings, expected_names: Sequence[str]) -> Source:
    """Open `table`. `expected_names` are the columns that the caller needs; they identify the sheet and the header."""
    if not isinstance(table, Path):
        return open_frame(table, read_options)
    with _convert_errors(table):
        source = _open_path(table, read_options, expected_names)

    def read_chunks() -> Iterator[Chunk]:
        with _convert_errors(table):
            yield from source.chunks

    return replace(source, chunks=read_chunks())


def _open_path(path: Path, read_options: ReadSettings, expected_names: Sequence[str]) -> Source:
    require_path(path)
    match _detect_format(path):
        case "text":
            file = scan_text_file(path, read_options.text_encoding or None)
            sample_lines = file.read_sample_lines()
            if is_arff(sample_lines):
                source = open_arff(file, read_options)
            else:
                source = open_delimited(file, sample_lines, read_options, expected_names)
            return replace(source, text_encoding=file.encoding)
        case "workbook":
            return open_workbook(path, read_options, expected_names)
        case "parquet":
            return open_parquet(path, read_options)
        case file_format:
            return open_statistical(path, file_format, read_options)


def _detect_format(path: Path) -> str:
    if path.is_dir():
        return "parquet"
    if (size := path.stat().st_size) == 0:
        raise InputError(f"{path} is empty.")
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB. Export fewer rows.")
    signature = read_signature(path)
    if signature.startswith(ZIP_SIGNATURE):
        return "workbook" if is_workbook_archive(path) else "text"
    for prefix, file_format in _SIGNATURES.items():
        if signature.startswith(prefix):
            return file_format
    return _EXTENSIONS.get(path.suffix.lower(), "text")


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # each library has its own exception types for a corrupt file
        raise InputError(
            f"{path} cannot be read: {str(error)[:200]}. If it is corrupt or truncated, export it again."
        ) from error
