"""Percentile bootstrap intervals of risks, and the confidence network that approximates an interval."""

from dataclasses import replace

import numpy as np

from sweep.model.missing import encode_draws, iterate_draws
from sweep.networks import forward
from sweep.networks.ensembles import Ensembles, to_log_odds
from sweep.networks.layout import Layout
from sweep.preprocessing.conditional import ConditionalSampler
from sweep.preprocessing.encoder import Encoder

CONFIDENCE_LAYOUT = Layout(1, (2,))  # maps the log odds of a risk to one bound of its interval


def compute_percentile_bounds(
    replicates: Ensembles, encoder: Encoder, sampler: ConditionalSampler | None, values: np.ndarray, level: float
) -> np.ndarray:
    """Return the percentile bootstrap bounds at `level`, of shape (lower and upper, row).

    `values` has shape (row, variable), and `replicates` has one ensemble for each bootstrap sample. The replicates
    take the draws of a row's missing values in turn.
    """
    bounds, replicate_count = np.empty((2, len(values))), len(replicates.weights)
    for rows, draws in iterate_draws(sampler, values, replicate_count + encoder.input_count + values.shape[1]):
        inputs, draw_count = encode_draws(encoder, values[rows], draws, np.float32), draws.shape[1]
        risks = np.empty((len(rows), replicate_count))
        for draw in range(min(draw_count, replicate_count)):
            subset = replace(replicates, weights=replicates.weights[draw::draw_count])
            risks[:, draw::draw_count] = subset.predict_risks(inputs[:, draw]).T
        risks.sort(axis=1)  # the vectorized sort is faster than np.quantile's partitioning of unsorted rows
        bounds[:, rows] = np.quantile(risks, [(1 - level) / 2, (1 + level) / 2], axis=1)
    return bounds


def approximate_bounds(confidence_network: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """Return the bounds that `confidence_network` predicts from `risks`, of shape (lower and upper, row)."""
    inputs = to_log_odds(risks)[:, None]
    return forward.sigmoid(forward.compute_logits(CONFIDENCE_LAYOUT, confidence_network.astype(float), inputs, "tanh"))
