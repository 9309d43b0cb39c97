"""The `[variables]` table."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from sweep.config.base import Settings


def _validate_candidates(value: Any) -> Any:
    if value != "all" and (type(value) is not int or value < 1):
        raise ValueError('write a number of variables from 1, or "all"')
    return value


class VariableSettings(Settings):
    """How variables are ranked and selected."""

    method: Literal["backward", "drop_one", "permutation", "sensitivity", "univariate", "none"] = Field(
        "backward", description="How variables are ranked"
    )
    step: float = Field(1, gt=0, description="Variables dropped per step, or a fraction of those remaining")
    candidates: Annotated[int | Literal["all"], BeforeValidator(_validate_candidates)] = Field(
        7, description='The least important variables that each `backward` step re-evaluates, or "all"'
    )
    keep: list[str] = Field([], description="Variables that are always selected")
    screen: float | None = Field(
        None, gt=0, lt=1, description="First exclude variables whose univariate p-value is above this"
    )
    members: int = Field(2, ge=1, description="Maximum members of the best ensemble that rank the variables")
    iterations: int = Field(25, ge=1, le=100_000, description="Maximum iterations of retraining without a variable")

    @field_validator("step")
    @classmethod
    def _check_step(cls, step: float) -> float:
        if step > 1 and step % 1:
            raise ValueError("write a whole number of variables, or a fraction below 1")
        return step
