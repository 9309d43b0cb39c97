"""Paired differences in log loss and calibration between two models' risks for the same rows."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sweep.stats._inference import Difference, count_degrees_of_freedom, make_difference_test, sum_by_group
from sweep.stats._inputs import FloatArray, WeightedSample, to_risk_sample
from sweep.stats.calibration_fit import compute_ratio_influence, fit_intercept_and_slope

# Risks are clipped to this distance from 0 and 1, the resolution of float32 at 1, to keep logits finite.
RISK_EPSILON = 2.0**-24


@dataclass(frozen=True)
class PairedMetric:
    """One metric's value for the `first` and the `second` model, and the `test` of first minus second."""

    first: float
    second: float
    test: Difference


@dataclass(frozen=True)
class RiskComparison:
    """Paired metrics. `log_loss` is in nats per row."""

    log_loss: PairedMetric
    calibration_slope: PairedMetric
    observed_over_expected: PairedMetric


def compare_risks(
    outcome: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    weight: ArrayLike | None = None,
    level: float = 0.95,
    *,
    group: ArrayLike | None = None,
    variance_inflation: float = 1.0,
) -> RiskComparison:
    """Compare the risks `first` and `second`, each of shape (row,), with sandwich variances and t quantiles.

    The other arguments are as in `calibration`. For cross-validated risks, take `variance_inflation` from
    `compare_aucs`.
    """
    samples = [to_risk_sample(outcome, risk, weight, group) for risk in (first, second)]
    df = count_degrees_of_freedom(samples[0])
    metrics = []
    for compute_influence in (_compute_log_loss_influence, _compute_slope_influence, compute_ratio_influence):
        (first_value, first_influence), (second_value, second_influence) = map(compute_influence, samples)
        variance = np.square(sum_by_group(first_influence - second_influence, samples[0].group)).sum()
        test = make_difference_test(first_value - second_value, variance * variance_inflation, level, df)
        metrics.append(PairedMetric(first_value, second_value, test))
    return RiskComparison(*metrics)


def _compute_log_loss_influence(sample: WeightedSample) -> tuple[float, FloatArray]:
    risk = np.clip(sample.score, RISK_EPSILON, 1 - RISK_EPSILON)
    losses = -np.log(np.where(sample.event, risk, 1 - risk))
    log_loss = float(np.average(losses, weights=sample.weight))
    return log_loss, sample.weight * (losses - log_loss) / sample.weight.sum()


def _compute_slope_influence(sample: WeightedSample) -> tuple[float, FloatArray]:
    from scipy.special import logit

    logits = logit(np.clip(sample.score, RISK_EPSILON, 1 - RISK_EPSILON))
    coefficients = fit_intercept_and_slope(sample._replace(score=logits))
    if coefficients is None:
        return math.nan, np.full(len(logits), np.nan)
    _, slope = coefficients
    return slope.value, slope.influence
