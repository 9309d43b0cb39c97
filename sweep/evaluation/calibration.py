"""The network's calibration, and goodness-of-fit tests for every model that predicts probabilities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep import stats
from sweep.config.models import NETWORK
from sweep.evaluation.labels import get_model_label
from sweep.evaluation.predictions import PredictionSet
from sweep.stats import CalibrationTest

HISTOGRAM_BIN_COUNT = 25
CLASS_LABELS = ("No event", "Event")  # indexed by outcome


@dataclass(frozen=True)
class CalibrationTests:
    """Chi-square tests, which are defined for unweighted rows only.

    Attributes:
        hosmer_lemeshow: The network in deciles of risk.
        fixed_bins: The network in fixed bins of risk.
        by_model: `model` (its label), `chi_square`, `df` and `p` in the fixed bins.
    """

    hosmer_lemeshow: CalibrationTest
    fixed_bins: CalibrationTest
    by_model: pd.DataFrame


@dataclass(frozen=True)
class CalibrationMetrics:
    """The network's calibration.

    Attributes:
        fit: The calibration slope and intercept, and the observed and expected event rates.
        ratio: Observed over expected events.
        deciles: `stats.calibration_curve` in deciles of risk.
        fixed_bins: `stats.calibration_curve` in fixed bins of risk.
        histogram: `risk_from`, `risk_to`, and the fraction of each of `CLASS_LABELS` in that bin.
        tests: None with censoring weights.
    """

    fit: stats.Calibration
    ratio: stats.Estimate
    deciles: pd.DataFrame
    fixed_bins: pd.DataFrame
    histogram: pd.DataFrame
    tests: CalibrationTests | None


def evaluate_calibration(predictions: PredictionSet, variance_inflation: float) -> CalibrationMetrics:
    """Compute the calibration metrics of `predictions`. `variance_inflation` is from the performance table."""
    outcome, risk, weight = predictions.select_rows(NETWORK)
    group = predictions.select_groups(NETWORK)
    return CalibrationMetrics(
        fit=stats.calibration(outcome, risk, weight, group=group, variance_inflation=variance_inflation),
        ratio=stats.estimate_calibration_ratio(outcome, risk, weight, group=group),
        deciles=stats.calibration_curve(outcome, risk, weight, group=group),
        fixed_bins=stats.calibration_curve(outcome, risk, weight, bands=stats.LIPPMANN_BANDS, group=group),
        histogram=_compute_histogram(outcome, risk, weight),
        tests=_run_calibration_tests(predictions) if weight is None else None,
    )


def _run_calibration_tests(predictions: PredictionSet) -> CalibrationTests:
    tests = {}
    for model in predictions.predictions:
        if predictions.has_both_classes(model) and predictions.is_probability(model):
            outcome, risk, _ = predictions.select_rows(model)
            tests[model] = stats.calibration_in_bands(outcome, risk, group=predictions.select_groups(model))
    by_model = pd.DataFrame(
        [(get_model_label(model), test.chi2, test.df, test.p) for model, test in tests.items()],
        columns=["model", "chi_square", "df", "p"],
    )
    outcome, risk, _ = predictions.select_rows(NETWORK)
    hosmer_lemeshow = stats.hosmer_lemeshow(outcome, risk, group=predictions.select_groups(NETWORK))
    return CalibrationTests(hosmer_lemeshow, tests[NETWORK], by_model)


def _compute_histogram(outcome: np.ndarray, risk: np.ndarray, weight: np.ndarray | None) -> pd.DataFrame:
    edges = np.linspace(0, risk.max(), HISTOGRAM_BIN_COUNT + 1)
    histogram = pd.DataFrame({"risk_from": edges[:-1], "risk_to": edges[1:]})
    for value, label in enumerate(CLASS_LABELS):
        counts, _ = np.histogram(risk, edges, weights=(outcome == value) * (1.0 if weight is None else weight))
        histogram[label] = counts / counts.sum()
    return histogram
