"""Decision curves, and confusion matrices at one threshold probability."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep import stats
from sweep.config.models import NETWORK
from sweep.evaluation.labels import assign_column_names, get_model_label
from sweep.evaluation.predictions import PredictionSet

COUNT_COLUMNS = ("tp", "fp", "fn", "tn")
PROPORTION_COLUMNS = ("sensitivity", "specificity", "ppv", "npv", "accuracy")
THRESHOLD_COUNT = 60


@dataclass(frozen=True)
class DecisionMetrics:
    """The clinical utility of the featured models that predict probabilities.

    Attributes:
        net_benefit: `threshold`, `treat_all`, `treat_none` and one column per model.
        net_benefit_columns: Each model's column in `net_benefit`.
        confusion: One row per model: `model` (its label), `threshold`, `get_confusion_columns` and `p_mcnemar`.
        threshold: The threshold probability of `confusion`.
        is_default_threshold: Whether `threshold` is the event rate, because none was set.
    """

    net_benefit: pd.DataFrame
    net_benefit_columns: dict[str, str]
    confusion: pd.DataFrame
    threshold: float
    is_default_threshold: bool


def evaluate_decisions(predictions: PredictionSet, threshold: float | None) -> DecisionMetrics:
    """Compute decision curves, and confusion matrices at `threshold` (by default the event rate)."""
    models = [model for model in predictions.get_featured_models() if predictions.is_probability(model)]
    net_benefit, columns = _compute_net_benefit(predictions, models)
    applied_threshold = threshold or predictions.event_rate
    confusion = pd.DataFrame([_classify_rows(predictions, model, applied_threshold) for model in models])
    return DecisionMetrics(net_benefit, columns, confusion, applied_threshold, threshold is None)


def _compute_net_benefit(predictions: PredictionSet, models: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    max_threshold = float(np.clip(np.nanquantile(predictions.predictions[NETWORK], 0.98), 0.05, 0.95))
    thresholds = np.linspace(max_threshold / THRESHOLD_COUNT, max_threshold, THRESHOLD_COUNT)
    network_mask = predictions.get_valid_mask(NETWORK)
    curves = {}
    for model in models:
        if predictions.get_valid_mask(model)[network_mask].all():  # curves on different rows are not comparable
            outcome, risk, weight = predictions.select_rows(model, mask=network_mask)
            curves[model] = stats.net_benefit(outcome, risk, thresholds, weight)
    table = curves[NETWORK].drop(columns="model")
    columns = assign_column_names(curves, list(table.columns))
    for model, curve in curves.items():
        table[columns[model]] = curve["model"]
    return table, columns


def _classify_rows(predictions: PredictionSet, model: str, threshold: float) -> dict[str, str | float]:
    outcome, network_risk, risk, weight = predictions.select_rows(NETWORK, model)
    group = predictions.select_groups(NETWORK, model)
    p = np.nan
    if weight is None and model != NETWORK:
        test = stats.mcnemar(outcome, network_risk, risk, threshold, group=group)
        p = test.p_exact if group is None else test.p_corrected
    return {
        "model": get_model_label(model),
        "threshold": threshold,
        **get_confusion_columns(stats.two_by_two(outcome, risk, threshold, weight, group=group)),
        "p_mcnemar": p,
    }


def get_confusion_columns(matrix: stats.TwoByTwo) -> dict[str, float]:
    """Return `COUNT_COLUMNS`, each of `PROPORTION_COLUMNS` with `_low` and `_high`, and `accuracy_over_chance`."""
    columns = {name: getattr(matrix, name) for name in COUNT_COLUMNS}
    for name in PROPORTION_COLUMNS:
        proportion = getattr(matrix, name)
        columns |= {name: proportion.value, f"{name}_low": proportion.low, f"{name}_high": proportion.high}
    return columns | {"accuracy_over_chance": stats.accuracy_beyond_chance(matrix).ratio}
