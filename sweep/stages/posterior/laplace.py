"""The Laplace approximation of a logistic model's posterior, with prior variances that are learnt from the data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sweep.networks.forward import sigmoid

ROWS_PER_CHUNK = 4096
ADAPTATION_ROUNDS, WIDE_ADAPTATION_ROUNDS = 5, 2
WIDE_FEATURE_COUNT = 1200  # a round costs the cube of the feature count
UPDATES_PER_ROUND = 2
MAX_NEWTON_STEPS = 25
NEWTON_TOLERANCE = 0.05  # on the predicted gain in log posterior
MIXTURE_EM_ITERATIONS = 30
PRIOR_GROUP_COUNT = 4.0  # the weight of the hyperprior, in groups of coefficients
VARIANCE_GRID_SIZE = 15
MAX_GROUPS_AT_MIN_VARIANCE = 100  # more groups divide the total of this many among them


class Family(NamedTuple):
    """Groups of coefficients whose prior variances come from one mixture distribution.

    Before the data are seen, a log variance between the bounds has a density proportional to variance ** -`sparsity`.
    """

    name: str
    min_variance: float
    max_variance: float
    sparsity: float


class Group(NamedTuple):
    """Adjacent coefficients that share a prior variance."""

    family: Family
    span: slice


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class Likelihood:
    """A weighted logistic likelihood. `features` is (row, feature); `outcome` and `sample_weights` are (row,)."""

    features: np.ndarray
    outcome: np.ndarray
    sample_weights: np.ndarray

    def compute_log_odds(self, coefficients: np.ndarray) -> np.ndarray:
        return (self.features @ coefficients.astype(self.features.dtype)).astype(float)

    def compute_gram(self, row_weights: np.ndarray) -> np.ndarray:
        """Return the sum over rows of weight × features × featuresᵀ, in double precision."""
        gram = np.zeros((self.features.shape[1],) * 2)
        for start in range(0, len(row_weights), ROWS_PER_CHUNK):
            rows = slice(start, start + ROWS_PER_CHUNK)
            scaled = self.features[rows] * np.sqrt(row_weights[rows, None])
            gram += scaled.T @ scaled
        return gram

    def compute_derivatives(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient of the log likelihood and the Fisher information."""
        risks = sigmoid(self.compute_log_odds(coefficients))
        residuals = self.sample_weights * (self.outcome - risks)
        gradient = (residuals.astype(self.features.dtype) @ self.features).astype(float)
        return gradient, self.compute_gram(self.sample_weights * risks * (1 - risks))

    def search_line(self, start: np.ndarray, step: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Return the best of the points `start` + `step`, + `step` / 2, … under a normal prior with `variances`."""
        sizes = 0.5 ** np.arange(6)[:, None]
        points = start + sizes * step
        log_odds = self.compute_log_odds(start) + sizes * self.compute_log_odds(step)
        log_likelihood = (self.outcome * log_odds - np.logaddexp(0, log_odds)) @ self.sample_weights
        return points[np.argmax(log_likelihood - 0.5 * (points**2 / variances).sum(axis=1))]


def fit_laplace(likelihood: Likelihood, variances: np.ndarray, start: np.ndarray) -> Gaussian:
    """Return the posterior under independent zero-mean normal priors with `variances`, by Newton's method."""
    mean = start
    for _ in range(MAX_NEWTON_STEPS):
        gradient, information = likelihood.compute_derivatives(mean)
        gradient -= mean / variances
        covariance = _invert_precision(information, variances)
        step = covariance @ gradient
        mean = likelihood.search_line(mean, step, variances)
        if gradient @ step / 2 < NEWTON_TOLERANCE:
            break
    return Gaussian(mean, covariance)


def count_adaptation_rounds(feature_count: int) -> int:
    """Return the number of Newton steps that `adapt_variances` takes."""
    return ADAPTATION_ROUNDS if feature_count < WIDE_FEATURE_COUNT else WIDE_ADAPTATION_ROUNDS


def adapt_variances(
    likelihood: Likelihood, groups: list[Group], variances: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return prior variances learnt by empirical Bayes, and coefficients near the posterior mode.

    Each family's prior is a scale mixture of normals, so that a few large effects are not shrunk by many null ones.
    As in expectation propagation, each group gets the normal prior under which its posterior second moment equals
    that under the mixture. Coefficients in no group keep their entry of `variances`.
    """
    mean, variances = start, variances.copy()
    for _ in range(count_adaptation_rounds(len(start))):
        gradient, information = likelihood.compute_derivatives(mean)
        shift = gradient + information @ mean
        for _ in range(UPDATES_PER_ROUND):
            covariance = _invert_precision(information, variances)
            posterior = Gaussian(covariance @ shift, covariance)
            for family in dict.fromkeys(group.family for group in groups):
                spans = [group.span for group in groups if group.family == family]
                for span, target in zip(spans, _match_variances(posterior, variances, family, spans), strict=True):
                    variances[span] = np.sqrt(variances[span] * target)  # damped, as all groups move at once
        mean = likelihood.search_line(mean, posterior.mean - mean, variances)
    return variances, mean


def _match_variances(posterior: Gaussian, variances: np.ndarray, family: Family, spans: list[slice]) -> list[float]:
    """Return the moment-matched prior variance of each group in `spans`, which all belong to `family`."""
    min_variance = family.min_variance * min(1, MAX_GROUPS_AT_MIN_VARIANCE / len(spans))
    grid = np.geomspace(min_variance, family.max_variance, VARIANCE_GRID_SIZE)
    log_evidence, second_moments = np.empty((2, len(spans), len(grid)))
    for index, span in enumerate(spans):
        # The cavity: what the data and the other groups' priors say about this group, along its principal axes.
        eigenvalues, axes = np.linalg.eigh(posterior.covariance[span, span])
        precision = np.maximum(1 / eigenvalues - 1 / variances[span.start], 0)
        shift = posterior.mean[span] @ axes / eigenvalues
        tilted_variance = 1 / (precision + 1 / grid[:, None])
        log_evidence[index] = 0.5 * (shift**2 * tilted_variance + np.log(tilted_variance / grid[:, None])).sum(axis=1)
        second_moments[index] = (tilted_variance + (shift * tilted_variance) ** 2).sum(axis=1)

    evidence = np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True))
    hyperprior = grid**-family.sparsity
    mixture = hyperprior = hyperprior / hyperprior.sum()
    for _ in range(MIXTURE_EM_ITERATIONS):
        responsibilities = evidence * mixture / (evidence @ mixture)[:, None]
        mixture = responsibilities.sum(axis=0) + PRIOR_GROUP_COUNT * hyperprior
    targets = (responsibilities * second_moments).sum(axis=1)
    return [
        np.exp(np.interp(np.log(target), np.log(moments), np.log(grid)))
        for target, moments in zip(targets, second_moments, strict=True)
    ]


def _invert_precision(information: np.ndarray, variances: np.ndarray) -> np.ndarray:
    from scipy.linalg import inv

    return inv(information + np.diag(1 / variances), assume_a="pos")
