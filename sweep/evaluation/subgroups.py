"""AUC by subgroup."""

import numpy as np
import pandas as pd

from sweep import stats
from sweep.config.models import NETWORK
from sweep.evaluation.predictions import PredictionSet


def evaluate_subgroups(predictions: PredictionSet) -> pd.DataFrame | None:
    """Return the AUC of the network and of each existing score in each subgroup, or None without subgroups.

    The columns are those of `stats.subgroup_areas`, with `column`, `model` and `p_difference`.
    """
    tables = []
    models = [model for model in (NETWORK, *predictions.scores) if predictions.has_both_classes(model)]
    for column, labels in predictions.subgroups.items():
        for model in models:
            mask = predictions.get_valid_mask(model) & (labels.codes >= 0)
            outcome, prediction, weight = predictions.select_rows(model, mask=mask)
            if len(np.unique(outcome)) < 2:
                continue
            if predictions.stratum is not None:
                prediction = _rank_within_strata(outcome, prediction, predictions.stratum[mask])
            group = predictions.select_groups(model, mask=mask)
            result = stats.estimate_subgroup_aucs(outcome, prediction, labels.codes[mask], weight, group=group)
            levels = [labels.levels[code] for code in result.table["group"]]
            tables.append(result.table.assign(group=levels, column=column, model=model, p_difference=result.test.p))
    return pd.concat(tables, ignore_index=True) if tables else None


def _rank_within_strata(outcome: np.ndarray, prediction: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Return each prediction's mid-quantile among the non-events of its stratum, shape (row,).

    This preserves the AUC within a stratum, and removes the differences between strata that bias a pooled AUC.
    """
    quantiles = np.empty(len(prediction))
    for code in np.unique(stratum):
        mask = stratum == code
        reference = np.sort(prediction[mask & (outcome == 0)])
        rank_sum = np.searchsorted(reference, prediction[mask]) + np.searchsorted(reference, prediction[mask], "right")
        quantiles[mask] = rank_sum / (2 * len(reference)) if len(reference) else 0.5
    return quantiles
