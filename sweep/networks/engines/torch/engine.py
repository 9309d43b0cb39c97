"""The `torch` engine: a network batch as batched matrix products, on a GPU or the CPU."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch

from sweep.config.training import TrainingSettings
from sweep.errors import InputError
from sweep.networks import forward
from sweep.networks.batch import NetworkBatch
from sweep.networks.engines.base import Engine
from sweep.networks.engines.torch import backward
from sweep.networks.layout import Layout
from sweep.networks.optimizers import full_batch, sgd
from sweep.networks.optimizers.full_batch import OptimizerState
from sweep.networks.optimizers.line_search import LinePoint
from sweep.networks.optimizers.workspace import (
    ALPHA_HISTORY,
    HISTORY_LENGTH,
    RHO_HISTORY,
    SCALAR_COUNT,
    VECTOR_COUNT,
    WEIGHT_HISTORY,
    Workspace,
)

# Activations per matrix product: enough to saturate a GPU, or to fit in a core's cache.
MAX_CHUNK_ACTIVATIONS = {"cuda": 2**27, "cpu": 2**18}
EVALUATIONS_PER_SYNC = 5  # reading the number of active networks synchronizes the host
# Below this many multiplications per gradient, compacting the batch costs more than it saves.
MIN_PRODUCTS_TO_COMPACT = {"cuda": 2**32, "cpu": 2**16}


class TorchEngine(Engine):
    """Runs the optimizers on the host, with every network's arithmetic in shared tensor operations."""

    def __init__(
        self, inputs: np.ndarray, outcome: np.ndarray, training: TrainingSettings, batch_invariant: bool = True
    ) -> None:
        super().__init__(inputs, outcome, training, batch_invariant)
        if training.device == "cuda" and not torch.cuda.is_available():
            raise InputError('training.device = "cuda", but PyTorch finds no GPU here. Use device = "cpu".')
        self.inputs, self.outcome = self.to_tensor(inputs), self.to_tensor(outcome)
        self.block_count = -(-self.row_count // training.batch_rows)
        self.compute_head_loss: Callable = backward.compute_head_loss
        if training.device == "cuda" and find_spec("triton"):  # a dependency of PyTorch on Linux only
            from sweep.networks.engines.torch import fused

            self.compute_head_loss = fused.compute_head_loss

    def to_tensor(self, array: np.ndarray) -> torch.Tensor:
        """Copy `array` to the device as contiguous float32."""
        return torch.from_numpy(np.array(array, np.float32, order="C")).to(self.training.device)

    def split_rows(self, layout: Layout, network_count: int, start: int, stop: int) -> list[slice]:
        """Split the rows in [`start`, `stop`) into chunks of about MAX_CHUNK_ACTIVATIONS."""
        activations_per_row = network_count * max(layout.widths[1:])
        chunk_rows = 64 * max(1, MAX_CHUNK_ACTIVATIONS[self.training.device] // (64 * activations_per_row))
        return [slice(first, min(first + chunk_rows, stop)) for first in range(start, stop, chunk_rows)]

    def compute_logits(self, layout: Layout, weights: np.ndarray) -> np.ndarray:
        device_weights = self.to_tensor(weights)
        chunks = [
            forward.compute_logits(layout, device_weights, self.inputs[rows], self.training.activation)
            for rows in self.split_rows(layout, len(weights), 0, self.row_count)
        ]
        return torch.cat(chunks, dim=1).cpu().numpy()

    def compute_gradient(self, batch: NetworkBatch) -> tuple[np.ndarray, np.ndarray]:
        problem = Problem(self, batch)
        gradient = torch.empty_like(problem.initial_weights)
        objective = problem.evaluate_objective(problem.initial_weights, gradient, 0, self.block_count)
        return objective.cpu().numpy(), gradient.T.cpu().numpy()

    def _minimize(self, batch: NetworkBatch, max_iterations: int) -> tuple[np.ndarray, np.ndarray]:
        workspace = self._create_workspace(batch)
        initial_state = full_batch.init_state(workspace, self.training.tolerance)
        state = unflatten_state([field.clone() for field in flatten_state(initial_state)])
        self._run_steps(batch, workspace, state, max_iterations)
        full_batch.store_results(workspace, state)
        return workspace.weights.T.cpu().numpy(), workspace.scalars.cpu().numpy()

    def _minimize_sgd(self, batch: NetworkBatch, block_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        workspace = self._create_workspace(batch)
        step_size, epochs = self.to_tensor(np.array([batch.step_size, batch.epochs]))
        sgd.minimize_sgd(workspace, step_size, epochs, block_order, self.training.momentum)
        return workspace.weights.T.cpu().numpy(), workspace.scalars.cpu().numpy()

    def _create_workspace(self, batch: NetworkBatch) -> Workspace:
        problem = Problem(self, batch)
        weights = problem.initial_weights
        # The matrix products need each network's weights to be contiguous.
        vectors = weights.new_zeros((VECTOR_COUNT, *batch.weights.shape)).mT
        return Workspace(problem, self.block_count, weights, vectors, weights.new_zeros((SCALAR_COUNT, len(batch))))

    def _run_steps(self, batch: NetworkBatch, workspace: Workspace, state: OptimizerState, max_iterations: int) -> None:
        """Update `workspace` and `state` in place. Once half of a large batch has stopped, compact the rest."""
        options = (self.training.optimizer == "cg", max_iterations, self.training.tolerance)

        def take_step_in_place() -> None:
            # A CUDA graph needs fixed addresses, so the newest history entry is always the last and the rest shift.
            new_state = full_batch.take_step(workspace, state, HISTORY_LENGTH - 1, *options)
            for field, new_field in zip(flatten_state(state), flatten_state(new_state), strict=True):
                field.copy_(new_field)
            for history in (workspace.vectors[WEIGHT_HISTORY:].mT, workspace.scalars[RHO_HISTORY:ALPHA_HISTORY]):
                history.copy_(history.roll(-1, 0))

        is_large = batch.weights.size * self.row_count >= MIN_PRODUCTS_TO_COMPACT[self.training.device]
        compaction_threshold = len(batch) // 2 if is_large else 0
        take_step = capture_graph(take_step_in_place) if self.training.device == "cuda" else take_step_in_place
        while state.is_active.sum() > compaction_threshold:
            for _ in range(EVALUATIONS_PER_SYNC):
                take_step()
        del take_step  # frees the memory of the graph

        active = state.is_active.nonzero()[:, 0]
        if len(active):
            active_batch = batch[active.cpu().numpy()]
            tensors = [workspace.weights, workspace.vectors, workspace.scalars, *flatten_state(state)]
            subsets = [workspace.weights.T[active].T, workspace.vectors.mT[:, active].mT]
            subsets += [tensor[..., active] for tensor in tensors[2:]]
            active_workspace = Workspace(Problem(self, active_batch), self.block_count, *subsets[:3])
            self._run_steps(active_batch, active_workspace, unflatten_state(subsets[3:]), max_iterations)
            for tensor, subset in zip(tensors, subsets, strict=True):
                tensor[..., active] = subset


def flatten_state(state: OptimizerState) -> list[torch.Tensor]:
    """Return every (network,) tensor of `state`."""
    *fields, low, high = state
    return [*fields, *low, *high]


def unflatten_state(tensors: list[torch.Tensor]) -> OptimizerState:
    """Invert `flatten_state`."""
    return OptimizerState._make([*tensors[:-6], LinePoint(*tensors[-6:-3]), LinePoint(*tensors[-3:])])


def capture_graph(function: Callable[[], None]) -> Callable[[], None]:
    """Capture `function` as a CUDA graph. Launching its hundreds of kernels takes longer than running them."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    return graph.replay


class Problem:
    """The objective function of a batch, with its arrays on the device."""

    def __init__(self, engine: TorchEngine, batch: NetworkBatch) -> None:
        self.engine, self.layout = engine, batch.layout
        sample_weights = np.ones((1, engine.row_count)) if batch.sample_weights is None else batch.sample_weights
        mask = np.ones((1, 1)) if batch.input_mask is None else batch.layout.get_weight_mask(batch.input_mask)
        self.sample_weights, self.mask = engine.to_tensor(sample_weights), engine.to_tensor(mask)
        self.penalty = engine.to_tensor(np.outer(batch.decay / sample_weights.sum(axis=1), batch.layout.penalty_mask))
        self.initial_weights = (engine.to_tensor(batch.weights) * self.mask).T

    def evaluate_objective(
        self, weights: torch.Tensor, gradient: torch.Tensor, first_block: int, stop_block: int
    ) -> torch.Tensor:
        """Implement `algebra.evaluate_objective`."""
        engine, weights, block_rows = self.engine, weights.T, self.engine.training.batch_rows
        start, stop = first_block * block_rows, min(stop_block * block_rows, engine.row_count)
        loss, loss_gradient = weights.new_zeros(len(weights), dtype=torch.float64), torch.zeros_like(weights)
        for rows in engine.split_rows(self.layout, len(weights), start, stop):
            chunk = (engine.inputs[rows], engine.outcome[rows], self.sample_weights[:, rows])
            chunk_loss, chunk_gradient = backward.compute_loss_and_gradient(
                self.layout, weights, *chunk, engine.training, engine.compute_head_loss
            )
            loss += chunk_loss
            loss_gradient += chunk_gradient
        total_weight = self.sample_weights[:, start:stop].sum(dim=1).clamp(min=1e-30)
        l2_gradient = self.penalty * weights
        gradient.T[...] = (loss_gradient / total_weight[:, None] + l2_gradient) * self.mask
        return (loss / total_weight + 0.5 * (l2_gradient * weights).sum(dim=1)).float()
