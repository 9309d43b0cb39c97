"""Trains a candidate on all training rows of an outer fold, and predicts the test rows."""

from collections.abc import Iterator

import numpy as np

from sweep.model.final_model import Model
from sweep.model.missing import fit_input_sampler, predict_integrated_risks
from sweep.model.profiles import Profile
from sweep.networks.ensembles import Ensembles
from sweep.networks.layout import Layout
from sweep.preprocessing.conditional import DRAW_COUNT, ConditionalSampler
from sweep.preprocessing.encoder import Encoder
from sweep.records import record, stored
from sweep.stages.rare_indicators import correct_rare_indicators
from sweep.stages.recalibration import CalibrationSlope, recalibrate_ensemble
from sweep.stages.training import get_absolute_decay, train_candidate
from sweep.workflow.combinators import Workflow, await_task
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate
from sweep.workflow.splits import SplitId
from sweep.workflow.stage import Dataset, DatasetValue, FoldResults, Stage
from sweep.workflow.tasks import define_task

COST_PER_MARGINAL, COST_PER_DRAWN_CELL = 1.5e-3, 1.5e-8  # seconds
INTERCEPT, SLOPE = Dataset("recalibration/intercept"), Dataset("recalibration/slope")


@record
class RefitArguments:
    split: SplitId = stored("split")
    variables: list[int] = stored("variables")
    candidate: Candidate = stored("candidate")
    calibration_slope: CalibrationSlope | None = stored("calibration_slope")


@record
class Refit:
    """A trained, recalibrated ensemble on `variables`, and its (test row,) risks."""

    variables: list[int] = stored("variables")
    candidate: Candidate = stored("candidate")
    encoder: Encoder = stored("encoder")
    weights: np.ndarray = stored("weights")  # (member, weight)
    intercept: float = stored("intercept")
    slope: float = stored("slope")
    skip_weights: np.ndarray | None = stored("skip_weights")  # (input,)
    sampler: ConditionalSampler = stored("sampler")
    absolute_decay: float = stored("absolute_decay")
    event_rate: float = stored("event_rate")
    test_risks: np.ndarray = stored("test_risks")


@define_task("refit", version=4, stage="refit", settings=("training",))
def refit_candidate(context: Context, arguments: RefitArguments) -> Refit:
    """Train and recalibrate the candidate, and predict the test rows as the saved model would."""
    split, candidate = context.get_split(arguments.split, arguments.variables), arguments.candidate
    layout, weights = train_candidate(split, candidate)
    ensemble = Ensembles(layout, context.study.training.activation, weights[None])
    ensemble = recalibrate_ensemble(ensemble, split.training, arguments.calibration_slope)
    if arguments.calibration_slope is not None:
        ensemble = correct_rare_indicators(ensemble, split)
    sampler = fit_input_sampler(split.columns, split.encoder, split.training.values)
    return Refit(
        arguments.variables,
        candidate,
        split.encoder,
        weights,
        ensemble.intercept,
        ensemble.slope,
        ensemble.skip_weights,
        sampler,
        get_absolute_decay(split, candidate.hyperparameters.decay, candidate.relative_decay),
        split.event_rate,
        predict_integrated_risks(ensemble, split.encoder, sampler, split.held_out.values),
    )


def run_refit(
    costs: CostModel, variables: list[int], candidate: Candidate, slope: CalibrationSlope | None
) -> Workflow[Refit]:
    """Refit `candidate` on the outer fold of `costs`."""
    cost = estimate_cost(costs, candidate, variables)
    return await_task(refit_candidate, RefitArguments(SplitId(costs.outer), variables, candidate, slope), cost)


def build_model(context: Context, refit: Refit) -> Model:
    """Return the final model, without intervals, from the refit on all rows."""
    cohort, layout = context.cohort, Layout(refit.encoder.input_count, refit.candidate.hidden)
    return Model(
        context.study,
        tuple(cohort.variables[index] for index in refit.variables),
        tuple(Profile.from_column(cohort.variables[index], cohort.values[:, index]) for index in refit.variables),
        refit.encoder,
        Ensembles(
            layout,
            context.study.training.activation,
            refit.weights[None],
            refit.intercept,
            refit.slope,
            refit.skip_weights,
        ),
        refit.absolute_decay,
        len(cohort.outcome),
        refit.event_rate,
        negative_values=cohort.negative_values,
        sampler=refit.sampler,
    )


def estimate_cost(costs: CostModel, candidate: Candidate, variables: list[int] | None = None) -> float:
    """Return the core-seconds of one refit on `variables`, by default all."""
    layout, context = costs.estimate_layout(candidate.hidden, variables), costs.context
    test_values = context.cohort.values[context.folds.get_rows(costs.outer)[1]]
    draw_count = (
        DRAW_COUNT * np.isnan(test_values if variables is None else test_values[:, variables]).any(axis=1).sum()
    )
    draw_cost = draw_count * COST_PER_DRAWN_CELL * (layout.input_count + candidate.member_count * sum(candidate.hidden))
    sampler_cost = COST_PER_MARGINAL * len(variables or context.all_variables)
    return costs.estimate_task(layout, candidate.member_count, batch_invariant=False) + sampler_cost + float(draw_cost)


def export_datasets(context: Context, folds: list[FoldResults]) -> Iterator[DatasetValue]:
    """Yield each outer fold's recalibration."""
    refits = [fold.get(Refit) for fold in folds]
    yield from INTERCEPT.fill_by_fold(context, [refit.intercept for refit in refits])
    yield from SLOPE.fill_by_fold(context, [refit.slope for refit in refits])


STAGE = Stage("refit", estimate_cost, export_datasets)
