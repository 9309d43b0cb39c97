"""ROC curves, and specificity at fixed sensitivities."""

from dataclasses import dataclass

import pandas as pd

from sweep import stats
from sweep.evaluation.labels import get_model_label
from sweep.evaluation.predictions import PredictionSet, downsample_indices


@dataclass(frozen=True)
class DiscriminationMetrics:
    """The discrimination of the featured models.

    Attributes:
        roc_curves: `threshold`, `sensitivity`, `false_positive_rate` and `model` (its name), downsampled.
        specificity: The columns of `stats.specificity_at_sensitivity`, and `model` (its label).
    """

    roc_curves: pd.DataFrame
    specificity: pd.DataFrame


def evaluate_discrimination(predictions: PredictionSet) -> DiscriminationMetrics:
    """Compute the ROC curve and the specificities of each featured model."""
    curves, specificities = [], []
    for model in predictions.get_featured_models():
        outcome, prediction, weight = predictions.select_rows(model)
        curve = pd.DataFrame(vars(stats.roc_curve(outcome, prediction, weight)))
        curves.append(curve.iloc[downsample_indices(len(curve))].assign(model=model))
        specificity = stats.specificity_at_sensitivity(outcome, prediction, weight=weight)
        specificities.append(specificity.assign(model=get_model_label(model)))
    return DiscriminationMetrics(pd.concat(curves), pd.concat(specificities))
