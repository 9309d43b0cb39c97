"""The odds ratios of the final model, and of baselines on the same variables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sweep.config.models import NETWORK
from sweep.records import record, stored
from sweep.stages.baselines.base import Fitter
from sweep.stages.baselines.registry import BASELINES
from sweep.stages.baselines.tuning import BASELINE_SETTINGS, BaselineArguments, list_tuning_splits, tune_baseline
from sweep.stages.contrasts import (
    Contrast,
    compute_log_odds_ratios,
    compute_network_log_odds_ratios,
    list_contrasts,
    sample_rows,
)
from sweep.stages.refit import Refit, build_model
from sweep.workflow.combinators import Workflow, await_task, gather_named
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate
from sweep.workflow.seeds import RandomStream
from sweep.workflow.splits import SplitId
from sweep.workflow.stage import Dataset, DatasetValue, FoldResults, Stage
from sweep.workflow.tasks import define_task

# The odds ratios are means over a sample of rows, which is smaller the more contrasts there are.
NETWORK_ROW_RANGE, NETWORK_CELL_COUNT = (500, 20_000), 2**21  # rows × inputs
BASELINE_ROW_RANGE, BASELINE_CELL_COUNT = (8, 1000), 2**24  # rows × inputs²
COST_PER_ACTIVATION, COST_PER_BASELINE_CELL, COST_PER_VARIABLE = 1.5e-8, 2e-8, 1.5e-3  # seconds
ODDS_RATIO_COLUMN = Dataset("final/odds_ratios/{name}", "contrast")
COUNT_COLUMNS = ("patients", "events", "reference_patients", "reference_events")


@record
class NetworkOddsArguments:
    split: SplitId = stored("split")
    refit: Refit = stored("refit")


@record
class BaselineOddsArguments:
    split: SplitId = stored("split")
    baseline: BaselineArguments = stored("baseline")
    contrasts: list[Contrast] = stored("contrasts")


@record
class LogOddsRatios:
    """The (contrast,) mean and standard deviation, over patients, of one model's log odds ratios."""

    contrasts: list[Contrast] = stored("contrasts")
    mean: np.ndarray = stored("mean")
    sd: np.ndarray = stored("sd")

    @property
    def mask(self) -> np.ndarray:
        """(contrast,) factor: NaN for a collinear variable, whose ratio would describe impossible patients, else 1."""
        return np.array([np.nan if contrast.collinear_with else 1.0 for contrast in self.contrasts])


@dataclass(frozen=True)
class OddsRatios:
    """Log odds ratios by model name."""

    by_model: dict[str, LogOddsRatios]


@define_task("network_odds_ratios", version=2, stage="odds_ratios", settings=("training.activation",))
def compute_network_odds_ratios(context: Context, arguments: NetworkOddsArguments) -> LogOddsRatios:
    """Choose the contrasts, and evaluate the final model on them."""
    model, generator = build_model(context, arguments.refit), context.create_generator(RandomStream.ODDS_RATIO_ROWS)
    values = context.cohort.values[:, arguments.refit.variables]
    contrasts = list_contrasts(model.variables, values, sample_rows(len(values), NETWORK_ROW_RANGE[1], generator))
    rows = sample_rows(len(values), _count_network_rows(model.encoder.input_count), generator)
    mean, sd = compute_network_log_odds_ratios(model.ensemble, model.encoder, values[rows], contrasts)
    return LogOddsRatios(contrasts, mean[:, 0], sd[:, 0])


@define_task("baseline_odds_ratios", version=2, stage="odds_ratios", settings=BASELINE_SETTINGS)
def compute_baseline_odds_ratios(context: Context, arguments: BaselineOddsArguments) -> LogOddsRatios:
    """Fit a baseline on all rows, and evaluate it on the network's contrasts."""
    values = context.get_split(arguments.split, arguments.baseline.variables).training.values
    rows = sample_rows(
        len(values),
        _count_baseline_rows(len(arguments.contrasts)),
        context.create_generator(RandomStream.ODDS_RATIO_ROWS),
    )
    mean, sd = compute_log_odds_ratios(arguments.baseline.fit(context), values[rows], arguments.contrasts)
    return LogOddsRatios(arguments.contrasts, mean[:, 0], sd[:, 0])


def _list_fitters(context: Context) -> dict[str, Fitter]:
    models = context.study.rivals.models
    return {
        name: baseline.fitter for name, baseline in BASELINES.items() if baseline.has_odds_ratios and name in models
    }


