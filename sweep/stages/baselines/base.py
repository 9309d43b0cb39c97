"""The interface of a baseline that is fitted independently of the network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sweep.preprocessing.encoder import Encoder, fit_encoder
from sweep.workflow.costs import CostModel
from sweep.workflow.splits import Split

type Predictor = Callable[[np.ndarray], np.ndarray]  # (row, variable) values to (candidate, row) risks


@dataclass(frozen=True)
class Fitter:
    """`fit(split, index)` trains the candidate `index`, or every candidate if it is None.

    `estimate_cost` gives the core-seconds of training every candidate on the given variables. `version` enters the
    keys of results, and must be raised whenever they change.
    """

    identifier: str
    version: int
    fit: Callable[[Split, int | None], Predictor]
    estimate_cost: Callable[[CostModel, list[int]], float]


def fit_linear_encoder(split: Split) -> Encoder:
    """Return an encoder that imputes as the network's does, and keeps each number linear."""
    return fit_encoder(split.columns, split.training.values, split.context.study.data, linear=True)


def estimate_linear_cost(costs: CostModel, variables: list[int]) -> float:
    """Return the core-seconds of encoding `variables` and fitting a batch of linear models."""
    return 2 * costs.estimate_task(costs.estimate_layout((), variables), 16) + 2e-4 * len(variables)
