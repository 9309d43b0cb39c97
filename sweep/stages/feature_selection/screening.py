"""Univariate tests of each variable against the outcome, on an outer fold's training rows."""

import numpy as np

from sweep import stats
from sweep.preprocessing.variable_encoders import CategoricalEncoder
from sweep.records import record, stored
from sweep.workflow.combinators import Workflow, await_task
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.splits import SplitId
from sweep.workflow.stage import Stage
from sweep.workflow.tasks import define_task

MIN_PAIR_CORRELATION = 0.7
MAX_CORRELATION_ROWS = 20_000
COST_PER_VARIABLE = 0.01


@record
class ScreeningArguments:
    split: SplitId = stored("split")


@record
class Screening:
    """(variable,) p-values, and the (pair, 2) variable indices that can substitute for each other."""

    p_values: np.ndarray = stored("p_values")
    correlated_pairs: np.ndarray = stored("correlated_pairs")


@define_task("screen", version=1, stage="screening")
def screen_variables(context: Context, arguments: ScreeningArguments) -> Screening:
    """Test imputed values, so that missingness does not predict the outcome here either."""
    split = context.get_split(arguments.split, context.all_variables)
    subset, encoder = split.observed, split.encoder
    uncensored = slice(None) if subset.sample_weights is None else subset.sample_weights > 0
    p_values = []
    for column_encoder, column in zip(
        encoder.variable_encoders, encoder.impute(subset.values[uncensored]), strict=True
    ):
        distinct_count = len(np.unique(column))
        is_categorical = isinstance(column_encoder, CategoricalEncoder) or distinct_count == 2
        is_constant = distinct_count < 2
        p_values.append(
            1.0 if is_constant else stats.compare_groups(subset.outcome[uncensored], column, is_categorical).p
        )

    sample = subset.inputs[:: 1 + len(subset.rows) // MAX_CORRELATION_ROWS].astype(float)
    sample -= sample.mean(axis=0)
    sample /= np.maximum(np.linalg.norm(sample, axis=0), 1e-12)
    pairs = encoder.variable_of_input[np.argwhere(np.abs(sample.T @ sample) > MIN_PAIR_CORRELATION)]
    return Screening(np.nan_to_num(p_values, nan=1.0), np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0))


def estimate_cost(costs: CostModel, _: object = None) -> float:
    """Return the core-seconds of screening, or 0 if the study does not need it."""
    settings = costs.context.study.variables
    drops_several_at_once = settings.method == "backward" and settings.step != 1
    is_needed = bool(settings.screen) or settings.method == "univariate" or drops_several_at_once
    return is_needed * COST_PER_VARIABLE * len(costs.context.all_variables)


def run_screening(costs: CostModel) -> Workflow[Screening | None]:
    """Screen the outer fold of `costs`, if the study needs it."""
    if not (cost := estimate_cost(costs)):
        return None
    return (yield from await_task(screen_variables, ScreeningArguments(SplitId(costs.outer)), cost))


def select_screened_variables(context: Context, screening: Screening | None) -> list[int]:
    """Return the variables that pass `variables.screen`: at least the best one, and the forced ones."""
    settings = context.study.variables
    if screening is None or not settings.screen:
        return context.all_variables
    passed = np.flatnonzero(screening.p_values <= max(settings.screen, screening.p_values.min())).tolist()
    return sorted({*passed, *context.find_variables(settings.keep, "variables.keep")})


STAGE = Stage("screening", estimate_cost)
