"""Ridge logistic regression, linear or with splines."""

from collections.abc import Callable

import numpy as np

from sweep.config.training import TrainingSettings
from sweep.networks.batch import NetworkBatch
from sweep.networks.engines.registry import get_engine_provider
from sweep.networks.ensembles import Ensembles
from sweep.networks.layout import Layout
from sweep.stages.baselines.base import Fitter, Predictor, estimate_linear_cost, fit_linear_encoder
from sweep.workflow.seeds import RandomStream
from sweep.workflow.splits import Split

RIDGE_PENALTIES = np.geomspace(1000, 0.03, 16)  # strongest first, so that it wins ties
KNOT_COUNT = 4
MAX_ITERATIONS = 500


def fit_logistic(split: Split, index: int | None) -> Predictor:
    """Fit linear logistic regression. The candidates are RIDGE_PENALTIES."""
    return _fit_ridge(split, fit_linear_encoder(split).transform, index)


def fit_spline(split: Split, index: int | None) -> Predictor:
    """Fit cubic B-splines beside each number's linear term, so that a strong penalty shrinks towards a line."""
    from sklearn.preprocessing import SplineTransformer

    encoder = fit_linear_encoder(split)
    inputs = encoder.transform(split.training.values)
    spline_columns, knots = [], []
    for column_index, column in enumerate(inputs.T):
        if len(distinct := np.unique(column)) >= KNOT_COUNT:
            quantiles = np.quantile(column, np.linspace(0.02, 0.98, KNOT_COUNT))
            has_ties = np.diff(quantiles).min() <= 0
            spline_columns.append(column_index)
            knots.append(np.quantile(distinct, np.linspace(0, 1, KNOT_COUNT)) if has_ties else quantiles)
    if not spline_columns:
        return _fit_ridge(split, encoder.transform, index)
    basis = SplineTransformer(knots=np.array(knots, float).T, extrapolation="constant").fit(inputs[:, spline_columns])
    # With these scales, linear terms, spline terms and binary indicators are penalized about equally.
    linear_scales = np.where(np.isin(np.arange(inputs.shape[1]), spline_columns), 0.5, 1)

    def expand_values(values: np.ndarray) -> np.ndarray:
        linear = encoder.transform(values)
        return np.hstack([linear * linear_scales, 2 * basis.transform(linear[:, spline_columns])], dtype=np.float32)

    return _fit_ridge(split, expand_values, index)


def _fit_ridge(split: Split, encode: Callable[[np.ndarray], np.ndarray], index: int | None) -> Predictor:
    """Train logistic regression as a network without a hidden layer."""
    subset, study_training = split.training, split.context.study.training
    training = TrainingSettings(engine=study_training.engine, device=study_training.device, iterations=MAX_ITERATIONS)
    inputs, penalties = encode(subset.values), RIDGE_PENALTIES if index is None else RIDGE_PENALTIES[[index]]
    layout, generator = Layout(inputs.shape[1], ()), split.context.create_generator(RandomStream.RIDGE_WEIGHTS)
    initial_weights = layout.initialize_weights(generator, len(penalties), split.event_rate)
    sample_weights = None if subset.sample_weights is None else subset.sample_weights[None]
    engine = get_engine_provider(training).create_engine(inputs, subset.outcome)
    weights = engine.train(NetworkBatch(layout, initial_weights, penalties, None, sample_weights)).weights
    models = Ensembles(layout, "tanh", weights[:, None])
    return lambda values: models.predict_risks(encode(values).astype(float))


LOGISTIC = Fitter("logistic", 1, fit_logistic, estimate_linear_cost)
SPLINE = Fitter("spline", 1, fit_spline, lambda costs, variables: 2 * estimate_linear_cost(costs, variables))
