"""Delimited text: CSV, TSV and other separators."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa
from pyarrow import csv as arrow_csv

from sweep.config.data import ReadSettings
from sweep.data.readers.files import detect_compression, open_decompressed
from sweep.data.readers.header import (
    SAMPLE_ROW_COUNT,
    build_source,
    count_expected_names,
    count_nonempty_cells,
    find_header,
    find_header_index,
    get_modal_width,
)
from sweep.data.readers.quotes import Dialect, find_unclosed_quote
from sweep.data.readers.source import Chunk, Source, check_column_count
from sweep.data.readers.text import TextFile
from sweep.errors import InputError

SEPARATORS = ",;\t| :"
QUOTES = {"double": '"', "single": "'", "none": None}
BLOCK_BYTES = 2**20  # fits a core's cache; wide tables use a multiple


def open_delimited(
    file: TextFile, sample_lines: list[str], read_options: ReadSettings, expected_names: Sequence[str]
) -> Source:
    """Open `file`, inferring its dialect and header from its first lines, `sample_lines`."""
    dialect = _infer_dialect(sample_lines[:SAMPLE_ROW_COUNT], read_options, expected_names)
    has_line_breaks = any(dialect.find_open_quote(line) is not None for line in sample_lines)
    if has_line_breaks:
        _check_quotes(file, dialect)
    rows, line_offsets = _parse_sample(sample_lines, dialect)
    if not any(map(count_nonempty_cells, rows)):
        raise InputError(f"{file.path} is empty.")
    check_column_count(get_modal_width(rows))
    header = find_header(rows, read_options, expected_names)

    chunks: Iterator[Chunk] = iter(())
    if header.first_data_row < len(rows):
        chunks = _read_chunks(file, dialect, len(header.names), line_offsets[header.first_data_row])
        if file.may_have_quotes and not has_line_breaks:
            chunks = _check_line_breaks(chunks, file, dialect)
    return build_source(header, rows, chunks, read_options, is_point_ambiguous=dialect.separator == ";")


def _infer_dialect(lines: list[str], read_options: ReadSettings, expected_names: Sequence[str]) -> Dialect:
    if read_options.quote:
        quotes = [QUOTES[read_options.quote]]
    else:
        quotes = ['"', "'"] if any("'" in line for line in lines) else ['"']
    separators = read_options.separator or SEPARATORS
    dialects = [Dialect(separator, quote) for quote in quotes for separator in separators if separator != quote]
    return max(dialects, key=lambda dialect: _score_dialect(lines, dialect, read_options, expected_names))


def _score_dialect(
    lines: list[str], dialect: Dialect, read_options: ReadSettings, expected_names: Sequence[str]
) -> tuple[float, ...]:
    """Score how well `dialect` parses `lines`; larger is better. Lines are split singly, in case of unclosed quotes."""
    is_guessed_quote = dialect.quote == "'" and not read_options.quote
    if is_guessed_quote and not _is_single_quoted(lines, dialect):
        return ()
    try:
        rows = list(map(dialect.split_line, lines))
    except csv.Error:
        return ()
    if not (width := get_modal_width(rows)):
        return ()
    regular_fraction = sum(len(row) == width for row in rows) / sum(map(bool, rows))
    is_common_separator = dialect.separator not in " :"  # these occur inside cells more often than between them
    if read_options.names:
        return (width == len(read_options.names), width > 1, is_common_separator, regular_fraction)
    header = rows[find_header_index(rows, read_options, expected_names)]
    name_count = count_expected_names(header, expected_names)
    is_plausible = name_count > 0 or len(header) > 1
    is_aligned = len(header) == width
    return (name_count, is_plausible, is_common_separator, is_aligned, regular_fraction, not is_guessed_quote, width)


def _is_single_quoted(lines: list[str], dialect: Dialect) -> bool:
    """Return whether each single quote that starts a cell is closed on its line, and no double quote starts one."""
    has_double_quotes = any(f'{dialect.separator}"' in dialect.separator + line for line in lines)
    return not has_double_quotes and all(dialect.find_open_quote(line) is None for line in lines)


def _parse_sample(lines: list[str], dialect: Dialect) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and the number of lines before each: a quoted cell can span lines."""
    reader = dialect.parse_lines(lines)
    rows, line_offsets = [], [0]
    for row in islice(reader, SAMPLE_ROW_COUNT):
        rows.append(row)
        line_offsets.append(reader.line_num)
    return rows, line_offsets


def _check_quotes(file: TextFile, dialect: Dialect) -> None:
    with file.open() as lines:
        unclosed_quote = find_unclosed_quote(lines, dialect)
    if unclosed_quote:
        line_number, text = unclosed_quote
        raise InputError(
            f"The quote on line {line_number} of {file.path} is not closed, which would merge the following rows into "
            f'one cell: {text[:60]!r}. Close or remove it, or set data.quote = "none" if the file quotes no cells.'
        )


def _check_line_breaks(chunks: Iterator[Chunk], file: TextFile, dialect: Dialect) -> Iterator[Chunk]:
    """Yield `chunks`, and check the file's quotes once if any cell contains a line break."""
    is_checked = False
    for chunk in chunks:
        if not is_checked and any(map(_contains_line_break, chunk)):
            _check_quotes(file, dialect)
            is_checked = True
        yield chunk


def _contains_line_break(strings: pa.StringArray) -> bool:
    _, _, characters = strings.buffers()
    data = characters.to_pybytes()
    return b"\n" in data or b"\r" in data


def _open_stream(file: TextFile) -> pa.NativeFile:
    compression = detect_compression(file.path)
    if compression in ("xz", "zip"):  # Arrow has no codec for these
        return pa.PythonFile(open_decompressed(file.path), mode="r")
    return pa.input_stream(file.path, compression=compression)


def _read_chunks(file: TextFile, dialect: Dialect, width: int, skipped_line_count: int) -> Iterator[Chunk]:
    invalid_rows: list[arrow_csv.InvalidRow] = []

    def handle_invalid_row(row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(dialect.separator, "").strip(' \t"\x1a'):
            return "skip"
        invalid_rows.append(row)
        return "error"

    column_names = [str(index) for index in range(width)]
    read_options = arrow_csv.ReadOptions(
        use_threads=False,
        block_size=BLOCK_BYTES * (1 + width // 200),
        skip_rows=skipped_line_count,
        column_names=column_names,
        encoding=file.encoding,
    )
    parse_options = arrow_csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quote or False,
        newlines_in_values=True,
        ignore_empty_lines=width > 1,  # in a table of one column, an empty line is a missing value
        invalid_row_handler=handle_invalid_row,
    )
    # Every column is read as strings, so that kinds are inferred in the same way for all formats.
    convert_options = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(column_names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    try:
        with _open_stream(file) as stream:
            for batch in arrow_csv.open_csv(stream, read_options, parse_options, convert_options):
                yield batch.columns
    except pa.ArrowInvalid as error:
        if file.may_have_quotes:
            _check_quotes(file, dialect)
        if not invalid_rows:
            raise
        row = invalid_rows[0]
        raise InputError(
            f"Row {row.number} of {file.path} has {row.actual_columns} cells where the header has {width}: "
            f"{row.text[:80]!r}. The file may be truncated, or the row may have a stray quote or an unquoted "
            f"{dialect.separator!r}. Fix or remove the row, or set data.separator, data.quote or data.header_row."
        ) from error
