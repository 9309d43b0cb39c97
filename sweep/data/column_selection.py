"""Decides for each column whether it is a variable, is excluded, or needs a decision in the study."""

from dataclasses import dataclass, replace

import numpy as np
import tomlkit

from sweep.data.checks.identifiers import is_identifier
from sweep.data.checks.leakage import LeakageCheck
from sweep.data.checks.missing_codes import find_missing_codes
from sweep.data.cohort import OUTCOME
from sweep.data.column_settings import get_column_settings
from sweep.data.decisions import DecisionRequiredError, SafeChoice
from sweep.data.filters.expressions import list_columns, parse_condition
from sweep.data.row_selection import RowSelection, check_level_count
from sweep.data.schema.cells import format_cell
from sweep.data.schema.columns import MAX_DISCRETE_LEVELS, Column
from sweep.data.threads import map_in_threads
from sweep.errors import InputError

MAX_MISSING_FRACTION = 0.5


@dataclass(frozen=True)
class ColumnProblem:
    """Why a column makes the study ambiguous, and the choice that settles it."""

    message: str
    choice: SafeChoice


@dataclass(frozen=True)
class ColumnDecision:
    """The role of one column. A column with no `exclusion_reason` is a variable."""

    column: Column  # over all rows of the table
    exclusion_reason: str | None = None
    problem: ColumnProblem | None = None
    is_identifier: bool = False


