"""The description of a cohort: row counts, patient flow, and characteristics by outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep import stats
from sweep.data.cohort import OUTCOME, Cohort, Variable
from sweep.formatting import UNDEFINED, format_number

MAX_LISTED_LEVELS = 12


@dataclass(frozen=True)
class CohortDescription:
    """The rows and columns of a study.

    Attributes:
        excluded_row_counts: The number of excluded rows for each reason.
        flow: `tabulate_patient_flow`.
        characteristics: One row per numeric variable or level: `variable`, `level`, `no_event`, `event`, `blank` (the
            count of missing values), `test`, `p` and `below_bonferroni`.
        excluded_columns: `column` and `why`.
        notes: The notes from reading the table.
    """

    row_count: int
    event_count: int
    variable_count: int
    events_per_variable: float
    missing_count: int
    missing_fraction: float
    excluded_row_counts: dict[str, int]
    flow: pd.DataFrame
    characteristics: pd.DataFrame
    excluded_columns: pd.DataFrame
    notes: tuple[str, ...]


def describe_cohort(cohort: Cohort, weight: np.ndarray | None) -> CohortDescription:
    """Describe `cohort`. Rows whose censoring `weight` is 0 are excluded from the characteristics."""
    event_count, is_missing = count_events(cohort), np.isnan(cohort.values)
    excluded = [(name or "(unnamed)", reason) for name, reason in cohort.left_out.items() if reason != OUTCOME]
    return CohortDescription(
        row_count=len(cohort.outcome),
        event_count=event_count,
        variable_count=len(cohort.variables),
        events_per_variable=event_count / len(cohort.variables),
        missing_count=int(is_missing.sum()),
        missing_fraction=float(is_missing.mean()),
        excluded_row_counts=dict(cohort.flow),
        flow=tabulate_patient_flow(cohort),
        characteristics=_tabulate_characteristics(cohort, weight),
        excluded_columns=pd.DataFrame(excluded, columns=["column", "why"]),
        notes=cohort.notes,
    )


def count_events(cohort: Cohort) -> int:
    """Return the number of rows with the event."""
    return int(cohort.outcome.sum(dtype=int))


def tabulate_patient_flow(cohort: Cohort) -> pd.DataFrame:
    """Return `step` and `rows`: the rows of the table, those excluded for each reason, and those analysed."""
    row_count = len(cohort.outcome)
    steps = [
        ("Rows in the table", row_count + sum(count for _, count in cohort.flow)),
        *((f"Excluded: {reason}", count) for reason, count in cohort.flow),
        ("Analysed", row_count),
        ("of them with the event", count_events(cohort)),
    ]
    return pd.DataFrame(steps, columns=["step", "rows"])


def _tabulate_characteristics(cohort: Cohort, weight: np.ndarray | None) -> pd.DataFrame:
    uncensored = slice(None) if weight is None else weight > 0
    records = [
        record
        for variable, column in zip(cohort.variables, cohort.values.T, strict=True)
        for record in _describe_variable(variable, column[uncensored], cohort.outcome[uncensored])
    ]
    table = pd.DataFrame(records, columns=["variable", "level", "no_event", "event", "blank", "test", "p"])
    return table.assign(below_bonferroni=table["p"] < 0.05 / len(cohort.variables))


def _describe_variable(variable: Variable, column: np.ndarray, outcome: np.ndarray) -> list[tuple]:
    is_observed = ~np.isnan(column)
    missing_count = int((~is_observed).sum())
    groups = [column[is_observed & (outcome == value)] for value in (0, 1)]
    if not all(map(len, groups)):
        return [(variable.name, "", UNDEFINED, UNDEFINED, missing_count, "", np.nan)]

    distinct, counts = np.unique(column[is_observed], return_counts=True)
    is_categorical = bool(variable.levels) or len(distinct) <= 2
    comparison = stats.compare_groups(outcome, column, is_categorical)
    test_columns = (missing_count, comparison.test, comparison.p)
    if not is_categorical:
        format_group = _format_mean if comparison.test == "t" else _format_quartiles
        return [(variable.name, "", *map(format_group, groups), *test_columns)]

    most_frequent = np.sort(distinct[np.argsort(-counts, kind="stable")[:MAX_LISTED_LEVELS]])
    records = []
    for value in distinct[-1:] if len(distinct) == 2 else most_frequent:
        level = variable.levels[int(value)] if variable.levels else f"{value:g}"
        cells = [f"{np.count_nonzero(group == value):,} ({np.mean(group == value):.1%})" for group in groups]
        records.append((variable.name, level, *cells, *test_columns))
    return records


def _format_mean(values: np.ndarray) -> str:
    return f"{_format_value(values.mean())} ± {_format_value(values.std(ddof=1))}"


def _format_quartiles(values: np.ndarray) -> str:
    median, lower, upper = map(_format_value, np.quantile(values, [0.5, 0.25, 0.75]))
    return f"{median} ({lower} to {upper})"


def _format_value(value: float) -> str:
    return format_number(value, ",.0f" if abs(value) >= 999.5 else ".3g")
