"""The keys of `[data]` that control how variables are encoded as network inputs."""

from typing import Literal

from pydantic import Field

from sweep.config.columns import PerColumnSettings


class EncodingSettings(PerColumnSettings):
    """The settings of the encoder and of imputation."""

    encoding: Literal["rich", "plain", "range"] = Field("rich", description="How variables are encoded as inputs")
    missing_flags: bool = Field(False, description="Whether missing-value indicators are inputs")
    impute: Literal["typical", "regression", "multiple"] = Field(
        "typical",
        description=(
            "For training. `regression` imputes a number from the other numbers, and a binary indicator with its "
            "prevalence; `multiple` trains on several draws of each incomplete row"
        ),
    )
    log: list[str] = Field([], description="Numeric variables that are log-transformed")
    rare_levels: int = Field(0, ge=0, description="Levels with fewer training rows than this are pooled")
