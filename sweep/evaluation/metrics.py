"""The metrics that a run's test predictions and an external validation have in common."""

from dataclasses import dataclass

import pandas as pd

from sweep.config.models import NETWORK
from sweep.evaluation.calibration import CalibrationMetrics, evaluate_calibration
from sweep.evaluation.decisions import DecisionMetrics, evaluate_decisions
from sweep.evaluation.discrimination import DiscriminationMetrics, evaluate_discrimination
from sweep.evaluation.predictions import PredictionSet
from sweep.evaluation.subgroups import evaluate_subgroups


@dataclass(frozen=True)
class PredictionMetrics:
    """The metrics of one `PredictionSet`. `performance` is indexed by model; `subgroups` is None without any."""

    performance: pd.DataFrame
    featured_models: list[str]
    event_rate: float
    discrimination: DiscriminationMetrics
    calibration: CalibrationMetrics
    decisions: DecisionMetrics
    subgroups: pd.DataFrame | None


def evaluate_predictions(
    predictions: PredictionSet, performance: pd.DataFrame, threshold: float | None
) -> PredictionMetrics:
    """Compute the metrics of `predictions`.

    Args:
        predictions: The outcomes and each model's predictions.
        performance: Their performance table, whose confidence intervals depend on the study design.
        threshold: The threshold probability of the confusion matrices, or None for the event rate.
    """
    return PredictionMetrics(
        performance=performance,
        featured_models=predictions.get_featured_models(),
        event_rate=predictions.event_rate,
        discrimination=evaluate_discrimination(predictions),
        calibration=evaluate_calibration(predictions, performance["variance_inflation"][NETWORK]),
        decisions=evaluate_decisions(predictions, threshold),
        subgroups=evaluate_subgroups(predictions),
    )
