"""SPSS, Stata and SAS files."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from sweep.config.data import ReadSettings
from sweep.data.readers.dates import DateEncoding, format_dates, get_date_encoding
from sweep.data.readers.source import CHUNK_ROWS, Chunk, Source
from sweep.data.readers.typed import convert_frame
from sweep.data.schema.cells import CellFormat, get_level_key, strip_cell


def open_statistical(path: Path, file_format: str, read_options: ReadSettings) -> Source:
    """Open a "sav", "por", "dta", "xport" or "sas7bdat" file. Values that it declares missing become null."""
    import pyreadstat

    read_file = getattr(pyreadstat, f"read_{file_format}")
    # The library converts only some date formats, and fails on dates after year 9999.
    options: dict[str, Any] = {"disable_datetime_conversion": True}
    if read_options.text_encoding and file_format != "por":  # a portable file defines its own character table
        options["encoding"] = read_options.text_encoding
    _, metadata = read_file(path, metadataonly=True, **options)
    names = metadata.column_names

    value_labels = metadata.variable_value_labels
    if file_format == "sas7bdat" and (catalog_path := path.with_suffix(".sas7bcat")).exists():
        _, catalog = pyreadstat.read_sas7bcat(catalog_path, encoding=read_options.text_encoding)
        value_labels = {
            name: catalog.value_labels.get(format_name, {}) for name, format_name in metadata.variable_to_label.items()
        }
    labels = {
        index: {get_level_key(code): label for code, label in value_labels[name].items()}
        for index, name in enumerate(names)
        if name in value_labels
    }
    variable_labels = {index: strip_cell(label) for index, label in enumerate(metadata.column_labels) if label}
    date_encodings = _find_date_encodings(metadata, file_format)
    float32_names = [name for name, storage_type in metadata.readstat_variable_types.items() if storage_type == "float"]

    def read_chunks() -> Iterator[Chunk]:
        for start in count(0, CHUNK_ROWS):
            frame, _ = read_file(path, row_offset=start, row_limit=CHUNK_ROWS, **options)
            if len(frame):
                dtypes = {name: "float32" for name in float32_names if frame[name].dtype == float}
                chunk = list(convert_frame(frame.astype(dtypes)))
                for index, encoding in date_encodings.items():
                    chunk[index] = format_dates(chunk[index], encoding)
                yield chunk
            if len(frame) < CHUNK_ROWS or start + CHUNK_ROWS == metadata.number_rows:
                return

    return Source(
        names,
        read_chunks(),
        CellFormat(read_options),
        labels,
        variable_labels=variable_labels,
        declared_kinds=dict.fromkeys(date_encodings, "date"),
    )


def _find_date_encodings(metadata: Any, file_format: str) -> dict[int, DateEncoding]:
    """Return the encoding of each date column in pyreadstat's `metadata`, by column index."""
    encodings = {}
    for index, name in enumerate(metadata.column_names):
        encoding = get_date_encoding(metadata.original_variable_types.get(name) or "", file_format)
        if encoding and metadata.readstat_variable_types[name] != "string":
            encodings[index] = encoding
    return encodings
