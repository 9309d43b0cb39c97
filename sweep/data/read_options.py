"""Decides which of a study's read options apply to a new table."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.config.columns import ColumnSettings
from sweep.config.data import DataSettings, ReadSettings
from sweep.data.readers.formats import open_source
from sweep.data.readers.source import Source
from sweep.data.schema.cells import normalize_text
from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

LAYOUT_KEYS = ("sheet", "header_row", "separator", "quote")


def resolve_read_options(
    table: Path | pd.DataFrame, given: ReadSettings, study: DataSettings, column_names: Sequence[str]
) -> ReadSettings:
    """Return the options to read `table` with: those `given`, completed from the `study`.

    Missing codes and column settings always apply. The keys that describe a file apply only where `table` needs
    them: the layout if it yields `column_names`, the encoding if the file is not Unicode, `names` if the file has no
    header, and the decimal mark if the file does not determine its own.
    """
    options = given.model_copy(
        update={
            "missing": study.missing + given.missing,
            "not_missing": study.not_missing + given.not_missing,
            "columns": _merge_column_settings(study.columns, given.columns),
        }
    )

    def get_inherited(*keys: str) -> dict[str, Any]:
        return {key: getattr(study, key) for key in keys if getattr(given, key) is None and getattr(study, key)}

    if not isinstance(table, Path):
        return options.model_copy(update=get_inherited("decimal"))
    if not get_inherited(*LAYOUT_KEYS, "names", "text_encoding", "decimal"):
        return options

    source = _try_open(table, options, column_names)
    if get_inherited("text_encoding") and _needs_study_encoding(source, table, study):
        options = options.model_copy(update=get_inherited("text_encoding"))
        source = _try_open(table, options, column_names)
    layouts = [get_inherited(*LAYOUT_KEYS)]
    if source is None or not any(map(source.has_column, column_names)):
        layouts += [get_inherited(*LAYOUT_KEYS, "names"), get_inherited("names")]
    for layout in filter(None, layouts):
        candidate_options = options.model_copy(update=layout)
        candidate = _try_open(table, candidate_options, column_names)
        if candidate is not None and all(map(candidate.has_column, column_names)):
            options, source = candidate_options, candidate
            break
    if source is not None and source.cell_format.decimal is None:
        options = options.model_copy(update=get_inherited("decimal"))
    return options


def _merge_column_settings(*layers: dict[str, ColumnSettings]) -> dict[str, ColumnSettings]:
    """Merge column settings key by key. Later `layers` take precedence, and missing codes accumulate."""
    merged: dict[str, ColumnSettings] = {}
    for layer in layers:
        for name, settings in layer.items():
            base = merged.get(normalize_text(name), ColumnSettings())
            changes = settings.model_dump(exclude_none=True)
            if base.missing and settings.missing:
                changes["missing"] = base.missing + settings.missing
            merged[normalize_text(name)] = base.model_copy(update=changes)
    return merged


def _try_open(path: Path, options: ReadSettings, column_names: Sequence[str]) -> Source | None:
    """Return the opened table, or None if it cannot be read with `options`."""
    try:
        return open_source(path, options, column_names)
    except InputError:
        return None


def _needs_study_encoding(source: Source | None, path: Path, study: DataSettings) -> bool:
    """Return whether the study's `text_encoding` applies to `path`, which opens as `source` without it."""
    if source is None:
        return True
    if source.text_encoding is None:  # a binary format, whose declared encoding only the same format overrides
        return path.suffix.lower() == Path(study.path).suffix.lower()
    return not source.text_encoding.lower().startswith("utf")
