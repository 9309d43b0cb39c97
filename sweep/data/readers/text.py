"""Decodes text files."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from sweep.data.limits import MAX_FILE_BYTES
from sweep.data.readers.files import open_decompressed
from sweep.errors import InputError

SCAN_BYTES = 2**20
SAMPLE_CHARACTERS = 2**19
# A table has too little prose to distinguish 8-bit code pages, so only the most common one is a candidate.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")


@dataclass(frozen=True)
class TextFile:
    """A text file at `path`, possibly compressed. `may_have_quotes` is False if it contains no quote character."""

    path: Path
    encoding: str
    may_have_quotes: bool

    def open(self) -> io.TextIOWrapper:
        """Open the decoded text after any byte order mark, with line endings unchanged."""
        encoding = "utf_8_sig" if self.encoding == "utf_8" else self.encoding
        return io.TextIOWrapper(open_decompressed(self.path), encoding, newline="")

    def read_sample_lines(self) -> list[str]:
        """Read the complete lines that cover the first SAMPLE_CHARACTERS characters."""
        with self.open() as file:
            text = file.read(SAMPLE_CHARACTERS) + file.readline(SCAN_BYTES)
        if _CONTROL_CHARACTER.search(text):
            raise _build_binary_file_error(self.path)
        return io.StringIO(text.removeprefix("\ufeff"), newline="").readlines()


def scan_text_file(path: Path, encoding: str | None) -> TextFile:
    """Check the decompressed size of `path` and, unless `encoding` is given, detect it in the first non-ASCII block."""
    sample, may_have_quotes = b"", False
    with open_decompressed(path) as file:
        while block := file.read(SCAN_BYTES):
            if file.tell() > MAX_FILE_BYTES:
                raise InputError(f"{path} decompresses to more than the limit of {MAX_FILE_BYTES // 2**30} GiB.")
            if not sample or (sample.isascii() and not block.isascii()):
                # The sample must end on a character boundary: UTF-16 blocks already do, others at a line end.
                sample = block = block if b"\0" in block else block + file.readline(SCAN_BYTES)
            may_have_quotes = may_have_quotes or b'"' in block or b"'" in block
    if encoding is None:
        match = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=1.0).best()
        if match is None:
            raise _build_binary_file_error(path)
        encoding = match.encoding
    return TextFile(path, encoding, may_have_quotes)


def _build_binary_file_error(path: Path) -> InputError:
    return InputError(
        f"{path} is binary, not a table in a known format. Save it as CSV, or as uncompressed Excel, Parquet, SPSS, "
        "Stata or SAS. If it is text, set data.text_encoding."
    )
