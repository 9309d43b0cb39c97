"""The `cpu` engine: splits a batch into lane groups and calls the kernels on each."""

from collections.abc import Callable
from functools import cached_property
from math import ceil

import numpy as np

from sweep.config.training import TrainingSettings
from sweep.networks.batch import NetworkBatch
from sweep.networks.engines.base import Engine
from sweep.networks.engines.cpu import LANE_COUNT, kernels
from sweep.networks.engines.cpu.csr import CsrMatrix
from sweep.networks.engines.cpu.lane_layout import LaneLayout
from sweep.networks.engines.cpu.network import BlockedInputs, Problem
from sweep.networks.engines.cpu.provider import choose_shard_count
from sweep.networks.layout import Layout
from sweep.networks.optimizers.workspace import (
    GRADIENT,
    OBJECTIVE,
    SCALAR_COUNT,
    VECTOR_COUNT,
    WEIGHT_HISTORY,
    Workspace,
)

MAX_BLOCK_ROWS = 64
ROW_UNROLL = 4  # of the dense layers in `network`
PANEL_COLUMNS = 48
MIN_PANEL_ROW_ENTRIES = 24  # shorter CSR rows are dominated by loop overhead


class CpuEngine(Engine):
    """Trains LANE_COUNT networks at a time, or fewer with each split over several lanes."""

    def __init__(
        self, inputs: np.ndarray, outcome: np.ndarray, training: TrainingSettings, batch_invariant: bool = True
    ) -> None:
        super().__init__(inputs, outcome, training, batch_invariant)
        if training.optimizer == "sgd":
            block_rows = training.batch_rows
        else:  # equal blocks minimize the padding of a small table
            multiple = ROW_UNROLL if batch_invariant else LANE_COUNT
            block_rows = multiple * ceil(self.row_count / (multiple * ceil(self.row_count / MAX_BLOCK_ROWS)))
        self.block_count = ceil(self.row_count / block_rows)
        self.padded_row_count = self.block_count * block_rows
        self.inputs, self.outcome = compress_inputs(inputs, self.block_count, block_rows), np.asarray(outcome)

    @cached_property
    def _training_inputs(self) -> BlockedInputs:
        return add_transpose(self.inputs, self.block_count)

    def compute_logits(self, layout: Layout, weights: np.ndarray) -> np.ndarray:
        lanes = LaneLayout(layout)
        logits = np.empty((len(weights), self.row_count), np.float32)
        problem, out = self._create_problem(lanes), lanes.allocate_zeros(self.padded_row_count)
        for start in range(0, len(weights), LANE_COUNT):
            group = slice(start, start + LANE_COUNT)
            kernels.compute_logits(problem, lanes.pack_weights(weights[group]), out)
            logits[group] = out[: self.row_count, : len(weights) - start, 0].T
        return logits

    def compute_gradient(self, batch: NetworkBatch) -> tuple[np.ndarray, np.ndarray]:
        def run_kernel(workspace: Workspace, lanes: LaneLayout, group: NetworkBatch) -> np.ndarray:
            kernels.compute_gradient(workspace)
            return workspace.vectors[GRADIENT]

        gradient, scalars = self._map_lane_groups(batch, run_kernel)
        return scalars[OBJECTIVE], gradient

    def _minimize(self, batch: NetworkBatch, max_iterations: int) -> tuple[np.ndarray, np.ndarray]:
        def run_kernel(workspace: Workspace, lanes: LaneLayout, group: NetworkBatch) -> np.ndarray:
            kernels.minimize(workspace, self.training.optimizer == "cg", max_iterations, self.training.tolerance)
            return workspace.weights

        return self._map_lane_groups(batch, run_kernel)

    def _minimize_sgd(self, batch: NetworkBatch, block_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def run_kernel(workspace: Workspace, lanes: LaneLayout, group: NetworkBatch) -> np.ndarray:
            schedule = lanes.pack_values(np.array([group.step_size, group.epochs]).T[:, :, None])
            kernels.minimize_sgd(workspace, schedule, block_order, self.training.momentum)
            return workspace.weights

        return self._map_lane_groups(batch, run_kernel)

    def _map_lane_groups(
        self, batch: NetworkBatch, run_kernel: Callable[[Workspace, LaneLayout, NetworkBatch], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Call `run_kernel` on each lane group. Gather the vector that it returns, and the workspace's scalars."""
        layout = batch.layout
        shard_count = 1 if self.batch_invariant else choose_shard_count(layout, len(batch), self.inputs.block_rows)
        lanes = LaneLayout(layout, shard_count)
        batch_vectors = np.empty(batch.weights.shape, np.float32)
        batch_scalars = np.empty((SCALAR_COUNT, len(batch)), np.float32)
        vectors = lanes.allocate_zeros(VECTOR_COUNT, lanes.shard_layout.weight_count)
        outcome = lanes.pack_rows(self.outcome[None], self.padded_row_count)
        problem = self._create_problem(lanes)._replace(inputs=self._training_inputs, outcome=outcome)
        for start in range(0, len(batch), lanes.network_count):
            networks = slice(start, start + lanes.network_count)
            group = batch[networks]
            if start == 0 or (batch.sample_weights is not None and len(batch.sample_weights) > 1):
                row_values = np.ones((1, self.row_count)) if group.sample_weights is None else group.sample_weights
                sample_weights = lanes.pack_rows(row_values, self.padded_row_count)
                total_weight = sample_weights.sum(axis=0, dtype=np.float64).sum(axis=1)
            input_mask = np.ones((1, layout.input_count), bool) if group.input_mask is None else group.input_mask
            mask = lanes.pack_weights(layout.get_weight_mask(input_mask))
            decay = group.decay.astype(np.float32) / total_weight[: len(group)]
            penalty = lanes.pack_weights(np.outer(decay, layout.penalty_mask))
            weights, scalars = lanes.pack_weights(group.weights), lanes.allocate_zeros(SCALAR_COUNT)
            weights *= mask
            problem = problem._replace(sample_weights=sample_weights, penalty=penalty, mask=mask)
            result = run_kernel(Workspace(problem, self.block_count, weights, vectors, scalars), lanes, group)
            batch_vectors[networks] = lanes.unpack_weights(result)[: len(group)]
            batch_scalars[:, networks] = scalars[:, : len(group), 0]
            vectors[:WEIGHT_HISTORY] = 0
        return batch_vectors, batch_scalars

    def _create_problem(self, lanes: LaneLayout) -> Problem:
        """Return a problem with the fields that the forward pass needs, and placeholders for the rest."""
        widths, placeholder = lanes.shard_layout.widths[1:], lanes.allocate_zeros(1)
        return Problem(
            inputs=self.inputs,
            widths=np.array(widths, np.int64),
            shard_count=lanes.shard_count,
            is_logistic=self.training.activation == "logistic",
            is_squared_error=self.training.loss == "squared_error",
            outcome=placeholder,
            sample_weights=placeholder,
            penalty=placeholder,
            mask=placeholder,
            first_layer=lanes.allocate_zeros((lanes.layout.input_count + 1) * widths[0]),
            activations=lanes.allocate_zeros(len(widths), self.inputs.block_rows * max(widths)),
        )


def compress_inputs(inputs: np.ndarray, block_count: int, block_rows: int) -> BlockedInputs:
    """Shift (row, input) `inputs` as `csr` describes, and compress them in `block_count` blocks of `block_rows`.

    `by_column` is a placeholder, since only training needs it: see `add_transpose`.
    """
    inputs = np.ascontiguousarray(inputs, np.float32)
    row_count, input_count = inputs.shape
    extremes, counts = inputs[[0, 0]], np.zeros((3, input_count), np.int32)
    kernels.summarize_columns(inputs, extremes, counts)
    minimum_count, maximum_count, zero_count = counts
    extreme_count = np.maximum(minimum_count, maximum_count)
    is_shifted = extreme_count > row_count / 10  # shifting a column that would stay dense only loses precision
    shift = np.where(is_shifted, np.where(minimum_count >= maximum_count, *extremes), 0)

    capacity = row_count * (input_count + 1) - int(np.where(is_shifted, extreme_count, zero_count).sum()) + 1
    panel_count = max(1, min(input_count // PANEL_COLUMNS, capacity // (row_count * MIN_PANEL_ROW_ENTRIES)))
    by_row = allocate_matrix(block_count * panel_count * block_rows, capacity)
    kernels.compress_rows(inputs, shift, block_rows, panel_count, by_row)
    return BlockedInputs(by_row, allocate_matrix(0, 0), shift, block_rows, panel_count)


def add_transpose(inputs: BlockedInputs, block_count: int) -> BlockedInputs:
    """Return `inputs` with `by_column` filled."""
    column_count = len(inputs.shift) + 1
    by_column = allocate_matrix(block_count * column_count, len(inputs.by_row.values))
    kernels.transpose_blocks(inputs.by_row, inputs.block_rows, inputs.panel_count, column_count, by_column)
    return inputs._replace(by_column=by_column)


def allocate_matrix(row_count: int, capacity: int) -> CsrMatrix:
    """Return an empty matrix with space for `capacity` entries."""
    return CsrMatrix(np.zeros(row_count + 1, np.uint64), np.empty(capacity, np.uint16), np.empty(capacity, np.float32))
