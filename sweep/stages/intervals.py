"""Intervals on the final model's risks and odds ratios, from the posterior or from the percentile bootstrap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sweep.config.models import NETWORK
from sweep.config.training import TrainingSettings
from sweep.model.final_model import Model
from sweep.model.intervals import CONFIDENCE_LAYOUT
from sweep.model.posterior import RiskPosterior
from sweep.networks.batch import NetworkBatch
from sweep.networks.engines.registry import get_engine_provider
from sweep.networks.ensembles import to_log_odds
from sweep.records import record, stored
from sweep.stages.bootstrap import (
    FALSE_POSITIVE_RATES,
    Replicates,
    estimate_bootstrap_cost,
    resample_test_curves,
    run_bootstrap,
)
from sweep.stages.contrasts import sample_rows
from sweep.stages.feature_selection.ranking import Ranking
from sweep.stages.odds_ratios import ODDS_RATIO_COLUMN, OddsRatios, count_contrasts
from sweep.stages.posterior.effects import compute_effect_bounds
from sweep.stages.posterior.task import PosteriorArguments, estimate_posterior_cost, fit_posterior
from sweep.stages.refit import Refit, build_model
from sweep.workflow.combinators import Workflow, await_task
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate
from sweep.workflow.seeds import RandomStream
from sweep.workflow.splits import SplitId
from sweep.workflow.stage import Dataset, DatasetValue, FoldResults, Stage
from sweep.workflow.tasks import define_task

CONFIDENCE_NETWORK_ROWS, CONFIDENCE_NETWORK_RESTARTS, CONFIDENCE_NETWORK_COST = 5000, 16, 1.0

LOG_ODDS_RATIO = Dataset("final/bootstrap/log_odds_ratio", "contrast sample")
FALSE_POSITIVE_RATE = Dataset("final/bootstrap/false_positive_rate", "roc_point")
SENSITIVITY = Dataset("final/bootstrap/sensitivity", "sample roc_point")
HOLDOUT_COLUMN = Dataset("holdout/{name}", "holdout_row")


@dataclass(frozen=True)
class OddsRatioIntervals:
    """The uncertainty of the final model's log odds ratios. The bounds contain its estimates."""

    lower: np.ndarray  # (contrast,)
    upper: np.ndarray  # (contrast,)
    draws: np.ndarray  # (sample, contrast)


@record
class ModelWithIntervals:
    """The final model, and the one source of its intervals that is not None."""

    split: SplitId = stored("split")
    refit: Refit = stored("refit")
    posterior: RiskPosterior | None = stored("posterior")
    replicate_weights: np.ndarray | None = stored("replicate_weights")


@record
class ConfidenceNetwork:
    weights: np.ndarray = stored("weights")  # (lower and upper bound, weight)


@define_task("confidence_network", version=2, stage="bootstrap", settings=("training.activation", "bootstrap.level"))
def train_confidence_network(context: Context, arguments: ModelWithIntervals) -> ConfidenceNetwork:
    """Train a small network from a risk's log odds to each bound of a complete row's interval."""
    model = _build_model_with_intervals(context, arguments)
    generator = context.create_generator(RandomStream.CONFIDENCE_NETWORK_ROWS)
    rows = sample_rows(model.row_count, CONFIDENCE_NETWORK_ROWS, generator)
    values = model.encoder.fill_missing(context.cohort.values[rows][:, arguments.refit.variables])
    intervals = model.predict_with_interval(values)
    inputs = to_log_odds(intervals["risk"])[:, None].astype(np.float32)
    training = TrainingSettings(iterations=1000, tolerance=1e-7)
    generator = context.create_generator(RandomStream.CONFIDENCE_NETWORK_WEIGHTS)
    initial_weights = CONFIDENCE_LAYOUT.initialize_weights(generator, CONFIDENCE_NETWORK_RESTARTS, model.event_rate) / 4
    batch = NetworkBatch(CONFIDENCE_LAYOUT, initial_weights, np.full(CONFIDENCE_NETWORK_RESTARTS, 1e-4))
    networks = []
    for bound in ("risk_low", "risk_high"):
        result = get_engine_provider(training).create_engine(inputs, intervals[bound]).train(batch)
        networks.append(result.weights[np.nanargmin(result.objective)])
    return ConfidenceNetwork(np.array(networks))


