"""Distinguishes quoted line breaks from unclosed quotes, which would merge rows into one cell."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sweep.data.schema.cells import is_number

if TYPE_CHECKING:
    from _csv import Reader

_MAX_COMPARED_LINES = 20


@dataclass(frozen=True)
class Dialect:
    """The `separator` of a text file, and its `quote` character or None if quotes are ordinary characters."""

    separator: str
    quote: str | None

    def parse_lines(self, lines: Iterable[str]) -> Reader:
        """Return a reader of the rows in `lines`."""
        if self.quote is None:
            return csv.reader(lines, delimiter=self.separator, quoting=csv.QUOTE_NONE)
        return csv.reader(lines, delimiter=self.separator, quotechar=self.quote)

    def split_line(self, line: str) -> list[str]:
        """Split one physical line into cells. An open quote extends to the end of the line."""
        return next(self.parse_lines([line]), [])

    def find_open_quote(self, line: str, start: int = 0) -> int | None:
        """Return the offset in `line` of a quote that opens a cell at or after `start` and is not closed."""
        if self.quote is None or self.quote not in line:
            return None
        match = self._closed_cells.match(line, start)
        assert match is not None
        return match.end() if match.end() < len(line) else None

    def find_closing_quote(self, line: str) -> int | None:
        """Return the offset of the closing quote in a `line` that starts inside a quoted cell."""
        match = self._cell_end.match(line)
        return match.end() - 1 if match else None

    @cached_property
    def _cell_end(self) -> re.Pattern[str]:
        quote = self.quote
        return re.compile(f"(?:[^{quote}]++|{quote}{quote})*+{quote}")

    @cached_property
    def _closed_cells(self) -> re.Pattern[str]:
        quote, separator = self.quote, re.escape(self.separator)
        quoted_cell = f"(?<![^{separator}]){quote}{self._cell_end.pattern}"
        literal_quote = f"(?<=[^{separator}]){quote}"  # a quote has no effect inside an unquoted cell
        return re.compile(f"(?:[^{quote}]++|{quoted_cell}|{literal_quote})*+")


def find_unclosed_quote(lines: Iterable[str], dialect: Dialect) -> tuple[int, str] | None:
    """Return the 1-based line number and the text of the first quote that merges rows, or None.

    A quoted cell that spans lines is invalid if it is never closed, if text follows its closing quote, or if its
    lines are complete rows, as when a second stray quote closes the first.
    """
    numbered_lines = enumerate(lines, start=1)
    for line_number, line in numbered_lines:
        opening = dialect.find_open_quote(line)
        prefix = line[:opening]  # the row so far, without its multi-line cells
        while opening is not None:
            location = (line_number, line[opening:].rstrip())
            spanned_lines = [prefix + line[opening + 1 :]]
            for line_number, line in numbered_lines:  # noqa: B007, B020
                if (closing := dialect.find_closing_quote(line)) is not None:
                    break
                if line.strip() and len(spanned_lines) < _MAX_COMPARED_LINES:
                    spanned_lines.append(line)
            else:
                return location
            suffix = line[closing + 1 :]
            if suffix.lstrip(" ")[:1] not in ("", "\r", "\n", dialect.separator) and suffix[0] != dialect.separator:
                return location
            spanned_lines.append(line[:closing] + suffix)
            if _are_complete_rows(spanned_lines, len(dialect.split_line(prefix + suffix)), dialect):
                return location
            opening = dialect.find_open_quote(line, closing + 1)
            prefix += line[closing + 1 : opening]
    return None


def _are_complete_rows(lines: list[str], width: int, dialect: Dialect) -> bool:
    """Return whether each of the `lines` that one quoted cell spans is a data row of `width` cells by itself."""
    first_row, *later_rows = map(dialect.split_line, lines)
    # The first row is wider if the quote was meant to enclose a separator.
    if len(first_row) < width or any(len(row) != max(width, 1) for row in later_rows):
        return False
    if len(later_rows) > 1 and width > 2:
        return True
    # A line of free text can have the right number of separators by chance, so compare its cells too.
    cell_pairs = zip(first_row, later_rows[0], strict=False)
    return any((is_number(upper) and is_number(lower)) or upper == lower != "" for upper, lower in cell_pairs)
