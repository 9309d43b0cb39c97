"""The test predictions of a run, and its performance over the outer folds or repeated splits."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sweep import stats
from sweep.config.models import NETWORK
from sweep.data.censoring import compute_sample_weights
from sweep.data.cohort import Cohort
from sweep.evaluation.labels import assign_column_names
from sweep.evaluation.performance import compute_performance, to_model_performance
from sweep.evaluation.predictions import PredictionSet
from sweep.model.final_model import Model
from sweep.results.reader import ResultsFile


def load_test_predictions(results: ResultsFile, cohort: Cohort) -> PredictionSet:
    """Return each model's test predictions. The column of `folds.by` is one more subgroup column."""
    subgroups = dict(cohort.subgroups)
    if results.study.folds.by and cohort.by:
        subgroups[results.study.folds.by] = cohort.by
    predictions = {model: results.test_risks[model].to_numpy(float) for model in results.models}
    return PredictionSet(
        cohort.outcome,
        results.get("rows/weight"),
        predictions,
        results.scores,
        subgroups,
        group=cohort.group,
        folds=_load_folds(results, cohort, predictions),
        predictor_count=len(cohort.variables),
        stratum=None if cohort.by is None else cohort.by.codes,
    )


def _load_folds(
    results: ResultsFile, cohort: Cohort, predictions: dict[str, np.ndarray]
) -> dict[str, list[stats.FoldPredictions]]:
    """Return each model's predictions in each test set, with the censoring weights estimated from that test set."""
    if results.study.folds.splits:
        test_indices = [np.flatnonzero(mask) for mask in results["splits/test"]]
    else:
        outer_fold = results["rows/outer_fold"]
        test_indices = [np.flatnonzero(outer_fold == fold) for fold in np.unique(outer_fold)]
    weights = [compute_sample_weights(cohort, indices, results.study.data.horizon) for indices in test_indices]
    folds = {}
    for model, prediction in predictions.items():
        varies_by_split = results.study.folds.splits and model not in results.scores
        by_fold = results[f"splits/risk/{model}"] if varies_by_split else [prediction] * len(test_indices)
        folds[model] = [
            stats.FoldPredictions(indices, values[indices], weight)
            for indices, values, weight in zip(test_indices, by_fold, weights, strict=True)
        ]
    return folds


def compute_test_performance(predictions: PredictionSet) -> pd.DataFrame:
    """Return the performance table of a run. `auc_fold_mean` equals `auc`."""
    performance = compute_performance(predictions)
    return performance.assign(auc_fold_mean=performance["auc"])


def attach_test_performance(model: Model, results: ResultsFile, cohort: Cohort) -> Model:
    """Return the final `model` of a run with its `test_performance`, computed from `results` and `cohort`."""
    predictions = load_test_predictions(results, cohort)
    network_only = replace(predictions, predictions={NETWORK: predictions.predictions[NETWORK]})
    return replace(model, test_performance=to_model_performance(compute_performance(network_only)))


def tabulate_fold_auc(results: ResultsFile) -> pd.DataFrame:
    """Return `fold` and each model's test AUC, one row per outer fold."""
    return results.test_areas.rename(columns=assign_column_names(results.models, ["fold"])).reset_index()
