"""Out-of-fold fits of one candidate, and the recalibration that their validation predictions support."""

from dataclasses import replace

import numpy as np

from sweep import stats
from sweep.networks import forward
from sweep.networks.ensembles import Ensembles, to_log_odds
from sweep.records import record, stored
from sweep.stages.training import train_candidate
from sweep.workflow.combinators import Workflow, await_task, await_tasks
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate
from sweep.workflow.splits import SplitId, Subset
from sweep.workflow.stage import Stage
from sweep.workflow.tasks import define_task

MIN_LOG_ODDS_SD = 1e-4  # log odds that vary less than this are rounding noise
SLOPE_TOLERANCE = 0.5  # in standard errors: a slope this close to its estimate is left unchanged
MIN_SLOPE = 0.1  # recalibration may flatten risks, but never reverses their order
CALIBRATION_COST = 0.02


@record
class OutOfFoldArguments:
    split: SplitId = stored("split")
    variables: list[int] = stored("variables")
    candidate: Candidate = stored("candidate")


@record
class OutOfFoldFit:
    """An ensemble's (member, weight) weights, and the (validation row,) arrays that calibration needs."""

    weights: np.ndarray = stored("weights")
    standardized_log_odds: np.ndarray = stored("standardized_log_odds")
    outcome: np.ndarray = stored("outcome")
    sample_weights: np.ndarray | None = stored("sample_weights")


@record
class SlopeArguments:
    """The validation rows of all inner splits, concatenated. `split` is the first of those splits."""

    split: SplitId = stored("split")
    standardized_log_odds: np.ndarray = stored("standardized_log_odds")
    outcome: np.ndarray = stored("outcome")
    sample_weights: np.ndarray | None = stored("sample_weights")


@record
class CalibrationSlope:
    """True log odds per standard deviation of the model's log odds."""

    value: float = stored("value")
    standard_error: float = stored("standard_error")


@define_task("out_of_fold_fit", version=2, stage="recalibration", settings=("training",))
def fit_out_of_fold(context: Context, arguments: OutOfFoldArguments) -> OutOfFoldFit:
    """Train the candidate, and standardize its validation log odds by those of its training rows.

    A refit on more rows is shrunk less than this model. On the standardized scale the slope still carries over.
    """
    split = context.get_split(arguments.split, arguments.variables)
    layout, weights = train_candidate(split, arguments.candidate)
    ensemble, validation = Ensembles(layout, context.study.training.activation, weights[None]), split.held_out
    mean, sd = _compute_moments(to_log_odds(ensemble.predict_risks(split.training.inputs)[0]), split.training)
    standardized = (to_log_odds(ensemble.predict_risks(validation.inputs)[0]) - mean) / max(sd, MIN_LOG_ODDS_SD)
    return OutOfFoldFit(weights, standardized.astype(np.float32), validation.outcome, validation.sample_weights)


@define_task("calibration_slope", version=1, stage="recalibration", settings=("folds.repeats",))
def fit_calibration_slope(context: Context, arguments: SlopeArguments) -> CalibrationSlope:
    """Regress the validation outcomes on the standardized log odds."""
    risks = forward.sigmoid(np.clip(arguments.standardized_log_odds.astype(float), -20, 20))
    slope = stats.calibration(arguments.outcome, risks, arguments.sample_weights).slope
    # Repeats validate the same rows again, which adds no information.
    return CalibrationSlope(slope.value, float(slope.se * np.sqrt(context.study.folds.repeats)))


def run_out_of_fold_fits(costs: CostModel, variables: list[int], candidate: Candidate) -> Workflow[list[OutOfFoldFit]]:
    """Train `candidate` on every inner split."""
    layout = costs.estimate_layout(candidate.hidden, variables)
    cost = costs.estimate_task(layout, candidate.member_count, batch_invariant=False)
    splits = costs.context.list_inner_splits(costs.outer)
    return await_tasks(fit_out_of_fold, [OutOfFoldArguments(split, variables, candidate) for split in splits], cost)


def estimate_slope(costs: CostModel, variables: list[int], candidate: Candidate) -> Workflow[CalibrationSlope | None]:
    """Return the calibration slope of `candidate`, or None if it is undefined or recalibration is off.

    Pass the variables before elimination: the selected ones are optimistically biased on the validation rows.
    """
    if not costs.context.study.calibration.recalibrate:
        return None
    fits = yield from run_out_of_fold_fits(costs, variables, candidate)
    sample_weights = [fit.sample_weights for fit in fits if fit.sample_weights is not None]
    arguments = SlopeArguments(
        costs.context.list_inner_splits(costs.outer)[0],
        np.concatenate([fit.standardized_log_odds for fit in fits]),
        np.concatenate([fit.outcome for fit in fits]),
        np.concatenate(sample_weights) if sample_weights else None,
    )
    slope = yield from await_task(fit_calibration_slope, arguments, CALIBRATION_COST)
    return slope if np.isfinite(slope.standard_error) else None


def recalibrate_ensemble(ensemble: Ensembles, training: Subset, estimate: CalibrationSlope | None) -> Ensembles:
    """Move the slope only as far as `estimate` requires, then match the mean risk to the training event rate."""
    from scipy.optimize import brentq

    if estimate is None:
        return ensemble
    log_odds = to_log_odds(ensemble.predict_risks(training.inputs)[0])
    _, sd = _compute_moments(log_odds, training)
    margin = SLOPE_TOLERANCE * estimate.standard_error
    target_sd = np.clip(sd, estimate.value - margin, estimate.value + margin)
    slope = 1.0 if sd < MIN_LOG_ODDS_SD else max(float(target_sd / sd), MIN_SLOPE)

    def compute_excess_risk(intercept: float) -> float:
        mean_risk = np.average(forward.sigmoid(intercept + slope * log_odds), weights=training.sample_weights)
        return mean_risk - training.split.event_rate

    bound = 30 + slope * np.abs(log_odds).max()
    return replace(ensemble, intercept=float(brentq(compute_excess_risk, -bound, bound)), slope=slope)


def _compute_moments(log_odds: np.ndarray, subset: Subset) -> tuple[float, float]:
    mean = np.average(log_odds, weights=subset.sample_weights)
    return float(mean), float(np.sqrt(np.average((log_odds - mean) ** 2, weights=subset.sample_weights)))


def estimate_cost(costs: CostModel, candidate: Candidate) -> float:
    """Return the core-seconds of one outer fold's out-of-fold fits, which elimination also starts from."""
    study = costs.context.study
    if not study.calibration.recalibrate and study.variables.method == "none":
        return 0.0
    fit_cost = costs.estimate_task(
        costs.estimate_layout(candidate.hidden), candidate.member_count, batch_invariant=False
    )
    return costs.split_count * fit_cost + CALIBRATION_COST


STAGE = Stage("recalibration", estimate_cost)
