"""The input and the output of an engine."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sweep.networks.layout import Layout


class TrainingStatus(IntEnum):
    """Why the optimizer stopped. The values are stored in results."""

    CONVERGED = 0
    STEP_LIMIT = 1
    NOT_FINITE = 2


@dataclass(frozen=True)
class NetworkBatch:
    """Independent networks of one layout that train on the same rows.

    The objective of each is (Σ sample_weight · loss + decay / 2 · Σ weight²) / Σ sample_weight. Biases are not
    penalized.
    """

    layout: Layout
    weights: np.ndarray  # (network, weight) initial values
    decay: np.ndarray  # (network,)
    input_mask: np.ndarray | None = None  # (network, input), false for an excluded input
    sample_weights: np.ndarray | None = None  # (network, row), or (1, row) for all networks
    step_size: np.ndarray | None = None  # (network,), for `sgd`
    epochs: np.ndarray | None = None  # (network,), for `sgd`

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, networks: slice | np.ndarray) -> NetworkBatch:
        def select_networks(array: np.ndarray | None) -> np.ndarray | None:
            return array if array is None or len(array) == 1 else array[networks]

        optional_fields = map(select_networks, (self.input_mask, self.sample_weights, self.step_size, self.epochs))
        return NetworkBatch(self.layout, self.weights[networks], self.decay[networks], *optional_fields)


@dataclass(frozen=True)
class TrainingResult:
    """The trained networks of a batch, in its order."""

    weights: np.ndarray  # (network, weight)
    objective: np.ndarray  # (network,)
    iterations: np.ndarray  # (network,) accepted steps; epochs for `sgd`
    status: np.ndarray  # (network,) of TrainingStatus
