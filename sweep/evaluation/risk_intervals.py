"""The final model's intervals on risks, and the bootstrap ROC band."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep import stats
from sweep.data.cohort import Cohort
from sweep.evaluation.predictions import downsample_indices
from sweep.model.final_model import Model
from sweep.results.reader import ResultsFile


@dataclass(frozen=True)
class RiskIntervals:
    """The uncertainty of the final model.

    Attributes:
        level: `bootstrap.level`.
        replicate_count: The number of bootstrap replicates, or None if the intervals come from the posterior.
        table: `risk`, `risk_low` and `risk_high` of the training rows in order of risk, downsampled. With a confidence
            network also `network_low` and `network_high`.
        roc_band: `false_positive_rate`, `low`, `median` and `high`, or None if no sample has an ROC curve.
    """

    level: float
    replicate_count: int | None
    table: pd.DataFrame
    roc_band: pd.DataFrame | None


def evaluate_risk_intervals(results: ResultsFile, model: Model, cohort: Cohort) -> RiskIntervals | None:
    """Compute the intervals on the risks of `cohort`, or return None if `model` has none."""
    if model.posterior is None and model.bootstrap is None:
        return None
    values = cohort.values[:, results["final/variables/kept"] == 1]
    values = values[np.argsort(model.predict_risk(values), kind="stable")[downsample_indices(len(values))]]
    table = pd.DataFrame(model.predict_with_interval(values))
    if model.confidence_network is not None:
        approximation = model.predict_with_interval(values, quick_limits=True)
        table = table.assign(network_low=approximation["risk_low"], network_high=approximation["risk_high"])
    level = results.study.bootstrap.level
    replicate_count = None if model.bootstrap is None else len(model.bootstrap.weights)
    return RiskIntervals(level, replicate_count, table, _compute_roc_band(results, level))


def _compute_roc_band(results: ResultsFile, level: float) -> pd.DataFrame | None:
    sensitivities = pd.DataFrame(results.get("final/bootstrap/sensitivity")).dropna().to_numpy(float)
    if not len(sensitivities):
        return None
    rates = results["final/bootstrap/false_positive_rate"]
    thresholds = np.full(len(rates), np.nan)  # not stored, and not needed for a band
    curves = [stats.RocCurve(thresholds, sensitivity, rates) for sensitivity in sensitivities]
    band = stats.roc_band(curves, level, len(rates)).assign(median=np.median(sensitivities, axis=0))
    return band[["false_positive_rate", "low", "median", "high"]]
