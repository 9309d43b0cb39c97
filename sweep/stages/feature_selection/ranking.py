"""The variable selection stage: each outer fold's ranking, its selected variables, and their consensus."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sweep.stages.feature_selection.elimination import Elimination
from sweep.stages.feature_selection.schedule import LazySchedule, list_subset_sizes
from sweep.stages.feature_selection.screening import Screening
from sweep.stages.recalibration import run_out_of_fold_fits
from sweep.stages.scores import average_splits
from sweep.workflow.combinators import Workflow
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate
from sweep.workflow.stage import Dataset, DatasetValue, FoldResults, Stage

RANK, IS_SELECTED = Dataset("variables/rank", "variable"), Dataset("variables/kept", "variable")
AUC_BY_SIZE = Dataset("variables/auc", "repeat inner size")
AUC_LOSS, IMPORTANCE = Dataset("variables/auc_loss", "variable"), Dataset("variables/importance", "variable")
CONSENSUS = Dataset("consensus/{name}", "variable")
IMPORTANCE_UNITS = {
    "permutation": "validation AUC lost when the variable is permuted",
    "sensitivity": "mean range of the predicted risk over the variable's values",
    "univariate": "-log10 of the univariate p-value",
}


@dataclass(frozen=True)
class Ranking:
    """`order` lists all the cohort's variables, most important first. Arrays are NaN where nothing was measured."""

    order: list[int]
    selected_count: int
    auc: np.ndarray  # (inner split, size): with the top 1, 2, … variables
    auc_loss: np.ndarray  # (variable,) validation AUC lost on retraining without it
    importance: np.ndarray  # (variable,) in IMPORTANCE_UNITS

    @property
    def selected(self) -> list[int]:
        """The indices of the selected variables, in ascending order."""
        return sorted(self.order[: self.selected_count])


def select_size(auc: np.ndarray, forced_count: int) -> int:
    """Return the size of at least `forced_count` with the highest mean of `auc` (inner split, size)."""
    means = np.nan_to_num(average_splits(auc), nan=-1.0)
    means[: max(forced_count - 1, 0)] = -1
    return int(means.argmax()) + 1


def run_ranking(
    costs: CostModel, variables: list[int], candidate: Candidate, search_auc: np.ndarray, screening: Screening | None
) -> Workflow[Ranking]:
    """Rank and select among `variables`. `search_auc` is the candidate's (inner split,) AUC on all of them."""
    context = costs.context
    auc_loss, importance = np.full((2, len(context.all_variables)), np.nan)
    if context.study.variables.method == "none":
        auc = np.full((costs.split_count, len(context.all_variables)), np.nan)
        auc[:, len(variables) - 1] = search_auc
        ranked, selected_count = variables, len(variables)
    else:
        fits = yield from run_out_of_fold_fits(costs, variables, candidate)
        elimination = Elimination(costs, variables, candidate, [fit.weights for fit in fits], screening)
        positions = yield from elimination.run()
        ranked, auc = [variables[position] for position in positions], elimination.auc
        selected_count = select_size(auc, int(elimination.is_forced.sum()))
        auc_loss[variables], importance[variables] = elimination.auc_loss, elimination.importance
    # Variables that failed screening rank last, by p-value.
    remaining = context.all_variables if screening is None else np.argsort(screening.p_values, kind="stable").tolist()
    return Ranking(list(dict.fromkeys([*ranked, *remaining])), selected_count, auc, auc_loss, importance)


def estimate_cost(costs: CostModel, candidate: Candidate) -> float:
    """Return the core-seconds of ranking one outer fold's variables."""
    study, variables = costs.context.study, costs.context.all_variables
    settings, layout = study.variables, costs.estimate_layout(candidate.hidden)
    member_count = min(candidate.member_count, settings.members)
    sizes = list_subset_sizes(len(variables), 0, settings.step)
    cost = 0.0
    if settings.method == "backward":
        schedule = LazySchedule(settings)
        for size, next_size in zip(sizes, [*sizes[1:], 1], strict=True):
            subset_count = 1 + schedule.count_evaluated(size, size - next_size)
            step_layout = costs.estimate_layout(candidate.hidden, variables[:size])
            cost += costs.estimate_task(step_layout, member_count * subset_count, settings.iterations)
    elif settings.method != "none":
        cost = costs.estimate_task(layout, member_count * len(variables), settings.iterations)
        cost += costs.estimate_task(layout, member_count * len(sizes))
    return costs.split_count * cost


def export_datasets(context: Context, folds: list[FoldResults]) -> Iterator[DatasetValue]:
    """Yield each outer fold's ranking, and the consensus of the outer folds."""
    study, rankings = context.study, [fold.get(Ranking) for fold in folds]
    names = [variable.name for variable in context.cohort.variables]
    ranks = np.array([np.argsort(ranking.order) + 1 for ranking in rankings])
    is_selected = ranks <= np.array([[ranking.selected_count] for ranking in rankings])
    for prefix in ("splits/" if study.folds.splits else "", "final/"):
        yield Dataset(f"{prefix}variables/name", "variable").fill(names)
    yield from RANK.fill_by_fold(context, list(ranks))
    yield from IS_SELECTED.fill_by_fold(context, list(is_selected))
    shape = (study.folds.repeats, study.folds.inner, -1)
    yield from AUC_BY_SIZE.fill_by_fold(context, [ranking.auc.reshape(shape) for ranking in rankings])
    if units := IMPORTANCE_UNITS.get(study.variables.method):
        yield from IMPORTANCE.fill_by_fold(context, [ranking.importance for ranking in rankings], units=units)
    elif study.variables.method != "none":
        yield from AUC_LOSS.fill_by_fold(context, [ranking.auc_loss for ranking in rankings])

    outer_ranks = ranks[:-1]
    consensus = {
        "name": names,
        "rank": np.argsort(np.lexsort((outer_ranks.max(axis=0), outer_ranks.mean(axis=0)))) + 1,
        "mean_rank": outer_ranks.mean(axis=0),
        "best_rank": outer_ranks.min(axis=0),
        "worst_rank": outer_ranks.max(axis=0),
        "kept_share": is_selected[:-1].mean(axis=0),
    }
    for name, values in consensus.items():
        yield CONSENSUS.fill(values, name)


STAGE = Stage("eliminate", estimate_cost, export_datasets)
