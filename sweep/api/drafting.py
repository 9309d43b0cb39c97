"""Drafts the commented study that `sweep init` writes."""

import os
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from sweep.config.data import DataSettings
from sweep.config.folds import FoldSettings
from sweep.data.summary import SchemaSummary, summarize_schema
from sweep.errors import InputError

_SUGGESTED_KEYS = (
    'predictors = ["age", "sex"]  # only these, in place of exclude',
    'rows = "age >= 18"           # which rows to use',
    'holdout = "year >= 2020"     # rows excluded from the run, then used once to validate the model',
    'categorical = ["procedure"]  # numbers that are codes',
    'scores = ["euroscore"]       # existing scores to compare with; "-name" if larger is safer',
    'subgroups = ["sex"]          # reported separately',
)
_DEFAULT_KEY_COMMENTS = {
    "grid": {
        "hidden": "0: no hidden layer; [8, 4]: two",
        "weight_decay": "or a list, or { from = 1, to = 100, steps = 85 }",
        "ensemble": "numbers of networks to average",
        "strategy": 'from some hundreds of candidates on, use "race": it is many times faster',
    },
    "variables": {
        "method": '"none" keeps them all',
        "step": "variables dropped per step, or a fraction of those left",
    },
    "bootstrap": {"samples": "replicates for the confidence intervals of risks and odds ratios"},
}
_WIDE_TABLE_COLUMN_COUNT = 150


def write_draft(data: DataSettings, study_path: Path) -> SchemaSummary:
    """Write a study of the table in `data` to `study_path`, and return how it reads the table.

    A file at `study_path` with other content is never replaced.
    """
    summary = summarize_schema(data)
    content = draft_study(summary, study_path).encode(errors="replace")
    if study_path.exists() and study_path.read_bytes() not in (content, b""):
        raise InputError(f"{study_path} exists, and may hold your edits. Remove it, or name another file with -o.")
    study_path.parent.mkdir(parents=True, exist_ok=True)
    study_path.write_bytes(content)
    return summary


def draft_study(summary: SchemaSummary, study_path: Path) -> str:
    """Return the TOML text of the study in `summary`, with its table's path relative to `study_path`."""
    reasons = {choice.key: choice.reason for choice in summary.choices}
    settings = summary.study.to_dict()
    if len(summary.columns) > _WIDE_TABLE_COLUMN_COUNT:
        settings["variables"]["step"] = 0.1

    document = tomlkit.document()
    counts = f"{summary.row_count:,} rows and {summary.event_count:,} events"
    document.add(tomlkit.comment(f"{counts}. Try `sweep plan`, then `sweep run`, on this file."))
    document["seed"] = summary.study.seed
    document["data"] = _draft_data_table(summary, study_path, reasons)
    document["folds"] = folds = tomlkit.table()
    outer_count, inner_count = _choose_fold_counts(min(summary.event_count, summary.row_count - summary.event_count))
    _add_key(folds, "outer", outer_count, "for testing")
    _add_key(folds, "inner", inner_count, "for validation, within each outer fold")
    if summary.study.folds.group is not None:
        _add_key(folds, "group", summary.study.folds.group, reasons["folds", "group"])
    for name, comments in _DEFAULT_KEY_COMMENTS.items():
        table = tomlkit.table()
        for key, comment in comments.items():
            _add_key(table, key, settings[name][key], comment)
        document[name] = table
    return tomlkit.dumps(document)


def _draft_data_table(summary: SchemaSummary, study_path: Path, reasons: dict[tuple[str, ...], str]) -> Table:
    settings = summary.study.data.model_dump(exclude_defaults=True)
    path, excluded, columns = settings.pop("path"), settings.pop("exclude", []), settings.pop("columns", {})
    relative_path = os.path.relpath(Path(path).resolve(), study_path.resolve().parent)
    table = tomlkit.table()
    table["path"] = path if Path(path).is_absolute() and relative_path.startswith("..") else relative_path
    for key, value in settings.items():
        _add_key(table, key, value, reasons.get(("data", key)))

    exclusion_reasons = {
        choice.value[0]: choice.reason for choice in summary.choices if choice.key == ("data", "exclude")
    }
    exclude = tomlkit.array()
    for name in excluded:
        exclude.add_line(name, comment=_format_comment(exclusion_reasons.get(name, "as requested")))
    exclude.add_line(indent="")
    table.add(tomlkit.comment("Also exclude whatever is not yet known at the time of prediction."))
    table["exclude"] = exclude
    for line in _SUGGESTED_KEYS:
        table.add(tomlkit.comment(line))

    if columns:
        column_tables = tomlkit.table(is_super_table=True)
        for name, column_settings in columns.items():
            column_table = tomlkit.table()
            for key, value in column_settings.items():
                _add_key(column_table, key, value, reasons.get(("data", "columns", name, key)))
            column_tables[name] = column_table
        table["columns"] = column_tables
    return table


def _add_key(table: Table, key: str, value: Any, comment: str | None) -> None:
    item = tomlkit.item(value)
    if comment:
        item.comment(_format_comment(comment))
        item.trivia.comment_ws = "  "
    table[key] = item


def _format_comment(text: str) -> str:
    """Replace the control characters in `text`, which may quote the user's cells, so that it stays a comment."""
    return "".join(character if character.isprintable() else " " for character in text)


def _choose_fold_counts(minority_count: int) -> tuple[int, int]:
    """Return the default outer and inner fold counts, reduced until each fold can hold a row of the rarer class."""
    defaults = FoldSettings()
    outer_count = max(2, min(defaults.outer, minority_count))
    return outer_count, max(2, min(defaults.inner, minority_count * (outer_count - 1) // outer_count))
