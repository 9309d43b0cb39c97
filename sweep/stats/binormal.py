"""The binormal ROC curve: probit(sensitivity) = a + b probit(false positive rate)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._inference import compute_effective_size
from sweep.stats._inputs import BoolArray, FloatArray, WeightedSample, to_probability_array, to_score_sample
from sweep.stats.roc import ScoreHistogram, sum_weight_below

BinormalMethod = Literal["max_likelihood", "regression", "moments"]

MAX_CATEGORIES = 20


@dataclass(frozen=True)
class Binormal:
    """The intercept `a` and slope `b` on probit axes. To average curves, average `a` and `b` separately."""

    a: float
    b: float

    @property
    def auc(self) -> float:
        from scipy.special import ndtr

        return float(ndtr(self.a / math.hypot(1, self.b)))

    def sensitivity(self, false_positive_rate: ArrayLike) -> FloatArray:
        """Evaluate the curve at each `false_positive_rate` (0..1), shape (point,)."""
        from scipy.special import ndtr, ndtri

        return ndtr(self.a + self.b * ndtri(to_probability_array(false_positive_rate, "false_positive_rate")))


_UNDEFINED = Binormal(math.nan, math.nan)


def binormal_fit(
    outcome: ArrayLike, score: ArrayLike, method: BinormalMethod = "max_likelihood", weight: ArrayLike | None = None
) -> Binormal:
    """Fit the curve by `method`. The parameters are NaN if they are not identifiable.

    `outcome`, `score` and `weight` are as in `auc`.
    `max_likelihood` is the ordinal probit fit, on at most 20 categories of the score. `regression` is
    pROC's least-squares line. Both use only ranks; `moments` uses the means and standard deviations of the classes.
    """
    fit_functions = {"max_likelihood": _fit_by_likelihood, "regression": _fit_by_regression, "moments": _fit_by_moments}
    if method not in fit_functions:
        raise InputError(f"method must be one of {', '.join(fit_functions)}, but is {method!r}.")
    return fit_functions[method](to_score_sample(outcome, score, weight))


def binormal_threshold(
    outcome: ArrayLike, score: ArrayLike, method: BinormalMethod = "max_likelihood", weight: ArrayLike | None = None
) -> float:
    """Return Tangri's threshold in the unit of `score`: (b * mean of events + mean of non-events) / (1 + b).

    The arguments are as in `binormal_fit`. For normally distributed scores, sensitivity equals specificity at this
    threshold. It maximizes their sum only when b = 1.
    """
    b = binormal_fit(outcome, score, method, weight).b
    sample = to_score_sample(outcome, score, weight)
    return (b * _compute_mean(sample, sample.event) + _compute_mean(sample, ~sample.event)) / (1 + b)


def _compute_mean(sample: WeightedSample, class_mask: BoolArray) -> float:
    return float(np.average(sample.score[class_mask], weights=sample.weight[class_mask]))


def _compute_sd(sample: WeightedSample, class_mask: BoolArray) -> float:
    score, weight = sample.score[class_mask], sample.weight[class_mask]
    effective_size = compute_effective_size(weight)
    if score.min() == score.max() or effective_size <= 1:
        return math.nan
    variance = np.average(np.square(score - _compute_mean(sample, class_mask)), weights=weight)
    return math.sqrt(variance * effective_size / (effective_size - 1))


def _fit_by_moments(sample: WeightedSample) -> Binormal:
    event_sd, non_event_sd = _compute_sd(sample, sample.event), _compute_sd(sample, ~sample.event)
    if not (event_sd > 0 and non_event_sd > 0):
        return _UNDEFINED
    return Binormal(
        (_compute_mean(sample, sample.event) - _compute_mean(sample, ~sample.event)) / event_sd, non_event_sd / event_sd
    )


def _fit_by_regression(sample: WeightedSample) -> Binormal:
    from scipy.special import ndtri
    from scipy.stats import linregress

    curve = ScoreHistogram.from_sample(sample).compute_roc_curve()
    probits = ndtri([curve.sensitivity, curve.specificity])
    probits = probits[:, np.isfinite(probits).all(axis=0)]
    if any(len(np.unique(axis)) < 2 for axis in probits):
        return _UNDEFINED
    regression = linregress(*probits)
    return Binormal(float(-regression.intercept / regression.slope), float(-1 / regression.slope))


def _fit_by_likelihood(sample: WeightedSample) -> Binormal:
    """Fit a, log b and the category thresholds (on the non-events' probit scale) by Fisher scoring."""
    from scipy.special import ndtri, xlogy

    counts = _count_by_category(ScoreHistogram.from_sample(sample))
    if counts.shape[1] < 3:
        return _UNDEFINED
    class_sizes = counts.sum(axis=1, keepdims=True)
    parameters = np.append([0, 0], ndtri(np.cumsum(counts.sum(axis=0))[:-1] / counts.sum()))

    def compute_log_likelihood(trial_parameters: FloatArray) -> float:
        return float(xlogy(counts, _compute_category_probabilities(trial_parameters)[0]).sum() / counts.sum())

    # Unordered thresholds give NaN, which step halving rejects. Under separation the parameters diverge.
    with np.errstate(all="ignore"):
        for _ in range(500):
            probabilities, jacobian = _compute_category_probabilities(parameters)
            probabilities = np.maximum(probabilities, np.finfo(float).eps)
            gradient = np.einsum("ck,ckp->p", counts / probabilities, jacobian)
            information = np.einsum("ck,ckp,ckq->pq", class_sizes / probabilities, jacobian, jacobian)
            if not np.isfinite(information).all() or np.linalg.cond(information) > 1e10:
                break
            step = np.linalg.solve(information, gradient)
            if np.abs(step).max() < 1e-7:
                a, log_b = (parameters + step)[:2]
                return Binormal(float(a), math.exp(log_b))
            min_log_likelihood = compute_log_likelihood(parameters) - 1e-15
            while step.any() and not compute_log_likelihood(parameters + step) >= min_log_likelihood:
                step /= 2
            parameters = parameters + step
    return _UNDEFINED


def _count_by_category(histogram: ScoreHistogram) -> FloatArray:
    """Return the weight of each class in each category, shape (2, category): non-events, then events."""
    counts = np.array([histogram.non_events, histogram.events])
    if counts.shape[1] <= MAX_CATEGORIES:
        return counts
    # The quantiles weight both classes equally, so that rare events span several categories.
    mass = (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
    # The offset makes the category of a score exactly at a threshold independent of rounding error.
    category = np.minimum(np.floor(sum_weight_below(mass) * MAX_CATEGORIES + 1e-9), MAX_CATEGORIES - 1)
    return np.add.reduceat(counts, np.unique(category, return_index=True)[1], axis=1)


def _compute_category_probabilities(parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return category probabilities per class, shape (2, category), and their Jacobian, (2, category, parameter)."""
    from scipy.special import ndtr

    a, b, thresholds = parameters[0], np.exp(parameters[1]), parameters[2:]
    deviates = np.array([thresholds, b * thresholds - a])
    derivatives = np.zeros((2, len(thresholds), len(parameters)))
    derivatives[0, :, 2:] = np.eye(len(thresholds))
    derivatives[1] = np.column_stack([-np.ones(len(thresholds)), b * thresholds, b * np.eye(len(thresholds))])
    density = np.exp(-(deviates**2) / 2) / math.sqrt(2 * math.pi)
    return (
        np.diff(ndtr(deviates), axis=1, prepend=0, append=1),
        np.diff(density[..., None] * derivatives, axis=1, prepend=0, append=0),
    )
