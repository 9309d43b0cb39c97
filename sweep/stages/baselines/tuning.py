"""Tunes a baseline by log loss on the network's inner splits."""

from math import ceil

import numpy as np

from sweep.records import record, stored
from sweep.stages.baselines.base import Fitter, Predictor
from sweep.stages.baselines.registry import FITTERS
from sweep.stages.scores import Scores, average_splits, compute_scores
from sweep.workflow.combinators import Workflow, await_tasks
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import define_task

SUFFICIENT_VALIDATION_ROWS = 4000  # to select among a few candidates; further splits would only cost time
BASELINE_SETTINGS = ("training.engine", "training.device")


@record
class BaselineArguments:
    """`candidate` is an index among the fitter's candidates, or None for all of them."""

    split: SplitId = stored("split")
    variables: list[int] = stored("variables")
    fitter: str = stored("fitter")
    fitter_version: int = stored("fitter_version")
    candidate: int | None = stored("candidate")

    def fit(self, context: Context) -> Predictor:
        """Fit the baseline on the training rows of `split`."""
        return FITTERS[self.fitter].fit(context.get_split(self.split, self.variables), self.candidate)


@define_task("tune_baseline", version=1, stage="baselines", settings=BASELINE_SETTINGS)
def score_baseline(context: Context, arguments: BaselineArguments) -> Scores:
    """Return the (candidate,) validation scores."""
    validation = context.get_split(arguments.split, arguments.variables).held_out
    return compute_scores(validation, arguments.fit(context)(validation.values))


def list_tuning_splits(context: Context, outer: int) -> list[SplitId]:
    """Return as many inner splits of the first repeat as hold SUFFICIENT_VALIDATION_ROWS."""
    inner_count, row_count = context.study.folds.inner, len(context.folds.get_rows(outer)[0])
    split_count = ceil(SUFFICIENT_VALIDATION_ROWS * (inner_count - 1) / (row_count - row_count // inner_count))
    return context.list_inner_splits(outer)[: min(inner_count, split_count)]


def tune_baseline(costs: CostModel, fitter: Fitter, variables: list[int]) -> Workflow[BaselineArguments]:
    """Return the arguments that fit the best candidate on all training rows of the outer fold."""
    arguments = [
        BaselineArguments(split, variables, fitter.identifier, fitter.version, None)
        for split in list_tuning_splits(costs.context, costs.outer)
    ]
    results = yield from await_tasks(score_baseline, arguments, fitter.estimate_cost(costs, variables))
    best = int(np.nanargmin(average_splits(np.array([result.log_loss for result in results]))))
    return BaselineArguments(SplitId(costs.outer), variables, fitter.identifier, fitter.version, best)
