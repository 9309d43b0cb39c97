"""The study's `[data.columns.NAME]` tables."""

from pydantic import Field, field_validator

from sweep.config.base import Settings


class ColumnSettings(Settings):
    """The settings of one column."""

    missing: list[int | float | str] | None = Field(
        default=None,
        description="Values that mean missing in this column, such as 999; `[]` states that every value is real",
    )
    missing_flag: bool | None = Field(
        default=None, description="Whether a missing-value indicator is an input; overrides `data.missing_flags`"
    )
    range: list[float] | None = Field(
        default=None, description="The lowest and highest plausible value; a value outside them is invalid"
    )
    label: str | None = Field(default=None, description="The name shown in the calculator")
    unit: str | None = Field(default=None, description="The unit shown in the calculator")

    @field_validator("range")
    @classmethod
    def _check_range(cls, bounds: list[float] | None) -> list[float] | None:
        if bounds is not None and (len(bounds) != 2 or bounds[0] >= bounds[1]):
            raise ValueError("should be [lowest, highest] with lowest < highest, such as [18, 110]")
        return bounds


class PerColumnSettings(Settings):
    """The base of the groups of `[data]` keys that a single column can override."""

    columns: dict[str, ColumnSettings] = Field(
        default={}, description="Settings for single columns, each in a table `[data.columns.NAME]`"
    )
