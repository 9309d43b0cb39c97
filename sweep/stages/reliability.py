"""Transductive reliability: a diagnosis is reliable if training on it would hardly change its prediction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from sweep.config.training import TrainingSettings
from sweep.networks.batch import NetworkBatch
from sweep.networks.engines.registry import get_engine_provider
from sweep.networks.ensembles import Ensembles, to_log_odds
from sweep.networks.layout import Layout
from sweep.records import record, stored
from sweep.stages.recalibration import estimate_slope, run_out_of_fold_fits
from sweep.stages.refit import Refit, run_refit
from sweep.stages.training import get_absolute_decay, require_finite_weights
from sweep.workflow.combinators import Workflow, await_tasks, gather, gather_pair
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate
from sweep.workflow.splits import SplitId
from sweep.workflow.stage import Dataset, DatasetValue, FoldResults, Stage, scatter_test_rows
from sweep.workflow.tasks import define_task

ITERATIONS = 30
CONVERGENCE_ITERATIONS = 300
MAX_THRESHOLD_ROWS = 1200
ROWS_PER_BATCH = 15  # with the reference ensemble, a multiple of the cpu engine's 16 lanes
ROWS_PER_TASK = 16 * ROWS_PER_BATCH

THRESHOLD = Dataset("reliability/threshold", "outer")
DIVERGENCE = Dataset("reliability/divergence", "row")
STEPWISE_RISK = Dataset("reliability/stepwise_risk", "step row")


@record
class TransductionArguments:
    """`rows` are positions among the split's held-out rows. `weights` is (member, weight)."""

    split: SplitId = stored("split")
    variables: list[int] = stored("variables")
    candidate: Candidate = stored("candidate")
    weights: np.ndarray = stored("weights")
    intercept: float = stored("intercept")
    slope: float = stored("slope")
    skip_weights: np.ndarray | None = stored("skip_weights")
    rows: list[int] = stored("rows")


@record
class Transduction:
    """(row,) arrays. `is_correct` is used only for validation rows, which set the threshold."""

    divergence: np.ndarray = stored("divergence")
    is_correct: np.ndarray = stored("is_correct")


@dataclass(frozen=True)
class Reliability:
    threshold: float  # a diagnosis is reliable up to this divergence
    divergence: np.ndarray  # (test row,)
    stepwise_risks: list[np.ndarray]  # by step: (test row,)


def compute_divergences(
    ensemble: Ensembles,
    decay: float,
    training: TrainingSettings,
    inputs: np.ndarray,
    outcome: np.ndarray,
    sample_weights: np.ndarray | None,
    new_inputs: np.ndarray,
) -> np.ndarray:
    """Add each row of `new_inputs` with its predicted class to the training rows, and retrain.

    Returns the (new row,) symmetric Kullback–Leibler divergence between its two predictions, in bits.
    """
    # On a large table, one row changes the gradient by less than the usual tolerance.
    training = training.model_copy(update={"tolerance": min(training.tolerance, 1e-3 / len(inputs))})
    member_count = ensemble.weights.shape[1]
    base_weights = np.ones(len(inputs)) if sample_weights is None else sample_weights

    def retrain(warm_start: np.ndarray, added_inputs: np.ndarray, labels: np.ndarray, iterations: int) -> Ensembles:
        """Return a reference ensemble that gets the same iterations without an added row, then one per added row."""
        ensemble_count = len(added_inputs) + 1
        added_weights = np.eye(ensemble_count, len(added_inputs), k=-1)
        row_weights = np.hstack([np.tile(base_weights, (ensemble_count, 1)), added_weights], dtype=np.float32)
        batch = NetworkBatch(
            ensemble.layout,
            np.tile(warm_start, (ensemble_count, 1)),
            np.full(ensemble_count * member_count, decay),
            None,
            np.repeat(row_weights, member_count, axis=0),
        )
        engine = get_engine_provider(training).create_engine(
            np.vstack([inputs, added_inputs]), np.append(outcome, labels)
        )
        weights = require_finite_weights(engine.train(batch, iterations))
        return replace(ensemble, weights=weights.reshape(ensemble_count, member_count, -1))

    labels = ensemble.predict_risks(new_inputs)[0] >= 0.5
    # From a converged minimum, only the added row moves the weights.
    converged = retrain(ensemble.weights[0], new_inputs[:0], labels[:0], CONVERGENCE_ITERATIONS).weights[0]
    divergences = np.empty(len(new_inputs))
    for rows in map(list, batched(range(len(new_inputs)), ROWS_PER_BATCH, strict=False)):
        retrained = retrain(converged, new_inputs[rows], labels[rows], ITERATIONS)
        risks = retrained.predict_risks(new_inputs[rows].astype(float))
        before, after = risks[0], risks[1:].diagonal()
        divergences[rows] = (after - before) * (to_log_odds(after) - to_log_odds(before)) / np.log(2)
    return divergences


@define_task("transduction", version=1, stage="reliability", settings=("training",))
def transduce_rows(context: Context, arguments: TransductionArguments) -> Transduction:
    """Compute the divergences of some held-out rows."""
    split, candidate = context.get_split(arguments.split, arguments.variables), arguments.candidate
    training, subset, new_inputs = context.study.training, split.training, split.held_out.inputs[arguments.rows]
    layout = Layout(split.encoder.input_count, candidate.hidden)
    ensemble = Ensembles(
        layout,
        training.activation,
        arguments.weights[None],
        arguments.intercept,
        arguments.slope,
        arguments.skip_weights,
    )
    decay = get_absolute_decay(split, candidate.hyperparameters.decay, candidate.relative_decay)
    return Transduction(
        compute_divergences(
            ensemble, decay, training, subset.inputs, subset.outcome, subset.sample_weights, new_inputs
        ),
        (ensemble.predict_risks(new_inputs)[0] >= 0.5) == split.held_out.outcome[arguments.rows],
    )


