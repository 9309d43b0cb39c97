"""Checks one column of a new table against a model's variable: each cell, and then the column as a whole."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

import numpy as np

from sweep.data.cohort import Variable
from sweep.data.schema.columns import format_examples
from sweep.data.schema.matching import MatchedColumn
from sweep.model.profiles import Profile

MIN_SAMPLE_COUNT = 10  # observed values needed to judge a column by its distribution
MIN_UNANIMOUS_COUNT = 3  # observed values needed if all of them are unexpected
MAX_INVALID_CODE_FRACTION = 0.2
MIN_EXPECTED_LEVEL_COUNT = 5  # a level that is expected this often is absent by chance in under 1% of tables
MAX_COUNTED_STRINGS = 1000  # bounds the memory used for a column of free text


@dataclass(frozen=True)
class CheckedCells:
    """The result of checking consecutive cells of one column.

    Attributes:
        values: Shape (row,), with NaN for a missing value, a new level or an invalid value.
        invalid: By row index, the message for each invalid value.
        warnings: By row index, the message for each new level or value out of range.
        missing_rows: The indices of the missing values.
    """

    values: np.ndarray
    invalid: dict[int, str]
    warnings: dict[int, str]
    missing_rows: np.ndarray


class ColumnCheck(ABC):
    """Accumulates counts over the chunks of a column, so that the result does not depend on the chunk size."""

    def __init__(self, variable: Variable, profile: Profile) -> None:
        self.variable, self.profile = variable, profile
        self.row_count = self.missing_count = self.invalid_count = self.warning_count = 0
        self.invalid_strings: Counter[str] = Counter()

    @property
    def observed_count(self) -> int:
        return self.row_count - self.missing_count

    def check_cells(self, column: MatchedColumn) -> CheckedCells:
        """Classify the next cells of the column, and add them to the counts."""
        is_missing = np.isnan(column.values)
        is_missing[list(column.unmatched)] = False
        values = column.values.copy()
        invalid, warnings = self._classify_cells(values, column.unmatched)
        values[list(invalid)] = np.nan
        self.row_count += len(values)
        self.missing_count += int(is_missing.sum())
        self.invalid_count += len(invalid)
        self.warning_count += len(warnings)
        count_strings(self.invalid_strings, invalid)
        name, expected = self.variable.name, self.describe_valid_values()
        messages = {row: f"{name} = {text} is invalid (expected {expected})" for row, text in invalid.items()}
        return CheckedCells(values, messages, warnings, np.flatnonzero(is_missing))

    @abstractmethod
    def _classify_cells(self, values: np.ndarray, unmatched: dict[int, str]) -> tuple[dict[int, str], dict[int, str]]:
        """Return the text of each invalid cell and the message of each warning, by row. May modify `values`."""

    @abstractmethod
    def describe_valid_values(self) -> str:
        """Return the values that the model accepts, as text."""

    @abstractmethod
    def describe_warnings(self) -> str:
        """Return what the `warning_count` rows have in common, as a phrase."""

    @abstractmethod
    def describe_mismatch(self) -> str | None:
        """Return why the column as a whole is in another unit or coding, with the fix, or None if it is not."""

    def _format_key(self, key: str, example: str) -> str:
        """Return the column's setting `key` with the value `example`, as a study key and as an option."""
        name = self.variable.name
        return f"data.columns.{name}.{key} (--set 'columns.{name}.{key}={example}')"

    def _describe_recoding(self, strings: Counter[str], count: int) -> str:
        examples = list_most_common(strings)
        return (
            f"Column '{self.variable.name}' has another coding than in training: {count:,} of its "
            f"{self.observed_count:,} values are {format_examples(examples)}, and the model expects "
            f"{self.describe_valid_values()}. Recode the column or, if these values mean unknown, list them in "
            f"{self._format_key('missing', json.dumps(examples[:1], ensure_ascii=False))}."
        )


def list_most_common(strings: Counter[str]) -> list[str]:
    """Return the counted strings by decreasing count."""
    return [text for text, _ in strings.most_common()]


def count_strings(counts: Counter[str], text_by_row: dict[int, str]) -> None:
    """Add the strings of `text_by_row` to `counts`, up to `MAX_COUNTED_STRINGS` distinct ones."""
    for text in text_by_row.values():
        if text in counts or len(counts) < MAX_COUNTED_STRINGS:
            counts[text] += 1
