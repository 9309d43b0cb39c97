"""Intervals on risks from the posterior of a logistic model. `report/templates/posterior.js` repeats them."""

from statistics import NormalDist

import numpy as np

from sweep.model.basis import Basis
from sweep.model.missing import iterate_draws
from sweep.networks.forward import sigmoid
from sweep.preprocessing.conditional import ConditionalSampler
from sweep.records import record, stored

VARIANCE_DRAW_COUNT = 8  # draws of the missing values over which the posterior variance is averaged


@record
class RiskPosterior:
    """A normal posterior of a patient's log odds, given the selected variables.

    Attributes:
        sampler: Draws missing values from the distribution of the measured ones.
        basis: Its variables are the selected ones, and then one indicator for each of `flagged_variables`.
        flagged_variables: The variables whose missingness is a predictor, by `data.missing_flags`.
        mean: The coefficients, of shape (feature,).
        covariance: Of the coefficients, of shape (feature, feature).
        residual_variance: The variance of the log odds that the features do not explain: that of the variables that
            were not selected, and of the part of the network's function that the basis cannot represent.
    """

    sampler: ConditionalSampler = stored("sampler")
    basis: Basis = stored("basis")
    flagged_variables: list[int] = stored("flagged_variables")
    mean: np.ndarray = stored("mean")
    covariance: np.ndarray = stored("covariance")
    residual_variance: float = stored("residual_variance")

    def compute_bounds(self, values: np.ndarray, level: float) -> np.ndarray:
        """Return the lower and upper bounds at `level` of the risks of `values` (row, variable), of shape (2, row)."""
        bounds = np.empty((2, len(values)))
        for rows, draws in iterate_draws(self.sampler, values, self.basis.feature_count + values.shape[1]):
            bounds[:, rows] = sigmoid(self._compute_log_odds_bounds(values[rows], draws, level))
        return bounds

    def _compute_log_odds_bounds(self, values: np.ndarray, draws: np.ndarray, level: float) -> np.ndarray:
        """Return the lower and upper bounds of the log odds, of shape (2, row).

        `draws` (row, draw, variable) are the completed copies of `values` (row, variable). The quantiles over the
        draws are combined with the posterior's normal interval by the method of variance estimates recovery (MOVER).
        """
        draws = append_missing_flags(draws, values, self.flagged_variables)
        row_count, _, variable_count = draws.shape
        log_odds = self.basis.compute_log_odds(draws.reshape(-1, variable_count), self.mean).reshape(row_count, -1)
        features = self.basis.compute_features(draws[:, :VARIANCE_DRAW_COUNT].reshape(-1, variable_count))
        variances = np.einsum("rf,rf->r", features @ self.covariance.astype(float), features).reshape(row_count, -1)
        variance = np.maximum(variances.mean(axis=1), 0) + self.residual_variance

        center = log_odds.mean(axis=1)
        distances = np.quantile(log_odds, [(1 - level) / 2, (1 + level) / 2], axis=1, method="hazen") - center
        return center + np.array([[-1], [1]]) * np.sqrt(distances**2 + get_critical_value(level) ** 2 * variance)


def get_critical_value(level: float) -> float:
    """Return the half-width of a two-sided normal interval at `level`, in standard deviations."""
    return NormalDist().inv_cdf((1 + level) / 2)


def append_missing_flags(draws: np.ndarray, values: np.ndarray, flagged_variables: list[int]) -> np.ndarray:
    """Return `draws` (row, draw, variable) followed by whether each of `flagged_variables` is NaN in `values`."""
    flags = np.isnan(values[:, None, flagged_variables]).repeat(draws.shape[1], axis=1)
    return np.concatenate([draws, flags], axis=2)
