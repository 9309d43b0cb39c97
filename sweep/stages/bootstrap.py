"""The percentile bootstrap: replicates of the final model on resampled rows."""

from dataclasses import replace

import numpy as np

from sweep import stats
from sweep.networks.ensembles import Ensembles
from sweep.records import record, stored
from sweep.stages.contrasts import Contrast, compute_network_log_odds_ratios, sample_rows
from sweep.stages.refit import Refit
from sweep.stages.training import Replicate, require_finite_weights, train_ensembles
from sweep.workflow.combinators import Batching, Workflow, await_items
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate
from sweep.workflow.seeds import RandomStream
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import define_task

ROWS_PER_REPLICATE = 1000  # enough that the mean over patients adds nothing to a replicate's own variance
MAX_SAMPLE_WEIGHTS = 2**23  # per task: each network has its own weight for every row
MAX_REPLICATES_PER_TASK = 64
EVALUATION_COST_FACTOR = 1.5  # training plus odds ratios and ROC curves, over training alone
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
MAX_ROC_ROWS = 5000  # per outer fold


@record
class BootstrapArguments:
    split: SplitId = stored("split")
    refit: Refit = stored("refit")
    contrasts: list[Contrast] = stored("contrasts")


@record
class Replicates:
    """Bootstrap replicates of the final model."""

    weights: np.ndarray = stored("weights")  # (replicate, member, weight)
    log_odds_ratios: np.ndarray = stored("log_odds_ratios")  # (replicate, contrast)
    sensitivity: np.ndarray = stored("sensitivity")  # (replicate, FALSE_POSITIVE_RATES), on out-of-bag rows


@define_task("bootstrap", version=2, stage="bootstrap", settings=("training",))
def train_replicates(context: Context, arguments: BootstrapArguments, items: np.ndarray) -> Replicates:
    """Train the replicates numbered `items`. The encoder and the recalibration stay the final model's."""
    refit, candidate = arguments.refit, arguments.refit.candidate
    split = context.get_split(arguments.split, refit.variables)
    subset = split.training
    replicates = [Replicate(number, _draw_counts(context, number)[subset.rows]) for number in items.tolist()]
    hyperparameters = [candidate.hyperparameters] * len(replicates)
    layout, result = train_ensembles(
        split, candidate.hidden, hyperparameters, candidate.member_count, candidate.relative_decay, replicates
    )
    weights = require_finite_weights(result).reshape(len(replicates), candidate.member_count, -1)
    ensembles = Ensembles(
        layout, context.study.training.activation, weights, refit.intercept, refit.slope, refit.skip_weights
    )

    generator = context.create_generator(RandomStream.REPLICATE_ROWS)
    values = subset.values[sample_rows(len(subset.rows), ROWS_PER_REPLICATE, generator)]
    means, _ = compute_network_log_odds_ratios(ensembles, split.encoder, values, arguments.contrasts)
    sample_weights = 1.0 if subset.sample_weights is None else subset.sample_weights
    sensitivity = []
    for replicate, own_weights in zip(replicates, weights, strict=True):
        risks = replace(ensembles, weights=own_weights[None]).predict_risks(subset.inputs)[0]
        sensitivity.append(_interpolate_roc(subset.outcome, risks, (replicate.counts == 0) * sample_weights))
    return Replicates(weights, means.T, np.array(sensitivity, np.float32))


def _draw_counts(context: Context, number: int) -> np.ndarray:
    """Return how often each row is drawn, resampling whole groups. A sample of one class is drawn again."""
    cohort, generator = context.cohort, context.create_generator(RandomStream.BOOTSTRAP_SAMPLE, number)
    units = np.arange(len(cohort.outcome)) if cohort.group is None else np.unique(cohort.group, return_inverse=True)[1]
    unit_count = units.max() + 1
    while True:
        counts = np.bincount(generator.integers(unit_count, size=unit_count), minlength=unit_count)[units]
        if 0 < counts @ cohort.outcome.astype(int) < counts.sum():
            return counts


def run_bootstrap(costs: CostModel, refit: Refit, contrasts: list[Contrast]) -> Workflow[Replicates]:
    """Train `bootstrap.samples` replicates of the final model `refit`."""
    context, candidate = costs.context, refit.candidate
    batching = costs.plan_batching(costs.estimate_layout(candidate.hidden, refit.variables), candidate.member_count)
    memory_limit = max(1, max(16, MAX_SAMPLE_WEIGHTS // len(context.cohort.outcome)) // candidate.member_count)
    items_per_task = min(batching.items_per_task, memory_limit, MAX_REPLICATES_PER_TASK)
    return await_items(
        train_replicates,
        BootstrapArguments(SplitId(costs.outer), refit, contrasts),
        np.arange(context.study.bootstrap.samples),
        Batching(items_per_task, lambda count: EVALUATION_COST_FACTOR * batching.estimate_cost(count)),
    )


def estimate_bootstrap_cost(costs: CostModel, candidate: Candidate) -> float:
    """Return the core-seconds of `run_bootstrap` on all variables."""
    network_count = costs.context.study.bootstrap.samples * candidate.member_count
    return EVALUATION_COST_FACTOR * costs.estimate_task(costs.estimate_layout(candidate.hidden), network_count)


def resample_test_curves(context: Context, risks_by_fold: list[np.ndarray]) -> np.ndarray:
    """Return (sample, FALSE_POSITIVE_RATES): the mean test ROC curve of the outer folds in each bootstrap sample."""
    folds = []
    for outer, risks in enumerate(risks_by_fold):
        test = context.get_split(SplitId(outer), []).held_out
        sample = sample_rows(len(risks), MAX_ROC_ROWS, context.create_generator(RandomStream.REPLICATE_ROWS, outer))
        weights = np.ones(len(risks)) if test.sample_weights is None else test.sample_weights
        folds.append((test.rows[sample], risks[sample], weights[sample]))
    curves = np.empty((context.study.bootstrap.samples, len(FALSE_POSITIVE_RATES)), np.float32)
    for number, curve in enumerate(curves):
        counts, outcome = _draw_counts(context, number), context.cohort.outcome
        by_fold = [_interpolate_roc(outcome[rows], risks, counts[rows] * weights) for rows, risks, weights in folds]
        curve[:] = np.ma.masked_invalid(by_fold).mean(axis=0).filled(np.nan)
    return curves


def _interpolate_roc(outcome: np.ndarray, risks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sensitivity at `FALSE_POSITIVE_RATES`, or NaN if only one class has positive `weights`."""
    if len(np.unique(outcome[weights > 0])) < 2:
        return np.full(len(FALSE_POSITIVE_RATES), np.nan)
    curve = stats.roc_curve(outcome, risks, weights)
    return np.interp(FALSE_POSITIVE_RATES, curve.false_positive_rate, curve.sensitivity)
