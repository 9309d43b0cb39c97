"""Checks every variable of a new table, and reports the result for each row and for the table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sweep.config.data import ReadSettings
from sweep.data.column_settings import get_column_settings
from sweep.data.schema.columns import format_examples
from sweep.data.schema.matching import MatchedColumn
from sweep.errors import InputError
from sweep.model.checks.categorical import CategoricalCheck
from sweep.model.checks.column import ColumnCheck, list_most_common
from sweep.model.checks.numeric import NumericCheck
from sweep.model.checks.value_rules import ValueRule, derive_value_rule
from sweep.preprocessing.variable_encoders import NumericEncoder

if TYPE_CHECKING:
    from sweep.model.final_model import Model

MAX_OUT_OF_RANGE_FRACTION = 0.1  # a larger fraction is a problem, and a smaller one a note
MAX_EXCESS_MISSING_FRACTION = 0.1  # the same, for the missing fraction minus that of the training rows


@dataclass(frozen=True)
class CheckedRows:
    """Consecutive rows of a new table.

    Attributes:
        values: Shape (row, variable), as in a `Cohort`. NaN for a missing value, a new level or an invalid value.
        is_valid: Shape (row,): whether the row has no invalid value, and so can have a risk.
        warnings: For each row, what is invalid, out of range or missing. Empty if nothing is.
    """

    values: np.ndarray
    is_valid: np.ndarray
    warnings: list[str]


@dataclass(frozen=True)
class Finding:
    """A sentence about one column. `is_problem` marks what can bias performance that is measured on the table."""

    message: str
    is_problem: bool


def derive_value_rules(model: Model, options: ReadSettings) -> list[ValueRule | None]:
    """Return the rule of each numeric variable of `model` under the ranges in `options`, and None for the others."""
    return [
        derive_value_rule(
            profile,
            isinstance(encoder, NumericEncoder) and encoder.is_binary,
            get_column_settings(options, variable.name).range,
        )
        for variable, profile, encoder in zip(
            model.variables, model.profiles, model.encoder.variable_encoders, strict=True
        )
    ]


class TableCheck:
    """Checks a table for `model`. Call `check_rows` on each chunk, and then `reject_mismatches`."""

    def __init__(self, model: Model, options: ReadSettings) -> None:
        rules = derive_value_rules(model, options)
        self._checks: list[ColumnCheck] = [
            CategoricalCheck(variable, profile) if rule is None else NumericCheck(variable, profile, rule)
            for variable, profile, rule in zip(model.variables, model.profiles, rules, strict=True)
        ]

    def check_rows(self, columns: Sequence[MatchedColumn]) -> CheckedRows:
        """Check the next rows, given as one column for each variable."""
        results = [check.check_cells(column) for check, column in zip(self._checks, columns, strict=True)]
        values = np.column_stack([result.values for result in results])
        is_valid = np.ones(len(values), bool)
        messages: dict[int, list[str]] = defaultdict(list)
        missing_names: dict[int, list[str]] = defaultdict(list)
        for check, result in zip(self._checks, results, strict=True):
            is_valid[list(result.invalid)] = False
            for row, message in (result.invalid | result.warnings).items():
                messages[row].append(message)
            for row in result.missing_rows.tolist():
                missing_names[row].append(check.variable.name)
        for row, names in missing_names.items():
            messages[row].append(f"missing: {', '.join(names)}")
        return CheckedRows(values, is_valid, ["; ".join(messages.get(row, ())) for row in range(len(values))])

    def list_mismatches(self) -> list[str]:
        """Return a message for each column that is in another unit or coding, judged on all rows checked so far."""
        return [message for check in self._checks if (message := check.describe_mismatch())]

    def reject_mismatches(self) -> None:
        """Raise InputError with every message of `list_mismatches`, if there is one."""
        if mismatches := self.list_mismatches():
            raise InputError("\n".join(mismatches))

    def list_findings(self) -> list[Finding]:
        """Return the counts of invalid values, new levels, values out of range and missing values in each column."""
        findings = []
        for check in self._checks:
            name = check.variable.name
            if check.invalid_count:
                examples = format_examples(list_most_common(check.invalid_strings))
                message = (
                    f"{name}: {check.invalid_count:,} row(s) with an invalid value ({examples}); "
                    f"expected {check.describe_valid_values()}."
                )
                findings.append(Finding(message, is_problem=True))
            if check.warning_count:
                is_frequent = check.warning_count > MAX_OUT_OF_RANGE_FRACTION * check.row_count
                message = f"{name}: {check.warning_count:,} row(s) {check.describe_warnings()}."
                findings.append(Finding(message, is_frequent or isinstance(check, CategoricalCheck)))
            if check.missing_count:
                fraction, training_fraction = check.missing_count / check.row_count, check.profile.missing_fraction
                message = (
                    f"{name}: {check.missing_count:,} row(s) with a missing value ({fraction:.0%}; "
                    f"{training_fraction:.0%} in training)."
                )
                findings.append(Finding(message, fraction - training_fraction > MAX_EXCESS_MISSING_FRACTION))
        return findings
