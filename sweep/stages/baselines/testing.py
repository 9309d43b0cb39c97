"""The baselines' risks for an outer fold's test rows."""

import numpy as np

from sweep.config.models import NETWORK
from sweep.records import record, stored
from sweep.stages import refit
from sweep.stages.baselines.base import Fitter
from sweep.stages.baselines.registry import BASELINES
from sweep.stages.baselines.tuning import BASELINE_SETTINGS, BaselineArguments, list_tuning_splits, tune_baseline
from sweep.stages.recalibration import CalibrationSlope
from sweep.stages.search.selection import SearchResult
from sweep.workflow.combinators import Workflow, await_task, gather, gather_named
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate, Grid
from sweep.workflow.stage import Stage
from sweep.workflow.tasks import define_task

BEST_FEW_COUNT = 3


@record
class BaselineRisks:
    test_risks: np.ndarray = stored("test_risks")  # (test row,)


@define_task("test_baseline", version=1, stage="baselines", settings=BASELINE_SETTINGS)
def predict_baseline(context: Context, arguments: BaselineArguments) -> BaselineRisks:
    """Fit the selected candidate, and predict the test rows."""
    test_values = context.get_split(arguments.split, arguments.variables).held_out.values
    return BaselineRisks(arguments.fit(context)(test_values)[0])


def _run_baseline(costs: CostModel, fitter: Fitter, variables: list[int]) -> Workflow[np.ndarray]:
    arguments = yield from tune_baseline(costs, fitter, variables)
    result = yield from await_task(predict_baseline, arguments, fitter.estimate_cost(costs, variables) / 2)
    return result.test_risks


def run_independent_baselines(costs: CostModel) -> Workflow[dict[str, np.ndarray]]:
    """Return the test risks, by name, of the baselines that need no result of the network."""
    names = [] if costs.is_final else costs.context.study.rivals.models
    return gather_named(
        {
            name: _run_baseline(costs, BASELINES[name].fitter, costs.context.all_variables)
            for name in names
            if name in BASELINES and not BASELINES[name].uses_selected_variables
        }
    )


def run_dependent_baselines(
    costs: CostModel, search: SearchResult, selected: list[int], slope: CalibrationSlope | None
) -> Workflow[dict[str, np.ndarray]]:
    """Return the test risks, by name, of the baselines that use the network's `selected` variables."""
    workflows = {}
    for name in costs.context.study.rivals.models:
        if name in BASELINES and BASELINES[name].uses_selected_variables:
            workflows[name] = _run_baseline(costs, BASELINES[name].fitter, selected)
        elif name == "best_few":
            workflows[name] = _run_best_few(costs, search, selected, slope)
    return gather_named(workflows)


def _run_best_few(
    costs: CostModel, search: SearchResult, selected: list[int], slope: CalibrationSlope | None
) -> Workflow[np.ndarray]:
    """Average the best candidates that differ in more than their ensemble size."""
    grid = Grid.from_study(costs.context.study)
    candidates: dict[tuple, Candidate] = {}
    for index in search.ranking:
        candidate = grid[index]
        candidates.setdefault((candidate.hidden, candidate.hyperparameters), candidate)
        if len(candidates) == BEST_FEW_COUNT:
            break
    refits = yield from gather(refit.run_refit(costs, selected, candidate, slope) for candidate in candidates.values())
    return np.mean([result.test_risks for result in refits], axis=0)


def combine_risks(context: Context, risks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `risks` with the committee's added, in the study's order."""
    if "logistic" in risks:
        risks = risks | {"committee": (risks[NETWORK] + risks["logistic"]) / 2}
    return {name: risks[name] for name in (NETWORK, *context.study.rivals.models) if name in risks}


def estimate_cost(costs: CostModel, candidate: Candidate) -> float:
    """Return the core-seconds of one outer fold's baselines."""
    context = costs.context
    names = [] if costs.is_final else context.study.rivals.models
    fitters = [BASELINES[name].fitter for name in names if name in BASELINES]
    fit_cost = sum(fitter.estimate_cost(costs, context.all_variables) for fitter in fitters)
    refit_count = (BEST_FEW_COUNT - 1) * ("best_few" in names)
    fit_count = len(list_tuning_splits(context, costs.outer)) + 0.5
    return fit_count * fit_cost + refit_count * refit.estimate_cost(costs, candidate)


STAGE = Stage("baselines", estimate_cost)
