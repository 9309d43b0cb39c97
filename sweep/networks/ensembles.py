"""Prediction with trained ensembles: the members' risks are averaged, then recalibrated."""

from dataclasses import dataclass

import numpy as np

from sweep.config.training import Activation
from sweep.networks import forward
from sweep.networks.layout import Layout

MAX_CHUNK_ACTIVATIONS = 2**20  # in one matrix product
MIN_CHUNK_ROWS = 256
MIN_RISK = 1e-12


def to_log_odds(risk: np.ndarray) -> np.ndarray:
    """Return the float64 logit of `risk`, which is first clipped to [MIN_RISK, 1 − MIN_RISK]."""
    risk = np.clip(np.asarray(risk, float), MIN_RISK, 1 - MIN_RISK)
    return np.log(risk) - np.log1p(-risk)


@dataclass(frozen=True)
class Ensembles:
    """Ensembles of one layout. Each averages its members' risks, then recalibrates them on the log-odds scale.

    `skip_weights`, of shape (input,), is a linear skip connection that is added to the recalibrated log odds.
    """

    layout: Layout
    activation: Activation
    weights: np.ndarray  # (ensemble, member, weight)
    intercept: float = 0.0
    slope: float = 1.0
    skip_weights: np.ndarray | None = None

    def predict_risks(self, inputs: np.ndarray) -> np.ndarray:
        """Return (ensemble, row) risks for (row, input) `inputs`, with products in the precision of `inputs`."""
        ensemble_count, member_count, weight_count = self.weights.shape
        weights = self.weights.astype(inputs.dtype)
        activations_per_row = member_count * max(self.layout.widths[1:])
        chunk_rows = max(MIN_CHUNK_ROWS, MAX_CHUNK_ACTIVATIONS // (ensemble_count * activations_per_row))
        chunk_ensembles = max(1, MAX_CHUNK_ACTIVATIONS // (chunk_rows * activations_per_row))
        risks = np.empty((ensemble_count, len(inputs)))
        for first_ensemble in range(0, ensemble_count, chunk_ensembles):
            ensembles = slice(first_ensemble, first_ensemble + chunk_ensembles)
            networks = weights[ensembles].reshape(-1, weight_count)
            for first_row in range(0, len(inputs), chunk_rows):
                rows = slice(first_row, first_row + chunk_rows)
                logits = forward.compute_logits(self.layout, networks, inputs[rows], self.activation)
                member_risks = forward.sigmoid(logits.astype(float))  # float32 cannot resolve risks near 1
                risks[ensembles, rows] = member_risks.reshape(-1, member_count, logits.shape[1]).mean(axis=1)
        if (self.intercept, self.slope) == (0, 1) and self.skip_weights is None:
            return risks
        skip = 0 if self.skip_weights is None else inputs @ self.skip_weights
        return forward.sigmoid(self.intercept + self.slope * to_log_odds(risks) + skip)
