"""Undo the shrinkage of rare indicators whose effect is clearly large.

Weight decay shrinks a coefficient by more the fewer rows inform it, and one calibration slope cannot correct that. Each
rare indicator's log odds ratio has a spike-and-slab prior here. If the spike is more probable, the network's estimate
stands. Otherwise a skip connection moves it to its posterior mean under the slab.
"""

from dataclasses import replace

import numpy as np

from sweep.networks.ensembles import Ensembles, to_log_odds
from sweep.networks.forward import sigmoid
from sweep.preprocessing.encoder import Encoder
from sweep.preprocessing.variable_encoders import NumericEncoder
from sweep.stages.clustering import estimate_intraclass_correlation
from sweep.workflow.splits import Split

MAX_PREVALENCE = 0.1
MAX_CANDIDATES = 32
SPIKE_DEVIATION = 0.3
SLAB_DEVIATION = 3.0
EXPECTED_SLAB_COUNT = 0.25  # divided among the rare indicators, which corrects for their multiplicity
LOG_ODDS_RATIO_GRID = np.linspace(-8, 8, 321)


def correct_rare_indicators(ensemble: Ensembles, split: Split) -> Ensembles:
    """Return the recalibrated `ensemble` with skip weights, and with an intercept that preserves its mean risk."""
    from scipy.optimize import brentq

    training, groups = split.training, split.context.cohort.group
    weights = np.ones(len(training.rows)) if training.sample_weights is None else training.sample_weights
    groups = None if groups is None else np.unique(groups[training.rows], return_inverse=True)[1]
    skip_weights = fit_skip_weights(ensemble, split.encoder, training.inputs, training.outcome, weights, groups)
    if skip_weights is None:
        return ensemble
    ensemble = replace(ensemble, skip_weights=skip_weights)
    log_odds = to_log_odds(ensemble.predict_risks(training.inputs)[0])
    shift = brentq(lambda value: np.average(sigmoid(log_odds + value), weights=weights) - split.event_rate, -60, 60)
    return replace(ensemble, intercept=ensemble.intercept + float(shift))


def fit_skip_weights(
    ensemble: Ensembles,
    encoder: Encoder,
    inputs: np.ndarray,
    outcome: np.ndarray,
    sample_weights: np.ndarray,
    groups: np.ndarray | None = None,
) -> np.ndarray | None:
    """Return the skip weights, of shape (input,), for a recalibrated `ensemble`, or None if all would be zero.

    `inputs` (row, input), `outcome`, `sample_weights` and `groups` (row,) are those of its training rows.
    """
    log_odds = to_log_odds(ensemble.predict_risks(inputs)[0])
    risks = sigmoid(log_odds)
    residuals, information = sample_weights * (outcome - risks), sample_weights * risks * (1 - risks)
    carriers = _find_carriers(encoder, inputs)
    ranking = sorted(carriers, key=lambda index: -abs(residuals[carriers[index]].sum()) / len(carriers[index]) ** 0.5)
    correlation = 0.0 if groups is None else estimate_intraclass_correlation(residuals, groups)

    slab_probability = EXPECTED_SLAB_COUNT / max(len(carriers), 1)
    skip_weights = np.zeros(inputs.shape[1])
    for index in ranking[:MAX_CANDIDATES]:
        rows = carriers[index]
        common_value, without = np.median(inputs[:, index]), inputs[rows]
        step = without[0, index] - common_value
        fitted_log_odds = to_log_odds(ensemble.predict_risks(without)[0])
        without[:, index] = common_value
        network_effect = np.mean(fitted_log_odds - to_log_odds(ensemble.predict_risks(without)[0]))
        # Weights above 1 and correlated rows hold less information than their sum suggests.
        weights = sample_weights[rows]
        weights = weights * min(1, weights.sum() / max(weights @ weights, 1e-12))
        if groups is not None:
            weights = weights / (1 + correlation * (np.bincount(groups[rows])[groups[rows]] - 1))
        correction = _estimate_correction(log_odds[rows], network_effect, outcome[rows], weights, slab_probability)
        # The intercept is refitted afterwards, which takes the carriers' fraction of the information back.
        skip_weights[index] = correction / step / max(1 - information[rows].sum() / information.sum(), 0.5)
        log_odds[rows] += correction
    return skip_weights if skip_weights.any() else None


def _find_carriers(encoder: Encoder, inputs: np.ndarray) -> dict[int, np.ndarray]:
    """Return the rows with the rare value of each rare indicator, by input index."""
    carriers = {}
    for index, variable in enumerate(encoder.variable_of_input):
        variable_encoder = encoder.variable_encoders[variable]
        if isinstance(variable_encoder, NumericEncoder) and not variable_encoder.is_binary:
            continue
        column = inputs[:, index]
        rows = min(np.flatnonzero(column == column.max()), np.flatnonzero(column == column.min()), key=len)
        if len(rows) <= MAX_PREVALENCE * len(column):
            carriers[index] = rows
    return carriers


def _estimate_correction(
    log_odds: np.ndarray, network_effect: float, outcome: np.ndarray, weights: np.ndarray, slab_probability: float
) -> float:
    """Return what to add to the carriers' `log_odds`, in which their log odds ratio is `network_effect`."""
    corrections = LOG_ODDS_RATIO_GRID - network_effect
    corrected = log_odds + corrections[:, None]
    log_likelihood = (outcome * corrected - np.logaddexp(0, corrected)) @ weights
    likelihood = np.exp(log_likelihood - log_likelihood.max())
    spike, slab = (
        likelihood * probability * np.exp(-0.5 * (LOG_ODDS_RATIO_GRID / deviation) ** 2) / deviation
        for probability, deviation in ((1 - slab_probability, SPIKE_DEVIATION), (slab_probability, SLAB_DEVIATION))
    )
    return float(slab @ corrections / slab.sum()) if slab.sum() > spike.sum() else 0.0