def select_threshold(divergence: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the divergence that best separates correct diagnoses below it, by information gain."""
    order = np.argsort(divergence, kind="stable")
    count_below, correct_below = np.arange(1, len(order)), np.cumsum(is_correct[order])[:-1]
    count_above, correct_above = len(order) - count_below, is_correct.sum() - correct_below
    entropy = _compute_entropy(correct_below, count_below) + _compute_entropy(correct_above, count_above)
    is_reversed = correct_below / count_below <= correct_above / count_above
    entropy[is_reversed | (np.diff(divergence[order]) == 0)] = np.inf
    return float(divergence[order[entropy.argmin()]] if np.isfinite(entropy).any() else divergence.max())


def _compute_entropy(correct: np.ndarray, total: np.ndarray) -> np.ndarray:
    correct_term, wrong_term = (count * np.log(np.maximum(count, 1) / total) for count in (correct, total - correct))
    return -(correct_term + wrong_term)


def _run_transduction(
    costs: CostModel, refit: Refit, split: SplitId, weights: np.ndarray, rows: range
) -> Workflow[list[Transduction]]:
    candidate = refit.candidate
    layout = costs.estimate_layout(candidate.hidden, refit.variables)
    cost = costs.estimate_task(layout, min(len(rows), ROWS_PER_TASK) * candidate.member_count, ITERATIONS)
    cost += costs.estimate_task(layout, candidate.member_count, CONVERGENCE_ITERATIONS)
    arguments = [
        TransductionArguments(
            split, refit.variables, candidate, weights, refit.intercept, refit.slope, refit.skip_weights, list(batch)
        )
        for batch in batched(rows, ROWS_PER_TASK, strict=False)
    ]
    return await_tasks(transduce_rows, arguments, cost)


def _fit_threshold(costs: CostModel, refit: Refit) -> Workflow[float]:
    context, inner_count = costs.context, costs.context.study.folds.inner
    fits = yield from run_out_of_fold_fits(costs, refit.variables, refit.candidate)
    workflows = []
    for split, fit in zip(context.list_inner_splits(costs.outer)[:inner_count], fits, strict=False):
        stride = 1 + len(fit.outcome) * inner_count // MAX_THRESHOLD_ROWS
        workflows.append(_run_transduction(costs, refit, split, fit.weights, range(0, len(fit.outcome), stride)))
    results = [result for split_results in (yield from gather(workflows)) for result in split_results]
    divergence = np.concatenate([result.divergence for result in results])
    return select_threshold(divergence, np.concatenate([result.is_correct for result in results]))


def _predict_step(costs: CostModel, candidate: Candidate, steps: list[list[str]]) -> Workflow[np.ndarray]:
    """Return the test risks from the variables of `steps` alone."""
    variables = costs.context.find_variables([name for step in steps for name in step], "reliability.steps")
    slope = yield from estimate_slope(costs, variables, candidate)
    return (yield from run_refit(costs, variables, candidate, slope)).test_risks


def run_reliability(costs: CostModel, refit: Refit) -> Workflow[Reliability]:
    """Fit the threshold on validation rows, and compute the test rows' divergences and stepwise risks."""
    test_rows = range(len(refit.test_risks))
    steps = [] if costs.is_final else costs.context.study.reliability.steps
    transduction = _run_transduction(costs, refit, SplitId(costs.outer), refit.weights, test_rows)
    stepwise = gather(_predict_step(costs, refit.candidate, steps[: index + 1]) for index in range(len(steps)))
    threshold, (results, risks) = yield from gather_pair(
        _fit_threshold(costs, refit), gather_pair(transduction, stepwise)
    )
    return Reliability(threshold, np.concatenate([np.empty(0), *(result.divergence for result in results)]), risks)


def estimate_cost(costs: CostModel, candidate: Candidate) -> float:
    """Return the core-seconds of one outer fold's reliability."""
    settings, layout = costs.context.study.reliability, costs.estimate_layout(candidate.hidden)
    if not settings.transductive:
        return 0.0
    row_count = min(costs.row_count, MAX_THRESHOLD_ROWS) + len(costs.context.folds.get_rows(costs.outer)[1])
    fit_cost = (1 + len(settings.steps)) * costs.split_count * costs.estimate_task(layout, candidate.member_count)
    return fit_cost + costs.estimate_task(layout, row_count * candidate.member_count, ITERATIONS)


def export_datasets(context: Context, folds: list[FoldResults]) -> Iterator[DatasetValue]:
    """Yield the thresholds, and the test rows' divergences and stepwise risks."""
    if not context.study.reliability.transductive:
        return
    results = [fold.get(Reliability) for fold in folds[:-1]]

    def pool_folds(values_by_fold: list[np.ndarray]) -> np.ndarray:
        return np.fmax.reduce(scatter_test_rows(context, values_by_fold))

    yield THRESHOLD.fill([result.threshold for result in results])
    yield DIVERGENCE.fill(pool_folds([result.divergence for result in results]))
    if steps := range(len(context.study.reliability.steps)):
        yield STEPWISE_RISK.fill([pool_folds([result.stepwise_risks[step] for result in results]) for step in steps])


STAGE = Stage("reliability", estimate_cost, export_datasets)
