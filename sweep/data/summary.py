"""How each column of a table is read, and the safe choices that make a study of it valid."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sweep.config.data import DataSettings
from sweep.config.study import Study, parse_study
from sweep.data.checks.identifiers import has_repeats, is_patient_name
from sweep.data.column_selection import ColumnDecision
from sweep.data.decisions import DecisionRequiredError, SafeChoice
from sweep.data.loading import CheckedTable, check_table
from sweep.data.schema.cells import normalize_text
from sweep.data.schema.columns import ColumnKind
from sweep.data.table import Table


@dataclass(frozen=True)
class ColumnSummary:
    """One column, over the training rows."""

    name: str
    kind: ColumnKind
    levels: tuple[str, ...]  # of a category only
    missing_fraction: float
    range: tuple[float, float] | None  # of numbers and yes/no only
    exclusion_reason: str | None


@dataclass(frozen=True)
class SchemaSummary:
    """A table as `study` reads it. The counts are of the training rows."""

    study: Study  # the given settings with `choices` applied
    choices: tuple[SafeChoice, ...]
    row_count: int
    event_count: int
    columns: tuple[ColumnSummary, ...]
    flow: tuple[tuple[str, int], ...]
    notes: tuple[str, ...]


def summarize_schema(data: DataSettings) -> SchemaSummary:
    """Read the table of `data`, and apply the safe choice for each ambiguity until a run would accept the study."""
    choices: list[SafeChoice] = []
    while True:
        study = _apply_choices(data, choices)
        try:
            table = Table(Path(data.path), study.data)
            checked = check_table(table, study.data, group=study.folds.group, by=None, read_excluded=True)
        except DecisionRequiredError as error:
            if all(choice in choices for choice in error.choices):
                raise
            choices += error.choices
            continue
        identifier_choices = _choose_identifier(checked, study)
        choices += identifier_choices
        if not any(choice.key == ("folds", "group") for choice in identifier_choices):
            break
    rows = checked.training_rows
    reasons = {choice.value[0]: choice.reason for choice in choices if choice.key == ("data", "exclude")}
    return SchemaSummary(
        study=_apply_choices(data, choices),
        choices=tuple(choices),
        row_count=len(rows),
        event_count=int(checked.selection.outcome[rows].sum()),
        columns=tuple(_summarize_column(decision, rows, reasons) for decision in checked.decisions),
        flow=tuple(checked.selection.flow),
        notes=checked.notes,
    )


def _apply_choices(data: DataSettings, choices: list[SafeChoice]) -> Study:
    settings: dict[str, Any] = {"data": data.model_dump(exclude_defaults=True)}
    for choice in choices:
        *table_names, key = choice.key
        table = settings
        for name in table_names:
            # The user may have spelled a column's name in another case.
            written = next((known for known in table if normalize_text(known) == normalize_text(name)), name)
            table = table.setdefault(written, {})
        previous = table.get(key, [])
        if isinstance(choice.value, list):
            table[key] = [*(previous if isinstance(previous, list) else [previous]), *choice.value]
        else:
            table[key] = choice.value
    return parse_study(settings)


def _choose_identifier(checked: CheckedTable, study: Study) -> list[SafeChoice]:
    """Propose `data.id`, and `folds.group` if it repeats. A patient's identifier ranks above a visit's or a site's."""
    if study.data.id is not None:
        return []
    if study.folds.group is not None:
        return [SafeChoice(("data", "id"), study.folds.group, "the identifier")]
    excluded = set(map(normalize_text, study.data.exclude))
    candidates = [
        decision.column.take(checked.training_rows)
        for decision in checked.decisions
        if decision.is_identifier and decision.exclusion_reason and normalize_text(decision.column.name) not in excluded
    ]
    if not candidates:
        return []
    column = max(candidates, key=lambda column: (is_patient_name(column.name), len(np.unique(column.values))))
    choices = [SafeChoice(("data", "id"), column.name, "the identifier")]
    if has_repeats(column):
        choices.append(SafeChoice(("folds", "group"), column.name, "it repeats, and its rows must share a fold"))
    return choices


def _summarize_column(decision: ColumnDecision, rows: np.ndarray, reasons: dict[str, str]) -> ColumnSummary:
    column = decision.column.take(rows)
    numbers = np.empty(0) if column.levels else column.values[~column.is_missing]
    return ColumnSummary(
        name=column.name,
        kind=column.kind,
        levels=column.levels if column.kind == "category" else (),
        missing_fraction=float(column.is_missing.mean()),
        range=(float(numbers.min()), float(numbers.max())) if len(numbers) else None,
        exclusion_reason=reasons.get(column.name, decision.exclusion_reason),
    )
