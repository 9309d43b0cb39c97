"""The registry of tested models, and the `[rivals]` table that selects among them."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field, field_validator

from sweep.config.base import Settings, suggest_name

NETWORK = "ann"  # the neural network's name in results.h5 and summary.json


class ModelInfo(NamedTuple):
    """How a tested model is presented. `is_simpler` marks a baseline that could replace the network."""

    label: str
    is_simpler: bool


MODELS = {
    NETWORK: ModelInfo("Neural network", False),
    "logistic": ModelInfo("Logistic regression", True),
    "logistic_kept": ModelInfo("Logistic, selected variables", True),
    "spline": ModelInfo("Logistic with splines", True),
    "boosted_trees": ModelInfo("Boosted trees", True),
    "naive_bayes": ModelInfo("Naive Bayes", True),
    "committee": ModelInfo("Committee of network and logistic", False),
    "best_few": ModelInfo("Best few networks", False),
}
BASELINE_NAMES = [name for name in MODELS if name != NETWORK]


def _validate_baseline_name(name: str) -> str:
    if name not in BASELINE_NAMES:
        raise ValueError(f"'{name}' is not a baseline. {suggest_name(name, BASELINE_NAMES)}")
    return name


class BaselineSettings(Settings):
    """The `[rivals]` table."""

    models: list[Annotated[str, AfterValidator(_validate_baseline_name)]] = Field(
        BASELINE_NAMES, description="The baseline models that are tested on the same folds"
    )

    @field_validator("models")
    @classmethod
    def _validate_models(cls, models: list[str]) -> list[str]:
        if "committee" in models and "logistic" not in models:
            raise ValueError('"committee" averages the network and logistic regression: add "logistic"')
        return list(dict.fromkeys(models))
