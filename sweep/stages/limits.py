"""Checks that need the table: the study's variable names, and the limits on its size."""

import numpy as np
import psutil

from sweep.config.models import NETWORK
from sweep.errors import InputError
from sweep.networks.engines.registry import get_engine_provider
from sweep.workflow.context import SPLIT_CACHE_BYTES, Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Grid

MAX_WEIGHTS = 2_000_000
MAX_SCORES = 100_000_000
MAX_RANKED_VARIABLES = 2_000
BASE_BYTES = 480 * 2**20  # Python with its libraries, while the kernels compile


def check_study(context: Context) -> None:
    """Raise InputError if the study cannot run on its table."""
    get_engine_provider(context.study.training).check_available()
    _check_names(context)
    _check_sizes(context)


def _check_names(context: Context) -> None:
    study, cohort = context.study, context.cohort
    context.find_variables(study.variables.keep, "variables.keep")
    context.find_variables([name for step in study.reliability.steps for name in step], "reliability.steps")
    for index in context.find_variables(study.data.log, "data.log"):
        if cohort.variables[index].levels or np.nanmin(cohort.values[:, index]) < 0:
            name = cohort.variables[index].name
            raise InputError(f"data.log names '{name}', which is categorical or has negative numbers. Remove it.")
    if study.reliability.transductive and (study.folds.splits or study.data.horizon):
        raise InputError(
            "reliability.transductive needs one known diagnosis per row: remove folds.splits and data.horizon."
        )
    if collisions := {NETWORK, *study.rivals.models} & set(cohort.scores):
        raise InputError(
            f"data.scores names '{min(collisions)}', which is also the name of a model. Rename the column."
        )


def _check_sizes(context: Context) -> None:
    study, costs = context.study, CostModel.from_context(context, context.final)
    weight_count = max(costs.estimate_layout(hidden).weight_count for hidden in Grid.from_study(study).architectures)
    ranked_count = 0 if study.variables.method == "none" else len(context.all_variables)
    input_count, max_inputs = costs.estimate_layout(()).input_count, costs.provider.max_input_count
    worker_mib, total_mib = estimate_worker_bytes(context) >> 20, psutil.virtual_memory().total >> 20
    for size, limit, unit, hint in (
        (input_count, max_inputs, "inputs", "Exclude columns with many levels"),
        (weight_count, MAX_WEIGHTS, "weights in one network", "Use fewer units in grid.hidden"),
        (count_scores(context), MAX_SCORES, "validation scores", "Use a smaller grid or fewer folds.repeats"),
        (ranked_count, MAX_RANKED_VARIABLES, "variables to rank", 'Set variables.method = "none"'),
        (worker_mib, total_mib, "MiB for one worker", "Use fewer rows or columns, or a larger machine"),
    ):
        if size > limit:
            raise InputError(f"The study needs {size:,} {unit}, over the limit of {limit:,}. {hint}.")


def count_scores(context: Context) -> int:
    """Return candidates × inner splits × (outer folds + 1)."""
    return len(Grid.from_study(context.study)) * len(context.list_inner_splits(0)) * (context.final + 1)


def estimate_worker_bytes(context: Context) -> int:
    """Return an upper estimate for the table, the cached splits, one split being encoded, and the optimizer."""
    costs = CostModel.from_context(context, context.final)
    layouts = [costs.estimate_layout(hidden) for hidden in Grid.from_study(context.study).architectures]
    split_bytes = 4 * len(context.cohort.outcome) * (layouts[0].input_count + 4)
    split_count = context.folds.inner[..., 0].size * (context.study.folds.inner + 1)
    cache_bytes = min(SPLIT_CACHE_BYTES, split_bytes * split_count)
    optimizer_bytes = max(map(costs.provider.estimate_memory_bytes, layouts))
    return BASE_BYTES + 3 * context.cohort.values.nbytes + cache_bytes + 5 * split_bytes + optimizer_bytes