class ColumnSelector:
    """Selects the variables on the indices `training_rows` alone, so that the holdout has no influence.

    `group` and `by` are the keys of `[folds]`. `declared_exclusions` maps each column that the study itself
    excludes to the reason.
    """

    def __init__(self, selection: RowSelection, training_rows: np.ndarray, group: str | None, by: str | None) -> None:
        self._selection, self._table, self._rows = selection, selection.table, training_rows
        self._data = data = selection.data
        self._included_rows = np.flatnonzero(selection.is_included)
        observed_rows = training_rows[~selection.is_censored[training_rows]]
        self._leakage_checks = [LeakageCheck(observed_rows, selection.outcome[observed_rows])]
        if selection.follow_up is not None and not selection.follow_up.event[training_rows].all():
            # A post-outcome column is also set for the events after the horizon, which are non-events.
            self._leakage_checks.append(LeakageCheck(training_rows, selection.follow_up.event[training_rows]))
        self._predictors = None if data.predictors is None else self._resolve_names(data.predictors, "data.predictors")
        self.categorical = self._resolve_names(data.categorical, "data.categorical")
        self.allowed = self._resolve_names(data.allow, "data.allow")
        if len(self._resolve_names(list(data.columns), "data.columns")) < len(data.columns):
            raise InputError("data.columns has two tables for one column, in different spellings. Merge them.")
        self.declared_exclusions = self._find_declared_exclusions(group, by)
        self._measurements = {*selection.scores, *self._resolve_names([data.time] if data.time else [], "data.time")}

    def decide_columns(self, *, read_excluded: bool) -> list[ColumnDecision]:
        """Return the decisions in the table's order. `read_excluded` also reads the declared exclusions."""
        names = [
            name
            for name in self._table.source.names
            if read_excluded or name not in self.declared_exclusions or name in self._measurements
        ]
        return map_in_threads(self._decide_column, names)

    def is_requested(self, name: str) -> bool:
        """Return whether the study asks for column `name`, which overrides an automatic exclusion."""
        return name in self.allowed or name in self.categorical or self._predictors is not None

    def _resolve_names(self, names: list[str], key: str) -> set[str]:
        return {self._table.resolve_name(name, key) for name in names}

    def _find_declared_exclusions(self, group: str | None, by: str | None) -> dict[str, str]:
        data = self._data
        reasons = dict.fromkeys(self._resolve_names(data.exclude, "data.exclude"), "in data.exclude")
        for name in self._table.source.names:
            self._table.resolve_name(name, "")  # rejects duplicate names
            if self._predictors is None or name not in self._predictors:
                if name in self._selection.scores:
                    reasons[name] = "an existing score (data.scores)"
                elif self._predictors is not None:
                    reasons.setdefault(name, "not in data.predictors")
        competing = list_columns(parse_condition(data.competing, "data.competing")) if data.competing else []
        roles = [
            ("folds.by", by, "defines the outer folds (folds.by)"),
            ("folds.group", group, "groups the rows (folds.group)"),
            ("data.id", data.id, "the identifier (data.id)"),
            *(("data.competing", name, "part of the outcome (data.competing)") for name in competing),
            ("data.time", data.time, "the follow-up time (data.time)"),
            ("data.outcome", data.outcome, OUTCOME),
        ]
        for key, written_name, reason in roles:
            if written_name is not None:
                name = self._table.resolve_name(written_name, key)
                reasons[name] = reason
                if key in ("data.competing", "data.time", "data.outcome") and name in (self._predictors or ()):
                    raise InputError(f"'{name}' is {reason} and cannot be an input. Remove it from data.predictors.")
        return reasons

    def _decide_column(self, name: str) -> ColumnDecision:
        column = self._table.read_column(name, "")
        self._table.release_column(name)
        is_unnamed = self._table.source.is_unnamed(self._table.source.get_column_index(name, ""))
        decision = ColumnDecision(column, is_identifier=not is_unnamed and is_identifier(column))
        if name in self.declared_exclusions:
            problem = self._check_values(column) if name in self._measurements else None
            return replace(decision, exclusion_reason=self.declared_exclusions[name], problem=problem)
        training = column.take(self._rows)
        if reason := self._find_exclusion_reason(training, decision.is_identifier, is_unnamed):
            return replace(decision, exclusion_reason=reason)
        return replace(decision, problem=self._find_problem(column, training))

    def _find_exclusion_reason(self, training: Column, is_identifier: bool, is_unnamed: bool) -> str | None:
        if training.is_missing.all():
            return "missing in every row"
        if not self.is_requested(training.name):
            if training.kind == "date":
                return "dates"
            if is_unnamed:
                return "has no name: taken for row names (data.allow keeps it)"
            if is_identifier:
                return "an identifier or counter (data.allow keeps it)"
            if training.kind == "text" or len(training.levels) == len(training.values) > MAX_DISCRETE_LEVELS:
                return f"free text: {len(training.levels):,} values (data.categorical keeps it)"
        is_readable = training.kind != "date" and not training.problem
        if is_readable and np.nanmin(training.values) == np.nanmax(training.values):
            return "constant where it is not missing" if training.is_missing.any() else "constant"
        return None

    def _find_problem(self, column: Column, training: Column) -> ColumnProblem | None:
        if column.kind == "date":
            return _propose_exclusion(column, "holds dates. Convert them to numbers, such as a year, in the file")
        if column.problem:
            return ColumnProblem(column.problem, SafeChoice(("data", "exclude"), [column.name], column.problem))
        check_level_count(training, "the variables with data.exclude")
        if problem := self._check_values(column):
            return problem
        if column.name in self.allowed:
            return None
        for check in self._leakage_checks:
            if leakage := check.describe_leakage(column):
                return _propose_exclusion(
                    column, f"{leakage}. If it is known at the time of prediction, add it to data.allow"
                )
        return self._check_sparse_category(training)

    def _check_values(self, column: Column) -> ColumnProblem | None:
        """Enforce the column's `range`; without one, look for undeclared missing codes."""
        settings, key = get_column_settings(self._data, column.name), _format_column_key(column.name)
        if settings.range is not None:
            self._check_range(column, settings.range, key)
            return None
        if column.kind != "number" or settings.missing == [] or column.name in self.allowed:
            return None
        values = column.take(self._included_rows).values
        if not (codes := find_missing_codes(values)):
            return None
        is_code = np.isin(values, codes)
        constants = [int(code) if code.is_integer() else code for code in codes]
        others = f"{np.nanmin(values[~is_code]):g} to {np.nanmax(values[~is_code]):g}"
        evidence = f"{', '.join(map(str, constants))} in {is_code.sum():,} row(s), while its other values are {others}"
        return ColumnProblem(
            f"Column '{column.name}' holds {evidence}. If that is a code for missing, add {constants} to "
            f"{key}.missing; if it is real, state {key}.range or set {key}.missing = [].",
            SafeChoice(("data", "columns", column.name, "missing"), constants, f"taken as missing: {evidence}"),
        )

    def _check_range(self, column: Column, bounds: list[float], key: str) -> None:
        if column.levels:
            raise InputError(f"{key}.range needs numbers, but column '{column.name}' is categorical. Remove the key.")
        is_outside = (column.values < bounds[0]) | (column.values > bounds[1])
        if len(rows := np.flatnonzero(is_outside & self._selection.is_included)):
            raise InputError(
                f"Column '{column.name}' is outside {key}.range ({bounds[0]:g} to {bounds[1]:g}) in {len(rows):,} "
                f"row(s), first in data row {rows[0] + 1:,} with {format_cell(float(column.values[rows[0]]))}. "
                f"Correct the values, list them in {key}.missing, or exclude the rows with data.rows."
            )

    def _check_sparse_category(self, training: Column) -> ColumnProblem | None:
        """Require a decision for a category whose imputed mode would outnumber its observed values."""
        has_flag = self._data.missing_flags or get_column_settings(self._data, training.name).missing_flag is not None
        is_category = bool(training.levels) or training.kind == "yes/no"
        if not is_category or has_flag or self._data.impute == "multiple":
            return None
        if (fraction := training.is_missing.mean()) <= MAX_MISSING_FRACTION:
            return None
        return _propose_exclusion(
            training,
            f"is {fraction:.0%} missing, so most rows would be imputed with its most frequent level. To keep it, set "
            f"{_format_column_key(training.name)}.missing_flag to true if being missing is informative and known at "
            "the time of prediction, or to false to accept the imputation",
        )


def reject_problems(decisions: list[ColumnDecision]) -> None:
    """Raise one DecisionRequiredError for all problems among `decisions`, if there are any."""
    problems = [decision.problem for decision in decisions if decision.problem]
    if not problems:
        return
    lines = [problem.message for problem in problems[:20]]
    choices = tuple(problem.choice for problem in problems)
    if names := [f'"{choice.value[0]}"' for choice in choices if choice.key == ("data", "exclude")]:
        lines.append(f"To continue without, add to data.exclude: {', '.join(names)}.")
    raise DecisionRequiredError("\n".join(lines), choices)


def _propose_exclusion(column: Column, reason: str) -> ColumnProblem:
    return ColumnProblem(f"Column '{column.name}' {reason}.", SafeChoice(("data", "exclude"), [column.name], reason))


def _format_column_key(name: str) -> str:
    return f"data.columns.{tomlkit.key(name).as_string()}"