def _build_model_with_intervals(context: Context, parts: ModelWithIntervals) -> Model:
    model = replace(build_model(context, parts.refit), posterior=parts.posterior)
    if parts.replicate_weights is None:
        return model
    return replace(model, bootstrap=replace(model.ensemble, weights=parts.replicate_weights))


def run_intervals(costs: CostModel, fold: FoldResults) -> Workflow[Model]:
    """Return the final model with its intervals, and add the `OddsRatioIntervals` and any `Replicates` to `fold`."""
    context, settings, split = costs.context, costs.context.study.bootstrap, SplitId(costs.outer)
    refit, ratios = fold.get(Refit), fold.get(OddsRatios).by_model[NETWORK]
    if not settings.samples:
        return build_model(context, refit)
    if settings.method == "posterior":
        unselected = fold.get(Ranking).order[len(refit.variables) :]
        arguments = PosteriorArguments(split, refit, unselected, ratios.contrasts)
        posterior = yield from await_task(fit_posterior, arguments, estimate_posterior_cost(costs))
        candidate_count = count_contrasts(context, context.all_variables)
        lower, upper = compute_effect_bounds(posterior.mean, posterior.standard_error, settings.level, candidate_count)
        parts, draws = ModelWithIntervals(split, refit, posterior.risks, None), posterior.draws
    else:
        fold.add(replicates := (yield from run_bootstrap(costs, refit, ratios.contrasts)))
        parts, draws = ModelWithIntervals(split, refit, None, replicates.weights), replicates.log_odds_ratios
        lower, upper = np.quantile(draws, [(1 - settings.level) / 2, (1 + settings.level) / 2], axis=0)
    fold.add(OddsRatioIntervals(np.minimum(lower, ratios.mean), np.maximum(upper, ratios.mean), draws))

    model = _build_model_with_intervals(context, parts)
    if not settings.confidence_network:
        return model
    network = yield from await_task(train_confidence_network, parts, CONFIDENCE_NETWORK_COST)
    return replace(model, confidence_network=network.weights)


def estimate_cost(costs: CostModel, candidate: Candidate) -> float:
    """Return the core-seconds of the intervals, which only the final model has."""
    settings = costs.context.study.bootstrap
    if not costs.is_final or not settings.samples:
        return 0.0
    is_posterior = settings.method == "posterior"
    cost = estimate_posterior_cost(costs) if is_posterior else estimate_bootstrap_cost(costs, candidate)
    return cost + settings.confidence_network * CONFIDENCE_NETWORK_COST


def export_datasets(context: Context, folds: list[FoldResults]) -> Iterator[DatasetValue]:
    """Yield the holdout's risks, the intervals and draws of the odds ratios, and the resampled ROC curves."""
    final, settings = folds[-1], context.study.bootstrap
    if (holdout := context.cohort.holdout) is not None:
        risks = final.get(Model).predict_with_interval(holdout.values[:, final.get(Refit).variables])
        for name, values in {"source": holdout.source, "outcome": holdout.outcome, **risks}.items():
            yield HOLDOUT_COLUMN.fill(values, name)
    ratios = final.get(OddsRatios).by_model[NETWORK]
    if not settings.samples or not ratios.contrasts:
        return
    intervals = final.get(OddsRatioIntervals)
    yield ODDS_RATIO_COLUMN.fill(np.exp(intervals.lower) * ratios.mask, "low")
    yield ODDS_RATIO_COLUMN.fill(np.exp(intervals.upper) * ratios.mask, "high")
    yield LOG_ODDS_RATIO.fill((intervals.draws * ratios.mask).T)
    yield FALSE_POSITIVE_RATE.fill(FALSE_POSITIVE_RATES)
    if settings.method == "posterior":
        yield SENSITIVITY.fill(resample_test_curves(context, [fold.test_risks[NETWORK] for fold in folds[:-1]]))
    else:
        yield SENSITIVITY.fill(final.get(Replicates).sensitivity)


STAGE = Stage("bootstrap", estimate_cost, export_datasets)
