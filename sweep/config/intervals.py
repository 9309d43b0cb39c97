"""The `[bootstrap]` table."""

from typing import Literal, Self

from pydantic import Field, model_validator

from sweep.config.base import Settings


class BootstrapSettings(Settings):
    """The settings of the intervals on risks and odds ratios."""

    method: Literal["posterior", "percentile"] = Field(
        "posterior",
        description="`posterior` gives confidence intervals; `percentile` gives the bootstrap's resampling variability",
    )
    samples: int = Field(200, ge=0, le=10_000, description="Bootstrap samples or posterior draws; 0 for no intervals")
    level: float = Field(0.95, gt=0, lt=1, description="Confidence level of the intervals on risks and odds ratios")
    confidence_network: bool = Field(False, description="Also train a two-unit network from a risk to its bounds")

    @model_validator(mode="after")
    def _check_samples(self) -> Self:
        if self.confidence_network and not self.samples:
            raise ValueError("confidence_network approximates the intervals, so samples cannot be 0")
        return self
