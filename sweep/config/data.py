"""The study's `[data]` table. Workers import this, so it imports no table library."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from sweep.config.columns import PerColumnSettings
from sweep.config.encoding import EncodingSettings

Constant = bool | int | float | str


def is_builtin(path: str) -> bool:
    """Return whether `path` names a bundled or simulated table instead of a file."""
    return path.startswith(("bundled:", "simulated:"))


class ReadSettings(PerColumnSettings):
    """The read options of a file. Most files need none."""

    names: list[str] | None = Field(default=None, description="Column names, for a file without a header")
    header_row: int | None = Field(
        default=None, ge=1, description="The row of the header, counted from 1, if it is not detected"
    )
    sheet: str | int | None = Field(default=None, description="The sheet of a workbook, by name or counted from 1")
    separator: str | None = Field(
        default=None, pattern=r"^[\t -~]$", description="The character between cells, if it is not detected"
    )
    quote: Literal["double", "single", "none"] | None = Field(
        default=None, description='The quotes around cells, if they are not detected; "none" reads quotes as text'
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark, for ambiguous numbers such as 1,234"
    )
    text_encoding: str | None = Field(
        default=None, description='The encoding of a file that is neither Unicode nor Windows-1252, such as "cp1251"'
    )
    missing: list[int | float | str] = Field(
        default=[], description='Additional values that mean missing in every column, such as -99 or "unknown"'
    )
    not_missing: list[str] = Field(
        default=[], description='Standard missing-value markers, such as "NA", that are levels in this table'
    )


class DataSettings(ReadSettings, EncodingSettings):
    """The table, its outcome, and the roles of its rows and columns."""

    path: str = Field(description="The table, relative to the study file")
    outcome: str = Field(description="The column to predict")
    positive: Constant | list[Constant] | None = Field(
        default=None, description="The value or values that are the event; needed unless the outcome is 0/1 or yes/no"
    )
    negative: Constant | list[Constant] | None = Field(
        default=None,
        description="The values that are non-events (with a horizon: censoring); required if there is more than one",
    )
    time: str | None = Field(default=None, description="Follow-up time; requires horizon, and is never an input")
    horizon: float | None = Field(default=None, gt=0, description="The outcome is an event at or before this time")
    competing: str | None = Field(
        default=None, description='The rows whose follow-up ended in a competing event, such as "status == 2"'
    )
    predictors: list[str] | None = Field(default=None, description="Only these columns are variables")
    exclude: list[str] = Field(default=[], description="Columns that are not variables")
    rows: str | None = Field(default=None, description='The rows to use, such as "age >= 18"')
    holdout: str | None = Field(
        default=None, description="Rows excluded from the whole run, then used once to validate the final model"
    )
    id: str | None = Field(default=None, description="The patient's identifier: never an input, copied to predictions")
    categorical: list[str] = Field(default=[], description="Columns whose numbers are codes")
    required: list[str] = Field(default=[], description="Rows in which these are missing are excluded and counted")
    scores: list[str] = Field(
        default=[], description='Existing scores to compare with; "-name" if larger is safer. Inputs only as predictors'
    )
    subgroups: list[str] = Field(default=[], description="Columns whose levels are reported separately")
    allow: list[str] = Field(
        default=[], description="Columns to keep although they look like target leakage or identifiers"
    )

    @field_validator("path", mode="before")
    @classmethod
    def _convert_path_to_string(cls, path: Any) -> Any:
        return str(path) if isinstance(path, Path) else path

    @model_validator(mode="after")
    def _check_dependent_keys(self) -> Self:
        if (self.time is None) != (self.horizon is None):
            raise ValueError("time and horizon go together: give both or neither")
        if self.competing is not None and self.horizon is None:
            raise ValueError("competing needs time and horizon: without them, list its outcome value in negative")
        if self.positive == []:
            raise ValueError("positive is empty: list the values of the outcome that are the event")
        return self
