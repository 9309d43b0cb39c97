"""What the rest of the program needs to know about an engine, without importing its compiler."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import ceil

import numpy as np

from sweep.config.training import TrainingSettings
from sweep.networks.engines.base import Engine
from sweep.networks.layout import Layout
from sweep.networks.optimizers.workspace import VECTOR_COUNT

LOGISTIC_REGRESSION_STEPS = 40  # typical for a network with no hidden layer
MAX_BATCH_WEIGHTS = 20_000_000  # 4 GB with the optimizer's history


@dataclass(frozen=True)
class Workload:
    """The sizes that determine the cost of training one network."""

    layout: Layout
    row_count: int
    density: float = 1.0  # the fraction of input cells that differ from the most common extreme of their column
    iterations: int | None = None  # the limit of a warm start; None for a cold start
    epochs: int = 0  # of a cold start with `sgd`


@dataclass(frozen=True)
class CostRates:
    """Seconds per operation of one network, on the reference hardware."""

    per_product: float  # one weight, on one row of a gradient
    per_unit: float  # one hidden unit, on one row of a gradient
    per_loss: float  # the loss of one row
    per_weight_update: float  # one weight, in one step of L-BFGS


class EngineProvider(ABC):
    """The devices, limits and cost model of one engine, and the factory of its instances.

    Estimates depend on sizes alone, never on a timing, because tasks are partitioned by them.
    """

    libraries: tuple[str, ...]  # the distributions whose versions affect results
    cost_rates: CostRates
    lane_count = 1  # a batch is padded to a multiple of this many networks
    max_input_count = 30_000
    has_linear_cost = True  # whether time is proportional to the padded batch size, with no warm-up
    task_seconds = 2.0  # the target duration of one task
    max_batch_networks = 4096
    max_batch_cells = 10_000_000  # networks × (validation rows + weights)

    def __init__(self, training: TrainingSettings) -> None:
        self.training = training

    @abstractmethod
    def load(self) -> type[Engine]:
        """Import the engine class, compiling it if necessary."""

    def check_available(self) -> None:  # noqa: B027
        """Raise InputError if a library that the engine needs is not installed."""

    def create_engine(self, inputs: np.ndarray, outcome: np.ndarray, batch_invariant: bool = True) -> Engine:
        """Prepare (row, input) `inputs` and (row,) `outcome` for training. See `Engine` for `batch_invariant`."""
        return self.load()(inputs, outcome, self.training, batch_invariant)

    def get_worker_count(self, core_count: int) -> int:
        """Return the number of workers to start on this machine, given `core_count` usable cores."""
        return core_count

    def select_device(self, worker_index: int) -> None:  # noqa: B027
        """Bind this process to its device. `worker_index` counts the workers on this machine from 0."""

    def estimate_memory_bytes(self, layout: Layout) -> int:
        """Return the host memory of the optimizer's workspace, with its weights, masks and copies."""
        return 4 * self.lane_count * (VECTOR_COUNT + 8) * layout.weight_count

    def count_steps(self, workload: Workload) -> int:
        """Return the steps of a cold start that does not converge early; epochs for `sgd`."""
        if self.training.optimizer == "sgd":
            return workload.epochs
        if workload.layout.hidden:
            return self.training.iterations
        return min(self.training.iterations, LOGISTIC_REGRESSION_STEPS)

    def count_products(self, workload: Workload) -> float:
        """Return the multiplications per row of one forward pass."""
        return workload.layout.weight_count

    def estimate_network_seconds(self, workload: Workload) -> float:
        """Return the time to train one network of a full batch, restarts included."""
        layout, rates, training = workload.layout, self.cost_rates, self.training
        row_seconds = rates.per_product * self.count_products(workload) + rates.per_unit * sum(layout.hidden)
        gradient_seconds = workload.row_count * (row_seconds + rates.per_loss)
        update_seconds = rates.per_weight_update * layout.weight_count
        if training.optimizer == "sgd" and workload.iterations is None:
            step_seconds = gradient_seconds + update_seconds / 10 * workload.row_count / training.batch_rows
        elif training.optimizer == "cg":
            step_seconds = 2 * gradient_seconds
        else:
            step_seconds = gradient_seconds + update_seconds
        restarts = training.restarts if layout.hidden else 1
        return step_seconds * (workload.iterations or self.count_steps(workload) * restarts)

    def estimate_batch_seconds(self, workload: Workload, network_count: int, batch_invariant: bool = True) -> float:
        """Return the time to train `network_count` networks as one batch. See `Engine` for `batch_invariant`."""
        return self.lane_count * ceil(network_count / self.lane_count) * self.estimate_network_seconds(workload)

    def get_ensembles_per_batch(self, workload: Workload, member_count: int) -> int:
        """Return how many ensembles of `member_count` networks take about `task_seconds`, with the least padding."""
        weight_count = workload.layout.weight_count
        network_limit = min(
            self.task_seconds / self.estimate_network_seconds(workload),
            self.max_batch_cells / (workload.row_count / 4 + weight_count),
            MAX_BATCH_WEIGHTS / weight_count,
            self.max_batch_networks,
        )
        network_floor = self.lane_count if member_count == 1 else 2 * self.lane_count
        max_ensembles = max(1, int(max(network_limit, network_floor) // member_count))

        def rank_by_utilization(ensemble_count: int) -> tuple[float, int]:
            return ensemble_count / ceil(ensemble_count * member_count / self.lane_count), ensemble_count

        # Any `lane_count` consecutive counts include one that needs no padding.
        return max(range(1, max_ensembles + 1)[-self.lane_count :], key=rank_by_utilization)
