"""Predictions with their outcomes: the input of every metric, for a run's test rows and for external validation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sweep import stats
from sweep.config.models import NETWORK
from sweep.data.cohort import Labels

FEATURED_MODELS = (NETWORK, "spline", "logistic", "boosted_trees")
MAX_FEATURED_SCORES = 3
MAX_CURVE_POINTS = 1000


@dataclass(frozen=True)
class PredictionSet:
    """The predictions of several models for the same rows.

    Attributes:
        outcome: (row,) 1 for an event, otherwise 0.
        weight: (row,) censoring weights, or None without a horizon.
        predictions: (row,) values by model name, the network first. NaN where a row has no prediction.
        scores: The keys of `predictions` that are existing scores (`data.scores`).
        subgroups: The labels of each subgroup column.
        group: (row,) codes of correlated rows, or None if rows are independent.
        folds: The predictions in each test set by model name, or None for one test set with all rows.
        predictor_count: The number of candidate predictors of cross-validated models; 0 for a frozen model.
        stratum: (row,) codes of `folds.by`, within which predictions are comparable, or None.
    """

    outcome: np.ndarray
    weight: np.ndarray | None
    predictions: dict[str, np.ndarray]
    scores: list[str]
    subgroups: dict[str, Labels]
    group: np.ndarray | None = None
    folds: dict[str, list[stats.FoldPredictions]] | None = None
    predictor_count: int = 0
    stratum: np.ndarray | None = None

    def get_valid_mask(self, *models: str) -> np.ndarray:
        """Return the (row,) mask of rows with a positive weight and a prediction from each of `models`."""
        is_predicted = np.logical_and.reduce([np.isfinite(self.predictions[model]) for model in models])
        return is_predicted if self.weight is None else is_predicted & (self.weight > 0)

    def select_rows(self, *models: str, mask: np.ndarray | bool = True) -> tuple:
        """Return the outcome, each model's prediction and the weight (or None) of the valid rows within `mask`."""
        selected = self.get_valid_mask(*models) & mask
        weight = None if self.weight is None else self.weight[selected]
        return self.outcome[selected], *(self.predictions[model][selected] for model in models), weight

    def select_groups(self, *models: str, mask: np.ndarray | bool = True) -> np.ndarray | None:
        """Return the group codes of the rows of `select_rows`, or None if rows are independent."""
        return None if self.group is None else self.group[self.get_valid_mask(*models) & mask]

    def select_folds(self, model: str, mask: np.ndarray) -> list[stats.FoldPredictions]:
        """Return the test sets of `model` restricted to the (row,) `mask`, without those that then have one class."""
        all_rows = stats.FoldPredictions(np.arange(len(self.outcome)), self.predictions[model], self.weight)
        selected = []
        for fold in [all_rows] if self.folds is None else self.folds[model]:
            indices, score = np.asarray(fold.rows), np.asarray(fold.score)
            weight = np.ones(len(indices)) if fold.weight is None else np.asarray(fold.weight)
            is_included = mask[indices] & (weight > 0)
            if len(np.unique(self.outcome[indices[is_included]])) == 2:
                selected.append(stats.FoldPredictions(indices[is_included], score[is_included], weight[is_included]))
        return selected

    def get_predictor_count(self, model: str) -> int:
        """Return the `predictor_count` argument of `stats.estimate_auc` for `model`."""
        return 0 if model in self.scores else self.predictor_count

    def has_both_classes(self, model: str) -> bool:
        """Return whether the rows that `model` shares with the network contain events and non-events."""
        return len(np.unique(self.outcome[self.get_valid_mask(NETWORK, model)])) == 2

    def is_probability(self, model: str) -> bool:
        """Return whether `model` predicts probabilities. An existing score does if it lies within [0, 1]."""
        values = self.predictions[model]
        return model not in self.scores or 0 <= np.nanmin(values) <= np.nanmax(values) <= 1

    @cached_property
    def event_rate(self) -> float:
        """The weighted fraction of events among the rows that the network predicts."""
        outcome, _, weight = self.select_rows(NETWORK)
        return float(np.average(outcome, weights=weight))

    def get_featured_models(self) -> list[str]:
        """Return the models that are plotted together, the network first."""
        models = [*FEATURED_MODELS, *self.scores[:MAX_FEATURED_SCORES]]
        return [model for model in models if model in self.predictions and self.has_both_classes(model)]


def downsample_indices(length: int) -> np.ndarray:
    """Return at most `MAX_CURVE_POINTS` evenly spaced indices of a curve of `length` points, with both ends."""
    return np.unique(np.linspace(0, length - 1, min(length, MAX_CURVE_POINTS)).round().astype(int))
