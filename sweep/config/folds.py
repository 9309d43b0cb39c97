"""The `[folds]` table."""

from typing import Self

from pydantic import Field, model_validator

from sweep.config.base import Settings

MAX_FOLDS = 100


class FoldSettings(Settings):
    """The design of the nested cross-validation."""

    outer: int = Field(4, ge=2, le=MAX_FOLDS, description="Cross-validation folds held out for testing")
    inner: int = Field(6, ge=2, le=MAX_FOLDS, description="Folds held out for validation, within each outer fold")
    repeats: int = Field(1, ge=1, le=MAX_FOLDS, description="Times the inner folds are drawn")
    group: str | None = Field(None, description="Rows that share this column's value never cross a split")
    by: str | None = Field(None, description="One outer fold per value of this column, in sorted order")
    splits: int | None = Field(None, ge=2, le=MAX_FOLDS, description="Repeated random splits in place of outer folds")
    test_share: float = Field(0.25, ge=0.05, le=0.5, description="Fraction of the rows that each split tests")

    @model_validator(mode="after")
    def _check_exclusive_keys(self) -> Self:
        if self.by and self.splits:
            raise ValueError("by and splits both choose the test rows: keep one")
        return self
