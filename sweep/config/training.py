"""The `[training]` table."""

from typing import Literal, Self

from pydantic import Field, model_validator

from sweep.config.base import Settings

Activation = Literal["tanh", "logistic"]


class TrainingSettings(Settings):
    """How each network is trained, and on which engine."""

    optimizer: Literal["lbfgs", "cg", "sgd"] = Field(
        "lbfgs", description="L-BFGS, conjugate gradients or stochastic gradient descent"
    )
    loss: Literal["cross_entropy", "squared_error"] = Field("cross_entropy", description="The loss of one row")
    activation: Activation = Field(
        "tanh", description="The activation function of the hidden units. The output is always logistic"
    )
    iterations: int = Field(200, ge=1, le=1_000_000, description="Maximum iterations of `lbfgs` or `cg`")
    tolerance: float = Field(1e-5, ge=0, description="Training stops once no element of the gradient exceeds this")
    restarts: int = Field(
        1, ge=1, le=100, description="Random initializations per member; the lowest training objective is kept"
    )
    batch_rows: int = Field(32, ge=4, le=4096, multiple_of=4, description="Minibatch size of `sgd`")
    momentum: float = Field(0.9, ge=0, lt=1, description="Momentum coefficient of `sgd`")
    early_stopping: float = Field(
        0.0, ge=0, le=0.5, description="Fraction of the training rows that `sgd` holds out to select its best epoch"
    )
    engine: Literal["cpu", "torch"] = Field("cpu", description="`torch` needs the extra of that name")
    device: Literal["cpu", "cuda"] = Field("cpu", description="The device of the `torch` engine")

    @model_validator(mode="after")
    def _check_dependent_keys(self) -> Self:
        if self.device == "cuda" and self.engine != "torch":
            raise ValueError('device = "cuda" needs engine = "torch"')
        if self.early_stopping and self.optimizer != "sgd":
            raise ValueError('early_stopping needs optimizer = "sgd"')
        return self
