"""Checks a numeric column for invalid values, another unit and another coding."""

import numpy as np

from sweep.data.cohort import Variable
from sweep.data.schema.cells import format_cell, get_level_key
from sweep.data.schema.columns import format_examples
from sweep.model.checks.column import (
    MAX_INVALID_CODE_FRACTION,
    MIN_EXPECTED_LEVEL_COUNT,
    MIN_SAMPLE_COUNT,
    MIN_UNANIMOUS_COUNT,
    ColumnCheck,
    list_most_common,
)
from sweep.model.checks.value_rules import ValueRule
from sweep.model.profiles import Profile

MAX_ORDINAL_SPAN = 10
# Evidence of another unit, as (ratio to the training center, fraction of values beyond it, fraction out of range).
UNIT_THRESHOLDS = ((2.0, 0.5, 0.75), (8.0, 0.5, 0.25))
COLLAPSED_FRACTION = 0.95  # of values below the last ratio, which suffices for a variable that is not skewed


class NumericCheck(ColumnCheck):
    """Checks a numeric variable against its `ValueRule`."""

    def __init__(self, variable: Variable, profile: Profile, rule: ValueRule) -> None:
        super().__init__(variable, profile)
        self.rule = rule
        self._unparsed_count = self._out_of_range_count = self._nonzero_count = 0
        self._minimum, self._maximum = np.inf, -np.inf
        self._has_fractions = False
        self._code_counts = np.zeros(2, int)  # values equal to the training minimum, and to the maximum
        self._ratio_counts = np.zeros((len(UNIT_THRESHOLDS), 2), int)  # values beyond each ratio: smaller, larger

    def _classify_cells(self, values: np.ndarray, unmatched: dict[int, str]) -> tuple[dict[int, str], dict[int, str]]:
        is_invalid, is_out_of_range = self.rule.find_invalid(values), self.rule.find_out_of_range(values)
        self._unparsed_count += len(unmatched)
        self._out_of_range_count += int(is_out_of_range.sum())
        self._update_statistics(values[~np.isnan(values)])
        invalid = {row: format_cell(float(values[row])) for row in np.flatnonzero(is_invalid).tolist()}
        name, description = self.variable.name, self.describe_warnings()
        warnings = {
            row: f"{name} = {values[row]:g} is {description}"
            for row in np.flatnonzero(is_out_of_range & ~is_invalid).tolist()
        }
        return invalid | {row: text[:40] for row, text in unmatched.items()}, warnings

    def _update_statistics(self, observed: np.ndarray) -> None:
        rule = self.rule
        self._minimum = observed.min(initial=self._minimum)
        self._maximum = observed.max(initial=self._maximum)
        self._has_fractions = self._has_fractions or bool((observed != np.rint(observed)).any())
        self._nonzero_count += int(np.count_nonzero(observed))
        self._code_counts += [(observed == rule.minimum).sum(), (observed == rule.maximum).sum()]
        for index, (ratio, _, _) in enumerate(UNIT_THRESHOLDS):
            if rule.minimum < 0:  # the mean of a signed variable says nothing about its scale
                self._ratio_counts[index, 1] += (np.abs(observed) > ratio * max(-rule.minimum, rule.maximum)).sum()
            elif mean := self.profile.mean:
                log_normal_median = mean / np.hypot(1, (self.profile.standard_deviation or 0) / mean)
                is_smaller = (observed > 0) & (observed < log_normal_median / ratio)
                self._ratio_counts[index] += [is_smaller.sum(), (observed > mean * ratio).sum()]

    def describe_valid_values(self) -> str:
        return self.rule.describe_valid_values()

    def describe_warnings(self) -> str:
        return f"outside the training range, {self.rule.minimum:g} to {self.rule.maximum:g}"

    def describe_mismatch(self) -> str | None:
        rule, name = self.rule, self.variable.name
        if rule.is_binary:
            is_recoded = self._has_mostly_invalid_values(MAX_INVALID_CODE_FRACTION) or self._has_shifted_codes()
            return self._describe_recoding(self.invalid_strings, self.invalid_count) if is_recoded else None
        if self._has_mostly_invalid_values(0.5):
            if 2 * self._unparsed_count > self.invalid_count:
                return (
                    f"The model needs numbers in column '{name}', but it holds "
                    f"{format_examples(list_most_common(self.invalid_strings))}. Correct these cells or, if they mean "
                    f"unknown, list them in data.columns.{name}.missing."
                )
        elif rule.is_stated or not (self._has_other_scale() or self._has_shifted_scores()):
            return None
        observed_range = " to ".join(dict.fromkeys([f"{self._minimum:g}", f"{self._maximum:g}"]))
        return (
            f"Column '{name}' appears to be in another unit or coding: it holds {observed_range}, and the model was "
            f"trained on {rule.minimum:g} to {rule.maximum:g} {self.variable.unit or ''}".rstrip()
            + f". Convert the column or, if the values are real, state the plausible range in "
            f"{self._format_key('range', '[LOW, HIGH]')}."
        )

    def _has_mostly_invalid_values(self, max_fraction: float) -> bool:
        if self.observed_count >= MIN_SAMPLE_COUNT:
            return self.invalid_count > max_fraction * self.observed_count
        # In a small table, one value within the training range shows that the others are individual errors.
        unusable_count = self.invalid_count + self.warning_count
        return unusable_count == self.observed_count and 2 * self.invalid_count > self.observed_count

    def _has_shifted_codes(self) -> bool:
        """Return whether two codes moved by one, as from 0/1 to 1/2: the code they share has changed its meaning."""
        has_lower, has_upper = self._code_counts > 0
        if has_lower == has_upper:
            return False
        shifted_code = self.rule.maximum + 1 if has_upper else self.rule.minimum - 1
        return format_cell(shifted_code) in map(get_level_key, self.invalid_strings)

    def _has_shifted_scores(self) -> bool:
        """Return whether an integer scale moved by one at both ends, as from 1-4 to 0-3."""
        rule = self.rule
        is_ordinal = rule.maximum - rule.minimum <= MAX_ORDINAL_SPAN and not self._has_fractions
        shifts = (self._minimum - rule.minimum, self._maximum - rule.maximum)
        return is_ordinal and shifts in ((1, 1), (-1, -1)) and self._out_of_range_count >= MIN_EXPECTED_LEVEL_COUNT

    def _has_other_scale(self) -> bool:
        """Return whether the distribution is a multiple of the training one, beyond what case mix can explain."""
        if self._nonzero_count < MIN_SAMPLE_COUNT:  # zero is the same in every unit
            is_all_out_of_range = MIN_UNANIMOUS_COUNT <= self._nonzero_count <= self._out_of_range_count
            return is_all_out_of_range and 2 * self._ratio_counts[-1].max() > self._nonzero_count
        ratio_fractions = self._ratio_counts / self._nonzero_count
        out_of_range_fraction = self._out_of_range_count / self._nonzero_count
        for fractions, (_, min_fraction, min_out_of_range) in zip(ratio_fractions, UNIT_THRESHOLDS, strict=True):
            if fractions.max() > min_fraction and out_of_range_fraction > min_out_of_range:
                return True
        # Fractions in place of percentages stay within a training range that starts at zero.
        is_skewed = (self.profile.standard_deviation or 0) > (self.profile.mean or 0)
        return not is_skewed and ratio_fractions[-1, 0] > COLLAPSED_FRACTION
