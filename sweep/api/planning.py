"""Estimates a study's time, memory and disk space from its sizes and a short timing sample."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from sweep.api.outputs import describe_usage
from sweep.api.studies import load_study
from sweep.data.builtin import find_table
from sweep.formatting import format_duration
from sweep.stages.limits import count_scores, estimate_worker_bytes
from sweep.stages.pipeline import Pipeline
from sweep.stages.search.scoring import SearchArguments, score_candidates
from sweep.storage.reuse import open_sources, read_reusable_entries
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import read_context
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Grid, count_trained_members
from sweep.workflow.replay import Replay
from sweep.workflow.result_index import ResultIndex

if TYPE_CHECKING:
    import pandas as pd

SAMPLE_TASKS = 1.5  # the timing sample takes as long as this many usual tasks
MAX_SAMPLE_SECONDS, MAX_SAMPLE_COUNT = 15.0, 12
REPORT_SECONDS, REPORT_BYTES = 5.0, 5 * 2**20
BYTES_PER_SCORE = 42  # in the checkpoints and in results.h5


@dataclass(frozen=True, repr=False)
class Plan:
    """What a study will take. Times are in core-seconds on this machine.

    Attributes:
        candidate_count: The size of the grid.
        network_count: The networks that an exhaustive search trains.
        outer_count: The number of outer folds, without the final model.
        inner_split_count: The inner splits of each outer fold, over all repeats.
        core_seconds: The time of each stage, if the best candidate is of median size.
        core_seconds_range: The least and the most time for all tasks, over the sizes that the best candidate may have.
        worker_bytes: The peak memory of one worker.
        disk_bytes: The size of the finished run.
        reuse: What earlier runs supply, or None.
    """

    candidate_count: int
    network_count: int
    outer_count: int
    inner_split_count: int
    core_seconds: dict[str, float]
    core_seconds_range: tuple[float, float]
    worker_bytes: int
    disk_bytes: int
    reuse: str | None
    context: Context = field(compare=False)

    @property
    def core_hours(self) -> float:
        """The total of `core_seconds`, in hours."""
        return sum(self.core_seconds.values()) / 3600

    def estimate_seconds(self, worker_count: int) -> float:
        """Return the wall-clock seconds on `worker_count` workers."""
        return _to_wall_seconds(sum(self.core_seconds.values()) - REPORT_SECONDS, worker_count)

    def estimate_range(self, worker_count: int) -> tuple[float, float]:
        """Return the least and the most wall-clock seconds on `worker_count` workers."""
        least, most = self.core_seconds_range
        return _to_wall_seconds(least, worker_count), _to_wall_seconds(most, worker_count)

    def __repr__(self) -> str:
        duration = format_duration(self.estimate_seconds(1))
        return f"Plan({self.candidate_count:,} candidates, {self.core_hours:.3g} core-hours, {duration} on one core)"


def _to_wall_seconds(task_seconds: float, worker_count: int) -> float:
    """Workers share the tasks, but not the report."""
    return task_seconds / worker_count + REPORT_SECONDS


def plan(
    study: str | Path | dict[str, Any],
    *,
    data: pd.DataFrame | None = None,
    reuse: str | Path | Iterable[str | Path] = (),
) -> Plan:
    """Check a study, and estimate what it takes. Nothing is written. The parameters are those of `sweep.run`."""
    settings = load_study(study, has_frame=data is not None)
    sources = open_sources(reuse)
    return estimate_plan(read_context(settings, find_table(settings.data.path) if data is None else data), sources)


def estimate_plan(context: Context, sources: Iterable[RunDirectory] = ()) -> Plan:
    """Return the plan of `context`, less the results that `sources` hold."""
    pipeline, index, names = Pipeline(context), ResultIndex(), []
    for source in sources:
        names.append(source.path.name)
        for group in read_reusable_entries(source, context):
            index.add(group.entries, is_reused=True)
    replay = Replay(context, pipeline.run(), index)
    is_finished = bool(names) and replay.resolve()
    with threadpool_limits(1):
        scale, scale_per_iteration = _measure_cost_scale(pipeline.cost_models[0], pipeline.grid)
    # Warm starts run to their limit and baselines are other code, so neither gains from early convergence.
    has_linear_cost = pipeline.cost_models[0].provider.has_linear_cost
    scales = {"eliminate": scale_per_iteration, "baselines": scale_per_iteration if has_linear_cost else 1.0}

    def estimate_stages(size_quantile: float) -> dict[str, float]:
        costs = {} if is_finished else pipeline.estimate_stage_costs(size_quantile)
        remaining = {stage: cost - replay.usage.reused_cost[stage] for stage, cost in costs.items()}
        return {stage: cost * scales.get(stage, scale) for stage, cost in remaining.items() if cost > 0}

    estimates = [estimate_stages(quantile) for quantile in (0.5, 0, 1)]
    totals, grid = [sum(stages.values()) for stages in estimates], pipeline.grid
    members = sum(count_trained_members(hidden, max(grid.ensemble_sizes)) for hidden in grid.architectures)
    split_count = pipeline.cost_models[0].split_count
    return Plan(
        candidate_count=len(grid),
        network_count=members * len(grid.hyperparameters) * split_count * (context.final + 1),
        outer_count=context.final,
        inner_split_count=split_count,
        core_seconds=estimates[0] | {"report": REPORT_SECONDS},
        core_seconds_range=(min(totals), max(totals)),
        worker_bytes=estimate_worker_bytes(context),
        disk_bytes=_estimate_disk_bytes(pipeline),
        reuse=describe_usage(replay.usage, names) if names else None,
        context=context,
    )


def _estimate_disk_bytes(pipeline: Pipeline) -> int:
    context, costs, candidate = pipeline.context, pipeline.cost_models[-1], pipeline.get_candidate_by_size(0.5)
    study, fold_count = context.study, context.final + 1
    replicate_count = study.bootstrap.samples if study.bootstrap.method == "percentile" else 0
    network_count = 4 * replicate_count * candidate.member_count  # checkpoints, model.h5 and the calculator
    if study.variables.method == "backward":
        member_count = min(candidate.member_count, study.variables.members)
        network_count += fold_count * costs.split_count * len(context.all_variables) * member_count
    return (
        context.cohort.values.nbytes
        + BYTES_PER_SCORE * count_scores(context)
        + 4 * network_count * costs.estimate_layout(candidate.hidden).weight_count
        + 16 * len(context.cohort.outcome) * (len(study.rivals.models) + fold_count)
        + REPORT_BYTES
    )


def _measure_cost_scale(costs: CostModel, grid: Grid) -> tuple[float, float]:
    """Time search tasks that are sampled in proportion to their cost.

    Returns measured over estimated seconds, and the same ratio for the iterations that were really run.
    """
    provider, hyperparameters = costs.provider, np.array(grid.hyperparameters, float)
    members = [count_trained_members(hidden, max(grid.ensemble_sizes)) for hidden in grid.architectures]
    layouts = [costs.estimate_layout(hidden) for hidden in grid.architectures]
    cumulative_costs = np.cumsum(
        [
            costs.estimate_task(layout, count * len(hyperparameters))
            for layout, count in zip(layouts, members, strict=True)
        ]
    )
    provider.load()
    ratios = []
    deadline = time.perf_counter() + min(SAMPLE_TASKS * provider.task_seconds, MAX_SAMPLE_SECONDS)
    for sample in range(MAX_SAMPLE_COUNT):
        # Irrational strides spread any number of samples evenly over both axes.
        architecture = int(np.searchsorted(cumulative_costs, (0.5 + 0.618 * sample) % 1 * cumulative_costs[-1]))
        layout, member_count, item_count = layouts[architecture], members[architecture], len(hyperparameters)
        if provider.has_linear_cost:  # one full set of lanes is then enough
            member_count = min(member_count, max(provider.lane_count, 16))
            item_count = min(item_count, max(1, max(provider.lane_count, 16) // member_count))
        item_count = min(item_count, costs.plan_batching(layout, member_count).items_per_task)
        first = int((0.5 + 0.414 * sample) % 1 * (len(hyperparameters) - item_count + 1))
        sample_costs = _limit_iterations(costs, costs.estimate_task(layout, item_count * member_count))
        context, items = sample_costs.context, hyperparameters[first : first + item_count]
        member_counts = sorted({min(size, member_count) for size in grid.ensemble_sizes})
        split = context.list_inner_splits(costs.outer)[0]
        arguments = SearchArguments(split, context.all_variables, layout.hidden, member_counts, grid.relative_decay)
        if not provider.has_linear_cost:
            score_candidates.function(context, arguments, items)  # starts the device and compiles for this shape
        start = time.perf_counter()
        iterations = score_candidates.function(context, arguments, items).iterations
        ratio = (time.perf_counter() - start) / sample_costs.estimate_task(layout, item_count * member_count)
        iteration_fraction = np.nan_to_num(iterations).max() / sample_costs.estimate_iterations(layout)
        ratios.append((ratio, ratio / np.clip(iteration_fraction, 0.3, 1)))
        if time.perf_counter() > deadline:
            break
    scale, scale_per_iteration = np.mean(ratios, axis=0).tolist()
    return scale, scale_per_iteration


def _limit_iterations(costs: CostModel, task_cost: float) -> CostModel:
    """Return a cost model with fewer iterations, if a sample of `task_cost` would exceed two usual tasks."""
    context, training = costs.context, costs.context.study.training
    fraction = 2 * costs.provider.task_seconds / task_cost
    if fraction >= 1 or training.optimizer == "sgd":
        return costs
    training = training.model_copy(update={"iterations": max(5, int(training.iterations * fraction))})
    return replace(costs, context=replace(context, study=context.study.model_copy(update={"training": training})))
