"""Selects the rows of a study, with their outcome, scores and subgroups. Shared by training and validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweep.config.data import DataSettings
from sweep.data.censoring import FollowUp
from sweep.data.cohort import Cohort, Labels, Variable
from sweep.data.filters.conditions import FALSE, TRUE, UNKNOWN, evaluate_condition
from sweep.data.filters.expressions import parse_condition
from sweep.data.limits import MAX_LEVELS
from sweep.data.outcome import check_disjoint_classes, check_non_events, find_events
from sweep.data.schema.cells import format_cell
from sweep.data.schema.columns import Column, read_category
from sweep.data.table import Table
from sweep.errors import InputError


@dataclass(frozen=True)
class Score:
    """An existing score: its column, and `sign` -1 if larger values mean lower risk."""

    name: str
    sign: int


class RowSelection:
    """The rows of `table` that meet the criteria in `data`. Each array spans all rows of the table.

    `strict` is for the study's own table, where a value that a key names but no row has is a typing error.

    Attributes:
        is_eligible: Whether the row meets `data.rows`.
        is_included: Whether the row is eligible and has not been excluded for another reason.
        outcome: Whether the row is an event; with a horizon, an event at or before it.
        is_censored: Whether follow-up ended before the horizon with the outcome unknown.
        flow: (reason, excluded row count), in the order applied.
    """

    def __init__(self, table: Table, data: DataSettings, *, strict: bool = True) -> None:
        self.table, self.data, self._strict = table, data, strict
        self.is_included = np.ones(table.row_count, dtype=bool)
        self.flow: list[tuple[str, int]] = []
        self.notes = list(table.notes)
        if data.rows is not None:
            truth = self._evaluate_condition(data.rows, "data.rows")
            self.exclude_rows(truth == FALSE, f"does not meet {data.rows}")
            self.exclude_rows(truth == UNKNOWN, f"a missing value leaves {data.rows} undecided")
        self.is_eligible = self.is_included.copy()

        column = table.read_column(data.outcome, "data.outcome")
        self.exclude_rows(column.is_missing, f"no outcome ({column.name})")
        is_event = find_events(table, column, data, self.is_included, strict)
        self.notes += column.notes
        if data.positive is None and "1" in column.labels and column.kind != "yes/no":
            self.notes.append(f"The event is {column.name} = 1, '{column.labels['1']}'; see data.positive.")
        if strict:
            check_disjoint_classes(column, data, is_event)

        self.follow_up = self._read_follow_up(is_event)
        self.outcome = is_event if self.follow_up is None else self.follow_up.outcome
        self.is_censored = np.zeros_like(is_event) if self.follow_up is None else self.follow_up.is_censored
        for name in data.required:
            self.require_column(table.read_column(name, "data.required"))
        is_non_event = self.is_included & ~is_event
        if self.follow_up is not None and self.follow_up.competing is not None:
            is_non_event &= ~self.follow_up.competing
        self.negative_values = check_non_events(column, data, is_non_event)
        self.scores = {score.name: self._read_score(score) for score in find_scores(table, data.scores)}
        self.subgroups = [read_category(table.get_cells(name, "data.subgroups")) for name in data.subgroups]

    def exclude_rows(self, mask: np.ndarray, reason: str) -> None:
        """Exclude the rows marked in `mask`, and count those that were still included under `reason`."""
        if count := int((self.is_included & mask).sum()):
            self.flow.append((reason, count))
            self.is_included &= ~mask

    def require_column(self, column: Column) -> None:
        """Exclude the rows in which `column` is missing."""
        self.exclude_rows(column.is_missing, f"no {column.name}")

    def split_holdout(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the training rows and of the rows of `data.holdout`. Both stay included."""
        is_holdout = np.zeros_like(self.is_included)
        if self.data.holdout is not None:
            truth = self._evaluate_condition(self.data.holdout, "data.holdout")
            self.exclude_rows(truth == UNKNOWN, f"a missing value leaves {self.data.holdout} undecided")
            is_holdout = self.is_included & (truth == TRUE)
            self.check_both_classes(np.flatnonzero(is_holdout), "rows in data.holdout")
        training_rows = np.flatnonzero(self.is_included & ~is_holdout)
        self.check_both_classes(training_rows, "rows to train on")
        return training_rows, np.flatnonzero(is_holdout)

    def check_both_classes(self, rows: np.ndarray, description: str) -> None:
        """Reject the row indices `rows`, called `description` in the message, unless they hold both classes."""
        if not len(rows):
            exclusions = "; ".join(f"{count:,} excluded: {reason}" for reason, count in self.flow)
            raise InputError(f"There are no {description}. {exclusions or 'Check data.rows and data.holdout'}.")
        observed = self.outcome[rows][~self.is_censored[rows]]
        if observed.all() or not observed.any():
            keys = "data.positive, data.horizon" if self.data.time else "data.positive"
            raise InputError(
                f"The outcome '{self.data.outcome}' has one class only: {'all' if observed.any() else 'none'} "
                f"of the {len(observed):,} {description} had the event. Check {keys} and the choice of rows."
            )

    def make_cohort(self, rows: np.ndarray, variables: Sequence[Variable], values: np.ndarray) -> Cohort:
        """Return the cohort of the row indices `rows`. `values` has shape (len(rows), len(variables))."""
        follow_up = self.follow_up
        competing = None if follow_up is None else follow_up.competing
        return Cohort(
            variables=tuple(variables),
            values=values,
            outcome=self.outcome[rows].astype(np.int8),
            source=rows,
            time=None if follow_up is None else follow_up.time[rows],
            event=None if follow_up is None else follow_up.event[rows].astype(np.int8),
            competing=None if competing is None else competing[rows].astype(np.int8),
            scores={name: score[rows] for name, score in self.scores.items()},
            subgroups={column.name: make_labels(column.take(rows), "data.subgroups") for column in self.subgroups},
            negative_values=self.negative_values,
        )

    def _evaluate_condition(self, expression: str, key: str) -> np.ndarray:
        return evaluate_condition(parse_condition(expression, key), self.table, key, strict=self._strict)

    def _read_follow_up(self, is_event: np.ndarray) -> FollowUp | None:
        name, horizon = self.data.time, self.data.horizon
        if name is None or horizon is None:
            return None
        time = self.table.read_numbers(name, "data.time")
        self.exclude_rows(np.isnan(time), f"no follow-up time ({name})")
        if (time[self.is_included] < 0).any():
            raise InputError(
                f"data.time '{name}' holds {format_cell(float(time[self.is_included].min()))}, but follow-up cannot "
                "be negative. Correct it, or exclude such rows with data.rows."
            )
        competing = None
        if self.data.competing is not None:
            # A column such as a cause of death is missing for survivors, so an undecided condition is false.
            competing = self._evaluate_condition(self.data.competing, "data.competing") == TRUE
            if count := np.count_nonzero(competing & is_event & self.is_included):
                raise InputError(
                    f"data.competing ({self.data.competing}) is true in {count:,} row(s) that have the event, but "
                    "follow-up ends in only one of them. Restrict data.competing to rows without the event."
                )
        return FollowUp(time, is_event, competing, horizon)

    def _read_score(self, score: Score) -> np.ndarray:
        column = self.table.read_column(score.name, "data.scores")
        values = column.values if column.kind == "yes/no" else self.table.read_numbers(score.name, "data.scores")
        return score.sign * values


def find_scores(table: Table, names: Sequence[str]) -> list[Score]:
    """Resolve `data.scores`. A leading minus sign reverses a score, unless it is part of a column's name."""
    signs = [-1 if name.startswith("-") and not table.source.has_column(name) else 1 for name in names]
    return [
        Score(table.resolve_name(name[1:] if sign < 0 else name, "data.scores"), sign)
        for name, sign in zip(names, signs, strict=True)
    ]


def make_labels(column: Column, key: str) -> Labels:
    """Convert a categorical `column`, named by the study key `key`, to integer codes."""
    check_level_count(column, key)
    return Labels(column.levels, np.nan_to_num(column.values, nan=-1).astype(np.int64))


def check_level_count(column: Column, key: str) -> None:
    """Reject a `column` with more than MAX_LEVELS levels. The message suggests removing it from `key`."""
    if len(column.levels) > MAX_LEVELS:
        raise InputError(
            f"Column '{column.name}' has {len(column.levels):,} levels; the limit is {MAX_LEVELS:,}. "
            f"Merge levels in the file, or remove it from {key}."
        )
