"""Weka's attribute-relation file format."""

import re
from collections.abc import Iterator
from itertools import batched

import arff
import pyarrow as pa

from sweep.config.data import ReadSettings
from sweep.data.readers.source import CHUNK_ROWS, Chunk, DeclaredKind, Source
from sweep.data.readers.text import TextFile
from sweep.data.readers.typed import convert_array
from sweep.data.schema.cells import CellFormat
from sweep.errors import InputError

_SCALAR_ATTRIBUTE = re.compile(r"""(@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(?:date\b.*|integer)""", re.IGNORECASE)


def is_arff(lines: list[str]) -> bool:
    """Return whether the first of `lines` that is neither empty nor a comment declares a relation."""
    statements = (line.strip() for line in lines if line.strip() and not line.lstrip().startswith("%"))
    return bool(re.match(r"@relation\s", next(statements, ""), re.IGNORECASE))


def open_arff(file: TextFile, read_options: ReadSettings) -> Source:
    """Open a dense or sparse ARFF `file`. Nominal attributes are categories."""
    with file.open() as lines:
        attributes = arff.load(_normalize_lines(lines), return_type=arff.DENSE_GEN)["attributes"]
    declared_kinds: dict[int, DeclaredKind] = {
        index: "category" for index, (_, attribute_type) in enumerate(attributes) if isinstance(attribute_type, list)
    }
    names = [name for name, _ in attributes]
    return Source(names, _read_chunks(file), CellFormat(read_options), declared_kinds=declared_kinds)


def _read_chunks(file: TextFile) -> Iterator[Chunk]:
    line_number = 0

    def count_lines(lines: Iterator[str]) -> Iterator[str]:
        nonlocal line_number
        for line in lines:
            line_number += 1
            yield line

    with file.open() as lines:
        rows = arff.load(_normalize_lines(count_lines(lines)), return_type=arff.DENSE_GEN)["data"]
        try:
            for batch in batched(rows, CHUNK_ROWS, strict=False):
                yield [convert_array(pa.array(column)) for column in zip(*batch, strict=True)]
        except arff.ArffException as error:
            error.line = line_number  # the library sets it only for the header
            raise InputError(f"{file.path} is not valid ARFF: {error}") from error


def _normalize_lines(lines: Iterator[str]) -> Iterator[str]:
    """Redeclare date and integer attributes as strings: the library rejects the former and truncates the latter."""
    for line in lines:
        line = line.strip()
        if line.startswith("@"):
            line = _SCALAR_ATTRIBUTE.sub(r"\1string", line).replace("\t", " ")
        yield line
