"""The distribution of one variable in the training rows, and its mapping to and from scores."""

from statistics import NormalDist

import numpy as np

from sweep.data.cohort import Variable
from sweep.records import record, stored

SCORE_GRID = np.linspace(-2.8, 2.8, 29)  # the standard normal scores at which quantiles are stored
MAX_LEVEL_SCORES = 15  # the less frequent levels share the last score


@record
class NumericMarginal:
    """A numeric variable. Its one score is its standardized normal score.

    Attributes:
        knots: Increasing values of the variable.
        scores: The score at each knot.
        quantiles: The quantile of the variable at each score of `SCORE_GRID`.
    """

    knots: list[float] = stored("knots")
    scores: list[float] = stored("scores")
    quantiles: list[float] = stored("quantiles")

    @property
    def score_count(self) -> int:
        return 1

    def find_missing(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the `values` that must be drawn."""
        return np.isnan(values)

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        """Return scores of shape (row, 1)."""
        return np.interp(values, self.knots, self.scores)[:, None]

    def from_scores(self, scores: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Return values of shape (row, draw) from `scores` of shape (row, 1, draw). `uniforms` is unused."""
        return np.interp(scores[:, 0], SCORE_GRID, self.quantiles)


@record
class DiscreteMarginal:
    """A categorical, binary or constant variable. Its scores are indicators of all values except the first.

    Attributes:
        values: The values seen in training, most frequent first.
        fractions: The fraction of the known training values that equal each.
        is_categorical: Whether any other value is an unseen level, which counts as missing.
    """

    values: list[float] = stored("values")
    fractions: list[float] = stored("fractions")
    is_categorical: bool = stored("is_categorical")

    @property
    def score_count(self) -> int:
        return min(max(len(self.values) - 1, 0), MAX_LEVEL_SCORES)

    def find_missing(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the `values` that must be drawn."""
        return ~np.isin(values, self.values) if self.is_categorical else np.isnan(values)

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        """Return indicators of shape (row, score)."""
        scores = (values[:, None] == self.values[1 : 1 + self.score_count]).astype(float)
        if self.score_count:
            scores[:, -1] = np.isin(values, self.values[self.score_count :])
        return scores

    def from_scores(self, scores: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Return values of shape (row, draw) from indicators of shape (row, score, draw), of which at most one is set.

        `uniforms`, of shape (draw,) or (row, draw), select among the values that share the last score.
        """
        index = (np.arange(1, 1 + self.score_count) @ scores).astype(int)
        if not self.values:
            return np.full(index.shape, np.nan)
        cumulative = np.cumsum(self.fractions[self.score_count :])
        pooled_index = self.score_count + np.searchsorted(cumulative[:-1], uniforms * cumulative[-1])
        return np.asarray(self.values)[np.where(index == self.score_count, pooled_index, index)]


type Marginal = NumericMarginal | DiscreteMarginal


def compute_normal_scores(probabilities: np.ndarray) -> np.ndarray:
    """Return the standard normal quantiles of `probabilities`, without the import time of SciPy."""
    return np.vectorize(NormalDist().inv_cdf, otypes=[float])(probabilities)


def fit_marginal(variable: Variable, column: np.ndarray) -> Marginal:
    """Estimate the distribution of `variable` from the known values in `column`."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    fractions = counts / max(int(counts.sum()), 1)
    if variable.levels or len(distinct) <= 2:
        order = np.argsort(-counts, kind="stable")
        return DiscreteMarginal(distinct[order].tolist(), fractions[order].tolist(), bool(variable.levels))

    cumulative = np.cumsum(fractions)
    quantile_indices = np.searchsorted(cumulative[:-1], [NormalDist().cdf(score) for score in SCORE_GRID])
    knot_indices = np.unique([0, *quantile_indices, len(distinct) - 1])
    knots = distinct[knot_indices]
    scores = compute_normal_scores((cumulative - fractions / 2)[knot_indices])
    all_scores = np.interp(distinct, knots, scores)
    mean = fractions @ all_scores
    scores = (scores - mean) / np.sqrt(fractions @ (all_scores - mean) ** 2)
    return NumericMarginal(knots.tolist(), scores.tolist(), distinct[quantile_indices].tolist())
