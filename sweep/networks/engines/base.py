"""The interface of an engine, and the part of training that all engines share."""

from abc import ABC, abstractmethod

import numpy as np

from sweep.config.training import TrainingSettings
from sweep.networks.batch import NetworkBatch, TrainingResult, TrainingStatus
from sweep.networks.layout import Layout
from sweep.networks.optimizers.workspace import CONVERGED, INFINITY, ITERATIONS, OBJECTIVE


class Engine(ABC):
    """One set of rows, prepared for any number of network batches.

    `inputs` is (row, input) and `outcome` is (row,), from 0 to 1. `sgd` takes consecutive rows as its minibatches,
    so the caller shuffles them. With `batch_invariant=False`, an engine may round differently for each batch size,
    in exchange for speed on small batches. The result is deterministic either way.
    """

    def __init__(
        self, inputs: np.ndarray, outcome: np.ndarray, training: TrainingSettings, batch_invariant: bool = True
    ) -> None:
        self.row_count = len(inputs)
        self.training = training
        self.batch_invariant = batch_invariant

    @abstractmethod
    def compute_logits(self, layout: Layout, weights: np.ndarray) -> np.ndarray:
        """Return the (network, row) log odds for (network, weight) `weights`."""

    @abstractmethod
    def compute_gradient(self, batch: NetworkBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the (network,) objective at `batch.weights` and its (network, weight) gradient."""

    @abstractmethod
    def _minimize(self, batch: NetworkBatch, max_iterations: int) -> tuple[np.ndarray, np.ndarray]:
        """Run `full_batch.minimize`. Return the (network, weight) weights and the workspace's scalars."""

    @abstractmethod
    def _minimize_sgd(self, batch: NetworkBatch, block_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run `sgd.minimize_sgd`. Return the (network, weight) weights and the workspace's scalars."""

    def train(self, batch: NetworkBatch, iterations: int | None = None) -> TrainingResult:
        """Train every network of `batch`. `iterations` limits a warm start, which is always full-batch."""
        if self.training.optimizer == "sgd" and iterations is None:
            assert batch.epochs is not None
            weights, scalars = self._minimize_sgd(batch, self._make_block_order(int(batch.epochs.max())))
        else:
            weights, scalars = self._minimize(batch, iterations or self.training.iterations)
        status = np.where(scalars[CONVERGED] > 0, TrainingStatus.CONVERGED, TrainingStatus.STEP_LIMIT)
        is_finite = (scalars[OBJECTIVE] < INFINITY) & np.isfinite(weights).all(axis=1)
        status[~is_finite] = TrainingStatus.NOT_FINITE
        return TrainingResult(weights, scalars[OBJECTIVE], scalars[ITERATIONS], status)

    def _make_block_order(self, epoch_count: int) -> np.ndarray:
        block_count = -(-self.row_count // self.training.batch_rows)
        validation_block_count = min(int(np.ceil(self.training.early_stopping * block_count)), block_count - 1)
        # The rows are already shuffled by the study's seed. This fixed seed only varies the order between epochs.
        random = np.random.default_rng(0)
        return np.stack([random.permutation(block_count - validation_block_count) for _ in range(epoch_count)])
