"""Tables with Arrow-compatible column types: data frames and Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from sweep.config.data import ReadSettings
from sweep.data.readers.files import list_parquet_files
from sweep.data.readers.source import CHUNK_ROWS, Chunk, DeclaredKind, Source
from sweep.data.schema.cells import CellFormat, format_cell
from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def open_frame(frame: pd.DataFrame, read_options: ReadSettings) -> Source:
    """Open a data frame. A named index, usually the identifier, becomes a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    arrays = [_convert_series(series) for _, series in frame.items()]
    declared_kinds = {index: kind for index, array in enumerate(arrays) if (kind := _get_declared_kind(array.type))}
    columns = list(map(convert_array, arrays))
    chunks = ([column.slice(start, CHUNK_ROWS) for column in columns] for start in range(0, len(frame), CHUNK_ROWS))
    names = [format_cell(name) for name in frame.columns]
    return Source(names, chunks, CellFormat(read_options), declared_kinds=declared_kinds)


def open_parquet(path: Path, read_options: ReadSettings) -> Source:
    """Open a Parquet file, or a directory of them with optional `column=value` partition subdirectories."""
    from pyarrow.parquet import ParquetFile, read_schema

    file_paths = list_parquet_files(path) if path.is_dir() else [path]
    schema = read_schema(file_paths[0])
    partition_names = [name for name in _parse_partitions(file_paths[0], path) if name not in schema.names]
    names = [*schema.names, *partition_names]

    def read_chunks() -> Iterator[Chunk]:
        for file_path in file_paths:
            with ParquetFile(file_path) as file:
                partitions = _parse_partitions(file_path, path)
                file_names = file.schema_arrow.names
                if differing_names := {*file_names, *partitions} ^ set(names):
                    raise InputError(
                        f"{file_path} and {file_paths[0]} differ in column '{min(differing_names)}'. "
                        "Set data.path to a directory that holds one table."
                    )
                for batch in file.iter_batches(CHUNK_ROWS):
                    for name in partitions.keys() - file_names:
                        value = pa.scalar(partitions[name], pa.string())
                        batch = batch.append_column(name, pa.repeat(value, len(batch)))
                    ordered = batch if batch.schema.names == names else batch.select(names)
                    yield list(map(convert_array, ordered.columns))

    declared_kinds = {index: kind for index, field in enumerate(schema) if (kind := _get_declared_kind(field.type))}
    # Parquet stores a categorical of numbers as plain numbers; only the pandas metadata records its dtype.
    for column in (schema.pandas_metadata or {}).get("columns", []):
        if column.get("pandas_type") == "categorical" and column.get("field_name") in names:
            declared_kinds[names.index(column["field_name"])] = "category"
    return Source(names, read_chunks(), CellFormat(read_options), declared_kinds=declared_kinds)


def convert_frame(frame: pd.DataFrame) -> Chunk:
    """Convert each column of `frame` to an integer, float64 or string array."""
    return [convert_array(_convert_series(series)) for _, series in frame.items()]


def convert_array(array: pa.Array) -> pa.Array:
    """Convert `array` to integers, float64 or strings. Durations become days."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_integer(array.type) or pa.types.is_float64(array.type):
        return array
    if pa.types.is_duration(array.type):
        return _convert_to_days(array)
    if pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
        # Through strings, so that the float32 value 0.1 becomes 0.1 and not 0.10000000149.
        return array.cast(pa.string()).cast(pa.float64())
    try:
        return array.cast(pa.string())
    except pa.ArrowException:  # lists, structs and bytes
        return pa.array([format_cell(cell) for cell in array.to_pylist()], pa.string())


def _convert_series(series: pd.Series) -> pa.Array:
    try:
        array = pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError:  # cells of mixed types
        cells = zip(series, series.isna(), strict=True)
        array = pa.array([None if is_missing else format_cell(cell) for cell, is_missing in cells], pa.string())
        return array.dictionary_encode() if series.dtype == "category" else array
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _convert_to_days(durations: pa.DurationArray) -> pa.Array:
    ticks_per_day = np.timedelta64(1, "D") // np.timedelta64(1, durations.type.unit)
    # Integer division first, so that equal durations give bitwise identical results in every unit.
    days, remainders = np.divmod(np.asarray(durations.cast(pa.int64()).fill_null(0)), ticks_per_day)
    return pa.array(days + remainders / ticks_per_day, mask=np.asarray(durations.is_null()))


def _get_declared_kind(data_type: pa.DataType) -> DeclaredKind | None:
    if pa.types.is_dictionary(data_type):
        return "category"
    is_period = getattr(data_type, "extension_name", None) == "pandas.period"
    is_date = pa.types.is_temporal(data_type) and not pa.types.is_duration(data_type)
    return "date" if is_date or is_period else None


def _parse_partitions(file_path: Path, root: Path) -> dict[str, str | None]:
    """Parse the `column=value` directory names between `root` and `file_path`."""
    parts = (part.partition("=") for part in file_path.relative_to(root).parts[:-1])
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, equals, value in parts if equals}
