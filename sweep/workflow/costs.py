"""Estimates of training time from sizes alone. They size tasks and predict run time, and affect no result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sweep.networks.engines.provider import EngineProvider, Workload
from sweep.networks.engines.registry import get_engine_provider
from sweep.networks.layout import Layout
from sweep.preprocessing.variable_encoders import CENTRAL_HINGES, MIN_DISTINCT_FOR_TAILS, TAIL_HINGES
from sweep.workflow.combinators import Batching
from sweep.workflow.context import Context

SECONDS_PER_CELL, SECONDS_PER_TASK = 1.5e-8, 2e-3  # of encoding a split, and laying it out for the engine
MAX_SAMPLED_ROWS = 5000


@dataclass(frozen=True)
class CostModel:
    """Estimates, in core-seconds, for the inner splits of outer fold `outer`."""

    context: Context
    outer: int
    row_count: int  # training rows of an inner split
    inputs_by_variable: np.ndarray
    density: float  # the fraction of input cells that are not zero

    @classmethod
    def from_context(cls, context: Context, outer: int) -> CostModel:
        """Estimate the input sizes from a sample of the outer fold's training rows."""
        rows, _ = context.folds.get_rows(outer)
        sample = context.cohort.values[rows[:: 1 + len(rows) // MAX_SAMPLED_ROWS]]
        ordered = np.sort(sample, axis=0)
        distinct_counts = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
        is_binary = distinct_counts <= 2
        is_category = np.array([bool(variable.levels) for variable in context.cohort.variables])
        is_rich = context.study.data.encoding == "rich"
        numeric_inputs = (
            len(CENTRAL_HINGES) + len(TAIL_HINGES) * (distinct_counts >= MIN_DISTINCT_FOR_TAILS) if is_rich else 1
        )
        inputs = np.where(is_binary, distinct_counts - 1, np.where(is_category, distinct_counts, numeric_inputs))
        at_minimum, at_maximum = ((sample == extreme.reduce(sample)).mean(axis=0) for extreme in (np.fmin, np.fmax))
        nonzeros = np.where(is_category, 1, 1 + 0.1 * inputs * is_rich)
        nonzeros = np.where(is_binary, 1 - np.maximum(at_minimum, at_maximum), nonzeros)
        density = float(nonzeros @ (inputs > 0)) / max(inputs.sum(), 1)
        return cls(context, outer, len(rows) - len(rows) // context.study.folds.inner, inputs, density)

    @cached_property
    def provider(self) -> EngineProvider:
        """The study's engine, which estimates the training itself."""
        return get_engine_provider(self.context.study.training)

    @property
    def split_count(self) -> int:
        """The number of inner splits, over all repeats."""
        return self.context.study.folds.inner * self.context.study.folds.repeats

    @property
    def is_final(self) -> bool:
        return self.outer == self.context.final

    def estimate_layout(self, hidden: tuple[int, ...], variables: list[int] | None = None) -> Layout:
        """Return the approximate layout of a network on `variables`, by default all."""
        inputs = self.inputs_by_variable if variables is None else self.inputs_by_variable[variables]
        return Layout(int(inputs.sum()), hidden)

    def estimate_iterations(self, layout: Layout) -> int:
        """Return the iterations (epochs, for stochastic gradient descent) of a cold start that hits its limit."""
        return self.provider.count_steps(self._create_workload(layout, None))

    def estimate_task(
        self, layout: Layout, network_count: int, iterations: int | None = None, batch_invariant: bool = True
    ) -> float:
        """Return the cost of a task that trains `network_count` networks: cold starts, or warm ones of `iterations`."""
        overhead = SECONDS_PER_TASK + SECONDS_PER_CELL * self.row_count * layout.input_count
        workload = self._create_workload(layout, iterations)
        return self.provider.estimate_batch_seconds(workload, network_count, batch_invariant) + overhead

    def plan_batching(self, layout: Layout, networks_per_item: int, iterations: int | None = None) -> Batching:
        """Return tasks of the engine's preferred duration and network count."""
        item_count = self.provider.get_ensembles_per_batch(self._create_workload(layout, iterations), networks_per_item)
        return Batching(item_count, lambda count: self.estimate_task(layout, count * networks_per_item, iterations))

    def _create_workload(self, layout: Layout, iterations: int | None) -> Workload:
        return Workload(layout, self.row_count, self.density, iterations, max(self.context.study.grid.passes))