def _count_network_rows(input_count: int) -> int:
    return int(np.clip(NETWORK_CELL_COUNT // max(input_count, 1), *NETWORK_ROW_RANGE))


def _count_baseline_rows(contrast_count: int) -> int:
    return int(np.clip(BASELINE_CELL_COUNT // max(contrast_count, 1) ** 2, *BASELINE_ROW_RANGE))


def _estimate_network_cost(costs: CostModel, candidate: Candidate, variables: list[int]) -> float:
    row_count = min(costs.row_count, _count_network_rows(costs.estimate_layout((), variables).input_count))
    activation_count = candidate.member_count * (4 + sum(candidate.hidden))
    evaluation_count = len(variables) + count_contrasts(costs.context, variables)
    return COST_PER_ACTIVATION * row_count * activation_count * evaluation_count + COST_PER_VARIABLE * len(variables)


def _estimate_baseline_cost(costs: CostModel, fitter: Fitter, variables: list[int]) -> float:
    contrast_count = count_contrasts(costs.context, variables)
    cell_count = 2 * min(costs.row_count, _count_baseline_rows(contrast_count)) * contrast_count**2
    return fitter.estimate_cost(costs, variables) + COST_PER_BASELINE_CELL * cell_count


def count_contrasts(context: Context, variables: list[int]) -> int:
    """Return the largest number of odds ratios that `variables` can have."""
    return sum(max(len(context.cohort.variables[index].levels) - 1, 1) for index in variables)


def run_odds_ratios(costs: CostModel, refit: Refit) -> Workflow[OddsRatios]:
    """Compute the odds ratios of the final model `refit` and of the baselines that have them."""
    split, cost = SplitId(costs.outer), _estimate_network_cost(costs, refit.candidate, refit.variables)
    network = yield from await_task(compute_network_odds_ratios, NetworkOddsArguments(split, refit), cost)

    def run_baseline(fitter: Fitter) -> Workflow[LogOddsRatios]:
        baseline = yield from tune_baseline(costs, fitter, refit.variables)
        arguments = BaselineOddsArguments(split, baseline, network.contrasts)
        return (
            yield from await_task(
                compute_baseline_odds_ratios, arguments, _estimate_baseline_cost(costs, fitter, refit.variables)
            )
        )

    fitters = _list_fitters(costs.context)
    baselines = yield from gather_named({name: run_baseline(fitter) for name, fitter in fitters.items()})
    return OddsRatios({NETWORK: network, **baselines})


def estimate_cost(costs: CostModel, candidate: Candidate) -> float:
    """Return the core-seconds of the odds ratios, which only the final model has."""
    if not costs.is_final:
        return 0.0
    context, variables = costs.context, costs.context.all_variables
    tuning_count = len(list_tuning_splits(context, costs.outer))
    return _estimate_network_cost(costs, candidate, variables) + sum(
        tuning_count * fitter.estimate_cost(costs, variables) + _estimate_baseline_cost(costs, fitter, variables)
        for fitter in _list_fitters(context).values()
    )


def _count_rows(context: Context, variables: list[int], contrasts: list[Contrast]) -> np.ndarray:
    """Return the `COUNT_COLUMNS` of each contrast. A numeric variable counts its known values and has no reference."""
    cohort, counts = context.cohort, np.full((len(contrasts), len(COUNT_COLUMNS)), np.nan)
    for row, contrast in zip(counts, contrasts, strict=True):
        column = cohort.values[:, variables[contrast.position]]
        masks = [~np.isnan(column)] if contrast.start is None else [column == contrast.end, column == contrast.start]
        row[: 2 * len(masks)] = [count for mask in masks for count in (mask.sum(), cohort.outcome[mask].sum())]
    return counts.T


def export_datasets(context: Context, folds: list[FoldResults]) -> Iterator[DatasetValue]:
    """Yield the table of odds ratios, unless no variable varies."""
    by_model, variables = folds[-1].get(OddsRatios).by_model, folds[-1].get(Refit).variables
    if not (contrasts := by_model[NETWORK].contrasts):
        return
    names = [context.cohort.variables[variables[contrast.position]].name for contrast in contrasts]
    yield ODDS_RATIO_COLUMN.fill(names, "name")
    yield ODDS_RATIO_COLUMN.fill([contrast.label for contrast in contrasts], "change")
    yield ODDS_RATIO_COLUMN.fill([contrast.collinear_with for contrast in contrasts], "tied_to")
    for name, counts in zip(COUNT_COLUMNS, _count_rows(context, variables, contrasts), strict=True):
        yield ODDS_RATIO_COLUMN.fill(counts, name)
    for model, ratios in by_model.items():
        yield ODDS_RATIO_COLUMN.fill(np.exp(ratios.mean) * ratios.mask, model)
        yield ODDS_RATIO_COLUMN.fill(np.exp(ratios.sd) * ratios.mask, f"{model}_spread")


STAGE = Stage("odds_ratios", estimate_cost, export_datasets)
