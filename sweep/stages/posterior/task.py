"""The task that fits the posterior of the final model."""

import numpy as np

from sweep.model.posterior import RiskPosterior
from sweep.networks.ensembles import to_log_odds
from sweep.records import record, stored
from sweep.stages.contrasts import Contrast, sample_rows
from sweep.stages.posterior.design import MAX_NONLINEAR_TERMS, MAX_PRODUCTS, count_segments
from sweep.stages.posterior.effects import compute_contrast_matrix
from sweep.stages.posterior.features import TrainingRows, compute_training_features
from sweep.stages.posterior.fitting import PosteriorFit
from sweep.stages.posterior.laplace import count_adaptation_rounds
from sweep.stages.refit import Refit, build_model
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.seeds import RandomStream
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import define_task

MAX_ROWS = 100_000
MAX_CONTRAST_ROWS = 2000
MAX_UNSELECTED_VARIABLES = 300
# Seconds: of a task, of one product in a Gram matrix, and per cubed feature of an inverse.
FIXED_COST, GRAM_COST, INVERSE_COST = 0.1, 4e-11, 8e-11
NEWTON_STEP_COUNT = 8  # typical, after the adaptation rounds


@record
class PosteriorArguments:
    split: SplitId = stored("split")
    refit: Refit = stored("refit")
    unselected_variables: list[int] = stored("unselected_variables")  # most important first
    contrasts: list[Contrast] = stored("contrasts")


@record
class Posterior:
    """The posterior of the risks, and that of each contrast's log odds ratio."""

    risks: RiskPosterior = stored("risks")
    mean: np.ndarray = stored("mean")  # (contrast,)
    standard_error: np.ndarray = stored("standard_error")  # (contrast,)
    draws: np.ndarray = stored("draws")  # (sample, contrast)


@define_task("posterior", version=1, stage="bootstrap", settings=("training.activation", "bootstrap.samples"))
def fit_posterior(context: Context, arguments: PosteriorArguments) -> Posterior:
    """Fit the posterior on the selected variables and the most important of the others."""
    model, generator = build_model(context, arguments.refit), context.create_generator(RandomStream.POSTERIOR)
    rows = _select_training_rows(context, arguments, generator)
    training = compute_training_features(rows, lambda values: to_log_odds(model.predict_risk(values)), generator)
    fit = PosteriorFit(rows, training)

    mean, covariance = fit.fit_effects()
    values = training.completed_values[sample_rows(len(rows.outcome), MAX_CONTRAST_ROWS, generator)]
    matrix = compute_contrast_matrix(training.design.basis, values, arguments.contrasts)
    factor = matrix @ np.linalg.cholesky(covariance)
    deviates = generator.standard_normal((context.study.bootstrap.samples, len(mean)))
    return Posterior(
        fit.fit_risks(), matrix @ mean, np.linalg.norm(factor, axis=1), matrix @ mean + deviates @ factor.T
    )


def _select_training_rows(
    context: Context, arguments: PosteriorArguments, generator: np.random.Generator
) -> TrainingRows:
    cohort, refit = context.cohort, arguments.refit
    variables = refit.variables + arguments.unselected_variables[:MAX_UNSELECTED_VARIABLES]
    subset = context.get_split(arguments.split, []).training
    sample = sample_rows(len(subset.rows), MAX_ROWS, generator)
    rows = subset.rows[sample]
    return TrainingRows(
        variables=[cohort.variables[index] for index in variables],
        selected_count=len(refit.variables),
        flagged_variables=np.flatnonzero(refit.encoder.has_missing_indicator).tolist(),
        values=cohort.values[np.ix_(rows, variables)],
        outcome=cohort.outcome[rows].astype(float),
        sample_weights=np.ones(len(rows)) if subset.sample_weights is None else subset.sample_weights[sample],
        groups=None if cohort.group is None else np.unique(cohort.group[rows], return_inverse=True)[1],
    )


def estimate_posterior_cost(costs: CostModel) -> float:
    """Return the core-seconds of `fit_posterior` if every variable is selected."""
    cohort, inputs = costs.context.cohort, costs.inputs_by_variable
    is_numeric = np.array([not variable.levels for variable in cohort.variables]) & (inputs > 1)
    row_count = min(len(cohort.outcome), MAX_ROWS)
    minority_count = row_count * min(cohort.outcome.mean(), 1 - cohort.outcome.mean())
    feature_count = int(
        np.where(is_numeric, 1, inputs).sum()
        + min(is_numeric.sum(), MAX_NONLINEAR_TERMS) * count_segments(minority_count)
        + min(len(inputs) ** 2 // 2, MAX_PRODUCTS)
    )
    step_count = count_adaptation_rounds(feature_count) + NEWTON_STEP_COUNT
    return FIXED_COST + step_count * feature_count**2 * (GRAM_COST * row_count + INVERSE_COST * feature_count)
