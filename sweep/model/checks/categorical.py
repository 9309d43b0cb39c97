"""Checks a categorical column for new levels and another coding."""

from collections import Counter

import numpy as np

from sweep.data.cohort import Variable
from sweep.data.schema.cells import get_level_key, parse_number_candidates
from sweep.data.schema.columns import format_examples
from sweep.model.checks.column import (
    MAX_INVALID_CODE_FRACTION,
    MIN_EXPECTED_LEVEL_COUNT,
    MIN_SAMPLE_COUNT,
    MIN_UNANIMOUS_COUNT,
    ColumnCheck,
    count_strings,
    list_most_common,
)
from sweep.model.profiles import Profile


class CategoricalCheck(ColumnCheck):
    """Checks a categorical variable. A new level counts as missing, unless it is a code from another coding."""

    def __init__(self, variable: Variable, profile: Profile) -> None:
        super().__init__(variable, profile)
        self._training_fractions = np.array(profile.level_fractions or [0.0] * len(variable.levels))
        self._level_counts = np.zeros(len(variable.levels), int)
        self._new_levels: Counter[str] = Counter()
        self._accepts_new_codes = len(variable.levels) > 2 and any(map(_is_number, variable.levels))

    def _classify_cells(self, values: np.ndarray, unmatched: dict[int, str]) -> tuple[dict[int, str], dict[int, str]]:
        untrained_rows = np.flatnonzero(np.isin(values, np.flatnonzero(self._training_fractions == 0)))
        new_levels = {row: self.variable.levels[int(values[row])] for row in untrained_rows.tolist()}
        values[untrained_rows] = np.nan
        invalid = {}
        for row, text in unmatched.items():
            if not self._accepts_new_codes and _is_number(text):
                invalid[row] = text[:40]
            else:
                new_levels[row] = text[:40]
        self._level_counts += np.bincount(values[~np.isnan(values)].astype(int), minlength=len(self._level_counts))
        count_strings(self._new_levels, new_levels)
        name = self.variable.name
        return invalid, {row: f"{name} = {text} is a new level, read as missing" for row, text in new_levels.items()}

    def describe_valid_values(self) -> str:
        return format_examples([self.variable.levels[index] for index in np.flatnonzero(self._training_fractions)])

    def describe_warnings(self) -> str:
        return f"with a new level ({format_examples(list_most_common(self._new_levels))}), read as missing"

    def describe_mismatch(self) -> str | None:
        unmatched_count = self.invalid_count + self.warning_count
        if self.observed_count < MIN_SAMPLE_COUNT:
            # One patient may have a rare level, but a third level of two is more likely another spelling.
            may_be_rare = len(self.variable.levels) > 2 and self.observed_count < MIN_UNANIMOUS_COUNT
            is_recoded = 0 < unmatched_count == self.observed_count and (self.invalid_count > 0 or not may_be_rare)
        else:
            # A level that is absent although it was expected, beside as many unmatched values, has been renamed.
            absent_counts = self.observed_count * self._training_fractions[self._level_counts == 0]
            is_renamed = (absent_counts >= MIN_EXPECTED_LEVEL_COUNT) & (absent_counts <= 2 * unmatched_count)
            is_recoded = (
                2 * unmatched_count > self.observed_count
                or self.invalid_count > MAX_INVALID_CODE_FRACTION * self.observed_count
                or bool(is_renamed.any())
            )
        if is_recoded or self._has_shifted_codes():
            return self._describe_recoding(self.invalid_strings + self._new_levels, unmatched_count)
        return None

    def _has_shifted_codes(self) -> bool:
        """Return whether the observed codes are exactly the training codes plus or minus one."""
        matched = [self.variable.levels[index] for index in np.flatnonzero(self._level_counts)]
        observed = [*matched, *self.invalid_strings, *self._new_levels]
        if not all(text.removeprefix("-").isdecimal() for text in (*observed, *self.variable.levels)):
            return False
        observed_codes = set(map(int, observed))
        return any(observed_codes == {int(level) + shift for level in self.variable.levels} for shift in (-1, 1))


def _is_number(text: str) -> bool:
    return bool(parse_number_candidates(get_level_key(text)))
