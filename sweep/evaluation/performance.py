"""The performance table: each model's AUC, calibration and paired difference from the network."""

import math
from dataclasses import fields
from typing import Any

import pandas as pd

from sweep import stats
from sweep.config.models import NETWORK
from sweep.evaluation.predictions import PredictionSet
from sweep.model.performance import ModelPerformance

COLUMNS = [
    *("rows", "events", "auc", "auc_low", "auc_high", "delong_se", "hanley_mcneil_se"),
    *("brier", "calibration_slope", "slope_low", "slope_high", "calibration_intercept", "observed_over_expected"),
    *("ann_minus_this", "difference_low", "difference_high", "p_vs_ann"),
    *("auc_pooled", "auc_se", "auc_df", "variance_inflation", "ratio_low", "ratio_high"),
]
SUMMARY_COLUMNS = (
    *("auc_pooled", "auc_fold_mean", "brier", "calibration_slope", "calibration_intercept"),
    *("observed_over_expected", "rows"),
)


def compute_performance(predictions: PredictionSet) -> pd.DataFrame:
    """Return `COLUMNS`, indexed by model. Each model is evaluated on the rows that it shares with the network.

    `auc` and its interval, `auc_se` and the difference from the network are those of the mean over the folds.
    `delong_se` and `hanley_mcneil_se` belong to `auc_pooled`, and assume a fixed score on independent rows.
    """
    models = list(predictions.predictions)
    records = [_evaluate_model(predictions, model) if predictions.has_both_classes(model) else {} for model in models]
    table = pd.DataFrame(records, index=models, columns=COLUMNS, dtype=float)
    return table.fillna({"rows": 0, "events": 0}).astype({"rows": int, "events": int}).rename_axis("model")


def _evaluate_model(predictions: PredictionSet, model: str) -> dict[str, float]:
    outcome, _, prediction, weight = predictions.select_rows(NETWORK, model)
    pooled = stats.area(outcome, prediction, weight)
    metrics = {
        "rows": pooled.n,
        "events": pooled.n_events,
        "auc_pooled": pooled.auc,
        "delong_se": pooled.se,
        "hanley_mcneil_se": pooled.hanley_mcneil_se,
        "variance_inflation": 1.0,
        **_evaluate_folds(predictions, model),
    }
    if predictions.is_probability(model):
        group, inflation = predictions.select_groups(NETWORK, model), metrics["variance_inflation"]
        calibration = stats.calibration(outcome, prediction, weight, group=group, variance_inflation=inflation)
        ratio = stats.estimate_calibration_ratio(outcome, prediction, weight, group=group)
        metrics |= {
            "brier": stats.brier(outcome, prediction, weight),
            "calibration_slope": calibration.slope.value,
            "slope_low": calibration.slope.low,
            "slope_high": calibration.slope.high,
            "calibration_intercept": calibration.intercept.value,
            "observed_over_expected": calibration.observed_over_expected,
            "ratio_low": ratio.low,
            "ratio_high": ratio.high,
        }
    return metrics


def _evaluate_folds(predictions: PredictionSet, model: str) -> dict[str, float]:
    """Return the columns that are means over the folds, or none if no fold has both classes."""
    has_prediction = predictions.get_valid_mask(model)
    folds = predictions.select_folds(model, has_prediction)
    if not folds:
        return {}
    outcome, group, predictor_count = predictions.outcome, predictions.group, predictions.get_predictor_count(model)
    estimate = stats.estimate_auc(outcome, folds, group, predictor_count)
    columns = {
        "auc": estimate.auc,
        "auc_low": estimate.low,
        "auc_high": estimate.high,
        "auc_se": estimate.se,
        "auc_df": estimate.df,
        "variance_inflation": estimate.variance_inflation,
    }
    if model != NETWORK:
        network_folds = predictions.select_folds(NETWORK, has_prediction)
        test = stats.compare_aucs(outcome, network_folds, folds, group, (predictions.predictor_count, predictor_count))
        columns |= {
            "ann_minus_this": test.difference,
            "difference_low": test.low,
            "difference_high": test.high,
            "p_vs_ann": test.p,
        }
    return columns


def summarize_models(performance: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return the `models` field of `summary.json` from a performance table."""
    summaries = {}
    for model, row in performance.to_dict("index").items():
        summary = {"auc": row["auc"], "auc_ci": [row["auc_low"], row["auc_high"]]}
        summary |= {name: row[name] for name in SUMMARY_COLUMNS if name in row}
        summary["calibration_slope_ci"] = [row["slope_low"], row["slope_high"]]
        summary["observed_over_expected_ci"] = [row["ratio_low"], row["ratio_high"]]
        if model != NETWORK:
            summary["ann_minus_this"] = row["ann_minus_this"]
            summary["ann_minus_this_ci"] = [row["difference_low"], row["difference_high"]]
            summary["p_vs_ann"] = row["p_vs_ann"]
        summaries[str(model)] = summary
    return summaries


def to_model_performance(performance: pd.DataFrame) -> ModelPerformance:
    """Return the network's row of a performance table as the record that `model.h5` stores."""
    network = performance.loc[NETWORK].to_dict()
    names = [field.name for field in fields(ModelPerformance) if field.name in network]
    estimates = {name: float(network[name]) for name in names if math.isfinite(network[name])}
    return ModelPerformance(row_count=int(network["rows"]), event_count=int(network["events"]), **estimates)
