"""The network's binormal ROC curves over repeated random splits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from sweep import stats
from sweep.config.models import NETWORK
from sweep.evaluation.decisions import PROPORTION_COLUMNS, get_confusion_columns
from sweep.evaluation.predictions import PredictionSet
from sweep.networks.ensembles import to_log_odds

AGGREGATED_COLUMNS = ["auc", "binormal_auc", "threshold", *PROPORTION_COLUMNS, "accuracy_over_chance"]
ROC_POINT_COUNT = 201


@dataclass(frozen=True)
class SplitMetrics:
    """The network's binormal ROC fits over the splits.

    Attributes:
        by_split: One row per `split`: its AUC, binormal parameters, threshold and confusion matrix.
        aggregates: `mean`, `min` and `max` over the splits, indexed by `AGGREGATED_COLUMNS`.
        sensitivities: (split with a fit, point) binormal ROC curves, at the rates of `mean_curve`.
        mean_curve: `false_positive_rate` and `sensitivity` of the mean parameters.
        mean_auc: The AUC of `mean_curve`.
    """

    by_split: pd.DataFrame
    aggregates: pd.DataFrame
    sensitivities: np.ndarray
    mean_curve: pd.DataFrame
    mean_auc: float


def evaluate_splits(predictions: PredictionSet) -> SplitMetrics:
    """Fit a binormal ROC curve to the network's test risks in each split."""
    splits = predictions.select_folds(NETWORK, predictions.get_valid_mask(NETWORK))
    by_split = pd.DataFrame([_fit_binormal(predictions, split) for split in splits]).rename_axis("split")
    rates = np.linspace(0, 1, ROC_POINT_COUNT)
    parameters = by_split[["a", "b"]].dropna()
    mean_fit = stats.Binormal(*parameters.mean())
    return SplitMetrics(
        by_split=by_split.reset_index(),
        aggregates=by_split.reindex(columns=AGGREGATED_COLUMNS).agg(["mean", "min", "max"]).T,
        sensitivities=np.array([stats.Binormal(a, b).sensitivity(rates) for a, b in parameters.to_numpy()]),
        mean_curve=pd.DataFrame({"false_positive_rate": rates, "sensitivity": mean_fit.sensitivity(rates)}),
        mean_auc=mean_fit.auc,
    )


def _fit_binormal(predictions: PredictionSet, split: stats.FoldPredictions) -> dict[str, float]:
    indices = np.asarray(split.rows)
    outcome, risk, weight = predictions.outcome[indices], np.asarray(split.score), split.weight
    group = None if predictions.group is None else predictions.group[indices]
    fit = stats.binormal_fit(outcome, risk, weight=weight)
    # The closed form assumes normal scores, and log odds are much closer to normal than probabilities.
    log_odds_threshold = stats.binormal_threshold(outcome, to_log_odds(risk), weight=weight)
    columns = {
        "auc": stats.auc(outcome, risk, weight),
        "a": fit.a,
        "b": fit.b,
        "binormal_auc": fit.auc,
        "threshold": expit(log_odds_threshold),
    }
    if np.isfinite(log_odds_threshold):
        columns |= get_confusion_columns(stats.two_by_two(outcome, risk, columns["threshold"], weight, group=group))
    return columns
