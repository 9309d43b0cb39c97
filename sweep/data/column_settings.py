"""Looks up `[data.columns.NAME]` by column name. Workers import this, so it imports no table library."""

from sweep.config.columns import ColumnSettings, PerColumnSettings
from sweep.config.data import ReadSettings
from sweep.data.schema.cells import normalize_text

_DEFAULTS = ColumnSettings()


def get_column_settings(settings: PerColumnSettings, name: str) -> ColumnSettings:
    """Return the settings of column `name`, matched without regard to case or extra whitespace, or the defaults."""
    key = normalize_text(name)
    return next((column for written, column in settings.columns.items() if normalize_text(written) == key), _DEFAULTS)


def get_column_read_options(options: ReadSettings, name: str) -> ReadSettings:
    """Return `options` with the missing codes of column `name` added to `missing`."""
    codes = get_column_settings(options, name).missing
    return options.model_copy(update={"missing": [*options.missing, *codes]}) if codes else options
