"""Overall calibration: the Brier score, the calibration slope and intercepts, and the observed/expected ratio."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sweep.stats._inference import (
    Estimate,
    count_degrees_of_freedom,
    divide_or_nan,
    make_wald_estimate,
    sum_by_group,
)
from sweep.stats._inputs import FloatArray, WeightedSample, make_sample, to_risk_sample


@dataclass(frozen=True)
class Calibration:
    """`slope` and `intercept` are fitted jointly on the logit of the risk; their ideal values are 1 and 0.

    `observed` is the event rate and `expected` is the mean risk, both in 0..1.
    """

    slope: Estimate
    intercept: Estimate
    intercept_with_slope_1: Estimate
    observed: float
    expected: float
    observed_over_expected: float
    n_certain_and_wrong: int  # rows with a risk of exactly 0 or 1 and the opposite outcome


class Coefficient(NamedTuple):
    """A coefficient of logistic recalibration. `influence`, shape (row,), is each row's contribution to its error."""

    value: float
    variance: float
    influence: FloatArray


def brier(outcome: ArrayLike, risk: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Return the mean squared difference between `risk` and `outcome`. The arguments are as in `calibration`."""
    sample = to_risk_sample(outcome, risk, weight)
    return float(np.average(np.square(sample.score - sample.event), weights=sample.weight))


def calibration(
    outcome: ArrayLike,
    risk: ArrayLike,
    weight: ArrayLike | None = None,
    level: float = 0.95,
    *,
    group: ArrayLike | None = None,
    variance_inflation: float = 1.0,
) -> Calibration:
    """Fit a logistic recalibration, with Wald intervals. Coefficients without a finite estimate are NaN.

    A risk of exactly 0 or 1 has an infinite logit. If the outcome agrees, the row contributes nothing to the
    likelihood. If it disagrees, the likelihood is 0 for any coefficients, which are then NaN.

    Args:
        outcome: 1 for an event and 0 for a non-event, shape (row,).
        risk: Predicted probabilities in 0..1, shape (row,).
        weight: Non-negative sample weights, shape (row,).
        level: Confidence level.
        group: Labels of correlated rows, shape (row,). Intervals are then cluster-robust, with t quantiles.
        variance_inflation: A factor on the variances, such as that of `estimate_auc` for cross-validated risks.
    """
    from scipy.special import logit

    sample = to_risk_sample(outcome, risk, weight, group)
    has_finite_logit = (sample.score > 0) & (sample.score < 1)
    contradiction_count = int(np.count_nonzero(~has_finite_logit & (sample.score != sample.event)))
    logits = make_sample(sample.event, logit(sample.score), sample.weight * has_finite_logit, sample.group)
    df = math.inf if group is None else count_degrees_of_freedom(sample)

    def make_estimate(coefficient: Coefficient) -> Estimate:
        return make_wald_estimate(coefficient.value, coefficient.variance * variance_inflation, level, df)

    slope = intercept = intercept_with_slope_1 = make_wald_estimate(math.nan, math.nan, level)
    if logits.has_both_classes and not contradiction_count:
        intercept_with_slope_1 = make_estimate(_fit_intercept(logits))
        if coefficients := fit_intercept_and_slope(logits):
            intercept, slope = map(make_estimate, coefficients)

    observed = float(np.average(sample.event, weights=sample.weight))
    expected = float(np.average(sample.score, weights=sample.weight))
    ratio = divide_or_nan(observed, expected)
    return Calibration(slope, intercept, intercept_with_slope_1, observed, expected, ratio, contradiction_count)


def estimate_calibration_ratio(
    outcome: ArrayLike,
    risk: ArrayLike,
    weight: ArrayLike | None = None,
    level: float = 0.95,
    *,
    group: ArrayLike | None = None,
) -> Estimate:
    """Estimate observed over expected events (calibration in the large). The arguments are as in `calibration`.

    The interval is symmetric on the log scale, with a sandwich variance and t quantiles.
    """
    sample = to_risk_sample(outcome, risk, weight, group)
    ratio, influence = compute_ratio_influence(sample)
    log_variance = np.square(sum_by_group(influence / ratio, sample.group)).sum()
    log_ratio = make_wald_estimate(math.log(ratio), log_variance, level, count_degrees_of_freedom(sample))
    with np.errstate(over="ignore"):
        low, high = np.exp([log_ratio.low, log_ratio.high]).tolist()
    return Estimate(ratio, ratio * log_ratio.se, low, high)


def compute_ratio_influence(sample: WeightedSample) -> tuple[float, FloatArray]:
    """Return observed over expected events, and each row's contribution to its error, shape (row,)."""
    observed, expected = sample.weight @ sample.event, sample.weight @ sample.score
    if expected == 0:
        return math.nan, np.full(len(sample.event), np.nan)
    ratio = float(observed / expected)
    return ratio, ratio * (sample.weight * (sample.event / observed - sample.score / expected))


def fit_intercept_and_slope(logits: WeightedSample) -> list[Coefficient] | None:
    """Regress the outcome on `logits.score`. Return the intercept and the slope, or None if they are not finite."""
    if not _has_class_overlap(logits):
        return None
    # Standardized logits keep the fit well conditioned when the risks have a small variance.
    mean, sd = logits.score.mean(), logits.score.std()
    design = np.column_stack([np.ones(len(logits.score)), (logits.score - mean) / sd])
    to_logit_scale = np.array([[1, -mean / sd], [0, 1 / sd]])
    coefficients = _maximize_likelihood(logits, design)
    if coefficients is None:
        return None
    return _make_coefficients(to_logit_scale @ coefficients, logits, design, design @ coefficients, to_logit_scale)


def _has_class_overlap(logits: WeightedSample) -> bool:
    """Return whether the slope is finite, which is false for constant risks and under separation."""
    events, non_events = logits.score[logits.event], logits.score[~logits.event]
    return bool(events.min() < non_events.max() and non_events.min() < events.max())


def _fit_intercept(logits: WeightedSample) -> Coefficient:
    from scipy.optimize import brentq
    from scipy.special import expit, logit

    def compute_residual(intercept: float) -> float:
        return float((logits.weight * (logits.event - expit(logits.score + intercept))).sum())

    # Brent's method on a bracket always converges; Newton's method diverges for severely miscalibrated risks.
    base_logit = logit(np.average(logits.event, weights=logits.weight))
    intercept = brentq(compute_residual, base_logit - logits.score.max() - 1, base_logit - logits.score.min() + 1)
    design = np.ones((len(logits.score), 1))
    return _make_coefficients(np.array([intercept]), logits, design, logits.score + intercept, np.eye(1))[0]


def _maximize_likelihood(sample: WeightedSample, design: FloatArray) -> FloatArray | None:
    """Apply Newton's method with step halving. Library solvers clip extreme risks or warn about them."""
    from scipy.special import expit, log_expit

    sign = np.where(sample.event, 1, -1)

    def compute_log_likelihood(coefficients: FloatArray) -> float:
        return float(np.average(log_expit(sign * (design @ coefficients)), weights=sample.weight))

    coefficients = np.zeros(design.shape[1])
    for _ in range(100):
        linear_predictor = design @ coefficients
        information = _compute_information(sample, design, linear_predictor)
        if np.linalg.matrix_rank(information) < len(coefficients):
            return None
        gradient = design.T @ (sample.weight * (sample.event - expit(linear_predictor)))
        step = np.linalg.solve(information, gradient)
        if np.abs(step).max() < 1e-9 * (1 + np.abs(coefficients).max()):
            return coefficients + step
        min_log_likelihood = compute_log_likelihood(coefficients) - 1e-14
        while compute_log_likelihood(coefficients + step) < min_log_likelihood:
            step /= 2
        coefficients = coefficients + step
    return None


def _compute_information(sample: WeightedSample, design: FloatArray, linear_predictor: FloatArray) -> FloatArray:
    from scipy.special import expit

    return (design.T * (sample.weight * expit(linear_predictor) * expit(-linear_predictor))) @ design


def _make_coefficients(
    values: FloatArray, sample: WeightedSample, design: FloatArray, linear_predictor: FloatArray, contrasts: FloatArray
) -> list[Coefficient]:
    """Attach to the value of each contrast its model-based variance times the design effect of weights and groups.

    The design effect is the sandwich variance over its value for independent rows with frequency weights. It is 1 for
    equal weights without groups, and remains valid when weights depend on the outcome, as under censoring.
    """
    from scipy.special import expit

    # The inverse of the information overflows for risks such as 1e-300.
    with np.errstate(all="ignore"):
        covariance = np.linalg.pinv(_compute_information(sample, design, linear_predictor), rcond=0, hermitian=True)
        unweighted = (design @ covariance @ contrasts.T).T * (sample.event - expit(linear_predictor))
        influence = sample.weight * unweighted
        sandwich = np.array([np.square(sum_by_group(row_values, sample.group)).sum() for row_values in influence])
        design_effect = sandwich / (unweighted**2 @ sample.weight)
        variances = np.diag(contrasts @ covariance @ contrasts.T) * design_effect
    variances = np.where(np.isfinite(variances) & (variances > 0), variances, np.nan)
    return list(map(Coefficient, values.tolist(), variances.tolist(), influence, strict=True))
