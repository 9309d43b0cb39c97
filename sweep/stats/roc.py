"""The empirical ROC curve and its AUC. A larger score always predicts the event."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sweep.stats._inputs import FloatArray, IndexArray, WeightedSample, to_score_sample


@dataclass(frozen=True)
class RocCurve:
    """One point per rule `score >= threshold`, by descending threshold from infinity. Fields have shape (point,)."""

    threshold: FloatArray
    sensitivity: FloatArray
    false_positive_rate: FloatArray

    @property
    def specificity(self) -> FloatArray:
        return 1 - self.false_positive_rate


@dataclass(frozen=True)
class ScoreHistogram:
    """The total weight of each class at each distinct score, in ascending order of score."""

    scores: FloatArray
    events: FloatArray
    non_events: FloatArray
    score_index: IndexArray  # (row,) index into `scores`

    @classmethod
    def from_sample(cls, sample: WeightedSample) -> ScoreHistogram:
        scores, score_index = np.unique(sample.score, return_inverse=True)
        events = np.bincount(score_index, sample.weight * sample.event).astype(float, copy=False)
        non_events = np.bincount(score_index, sample.weight * ~sample.event).astype(float, copy=False)
        return cls(scores, events, non_events, score_index)

    def compute_auc(self) -> float:
        # This ratio is always in [0, 1], and is exact at 0, 0.5 and 1 under any weights.
        concordant = (self.events * sum_weight_below(self.non_events)).sum()
        discordant = (self.events * sum_weight_above(self.non_events)).sum()
        return float(concordant / (concordant + discordant))

    def compute_roc_curve(self) -> RocCurve:
        true_positives = np.append(0, np.cumsum(self.events[::-1]))
        false_positives = np.append(0, np.cumsum(self.non_events[::-1]))
        return RocCurve(
            threshold=np.append(np.inf, self.scores[::-1]),
            sensitivity=true_positives / true_positives[-1],
            false_positive_rate=false_positives / false_positives[-1],
        )


def sum_weight_below(weights: FloatArray) -> FloatArray:
    """For each distinct score, return the weight at lower scores plus half of its own."""
    return np.cumsum(weights) - weights / 2


def sum_weight_above(weights: FloatArray) -> FloatArray:
    """For each distinct score, return the weight at higher scores plus half of its own."""
    return sum_weight_below(weights[::-1])[::-1]


def auc(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Return the probability that an event has a higher score than a non-event. Ties count 0.5.

    Args:
        outcome: 1 for an event and 0 for a non-event, shape (row,).
        score: Predictions on any scale, shape (row,). The direction is never reversed.
        weight: Non-negative sample weights, shape (row,). Rows with weight 0 are excluded.
    """
    return ScoreHistogram.from_sample(to_score_sample(outcome, score, weight)).compute_auc()


def roc_curve(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> RocCurve:
    """Return the empirical ROC curve. `outcome`, `score` and `weight` have shape (row,), as in `auc`."""
    return ScoreHistogram.from_sample(to_score_sample(outcome, score, weight)).compute_roc_curve()
