"""Simulated cohorts with known risks, and fast cross-validated fits, for the coverage of test performance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sweep import stats
from sweep.config.folds import FoldSettings
from sweep.data.cohort import Cohort, Labels
from sweep.data.folds import draw_folds

POPULATION_SIZE = 10_000
CENTRE_FRACTIONS = np.array([0.35, 0.25, 0.2, 0.12, 0.08])
CENTRE_INTERCEPTS = np.array([-1.1, 0.0, 1.2, -0.5, 0.6])
HIDDEN_UNITS = 12

LOG_ODDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "noise": lambda x: np.zeros(len(x)),
    "weak": lambda x: 0.4 * x[:, 0] - 0.3 * x[:, 1],
    "linear": lambda x: 0.9 * x[:, 0] - 0.6 * x[:, 1] + 0.4 * x[:, 2],
    "dense": lambda x: 0.35 * x[:, :8].sum(axis=1),
    "strong": lambda x: 1.6 * x[:, 0] - 1.2 * x[:, 1] + 0.8 * x[:, 2],
    "interaction": lambda x: 0.7 * x[:, 0] + 0.9 * x[:, 1] * x[:, 2],
    "threshold": lambda x: 1.6 * (x[:, 0] > 0.5) - 0.5 + 0.5 * np.abs(x[:, 1]) + 0.5 * x[:, 2],
}


@dataclass(frozen=True)
class Scenario:
    truth: str  # key of LOG_ODDS
    row_count: int
    predictor_count: int = 8
    intercept: float = -1.0
    rows_per_group: int = 1
    by_centre: bool = False
    splits: int | None = None
    is_censored: bool = False


class SimulatedCohort(NamedTuple):
    """Each field has one entry per row."""

    predictors: np.ndarray
    risk: np.ndarray
    outcome: np.ndarray
    group: np.ndarray | None
    centre: np.ndarray | None
    weight: np.ndarray


# The constants in sweep/stats/cross_validation.py were fixed on these scenarios.
DEVELOPMENT_SCENARIOS = {
    "linear, 200 rows": Scenario("linear", 200),
    "noise, 300 rows": Scenario("noise", 300, 12),
    "interaction, 1,500 rows": Scenario("interaction", 1500),
    "weak, 400 rows": Scenario("weak", 400, 20),
    "linear, 5 rows a group": Scenario("linear", 750, rows_per_group=5),
    "linear, 5 centres": Scenario("linear", 800, by_centre=True),
    "linear, 20 events": Scenario("linear", 300, intercept=-3.2),
    "linear, 10 splits": Scenario("linear", 300, splits=10),
}
EVALUATION_SCENARIOS = {
    "threshold, 300 rows": Scenario("threshold", 300, 10),
    "dense, 250 rows": Scenario("dense", 250, 15),
    "strong, 2,000 rows": Scenario("strong", 2000),
    "noise, 150 rows": Scenario("noise", 150, 6),
    "threshold, 2 rows a group": Scenario("threshold", 400, rows_per_group=2),
    "dense, 10 rows a group": Scenario("dense", 1000, rows_per_group=10),
    "weak, 5 centres": Scenario("weak", 1000, 5, by_centre=True),
    "threshold, 5 centres": Scenario("threshold", 600, by_centre=True),
    "threshold, 20 events": Scenario("threshold", 400, 6, intercept=-3.75),
    "strong, 20 events": Scenario("strong", 200, 5, intercept=-3.5),
    "dense, 20 splits": Scenario("dense", 300, 10, splits=20),
    "threshold, 35% censored": Scenario("threshold", 600, is_censored=True),
}


def simulate_cohort(scenario: Scenario, row_count: int, rng: np.random.Generator) -> SimulatedCohort:
    """Rows of one group share 80% of the predictors' variance and the uniform variate that sets the outcome."""
    group = np.arange(row_count) // scenario.rows_per_group
    shape = (row_count, scenario.predictor_count)
    predictors = np.sqrt(0.8) * rng.normal(size=shape)[group] + np.sqrt(0.2) * rng.normal(size=shape)
    log_odds = scenario.intercept + LOG_ODDS[scenario.truth](predictors)
    centre = None
    if scenario.by_centre:
        centre = np.searchsorted(np.cumsum(CENTRE_FRACTIONS), (np.arange(row_count) + 0.5) / row_count)
        log_odds += CENTRE_INTERCEPTS[centre]
    risk = expit(log_odds)
    outcome = rng.random(row_count)[group] < risk
    weight = np.ones(row_count)
    if scenario.is_censored:
        event_time = np.where(outcome, rng.random(row_count), np.inf)
        censoring_time = np.minimum(rng.exponential(1.9, row_count), 2)
        weight = stats.censoring_weights(np.minimum(event_time, censoring_time), event_time <= censoring_time, 1)
    return SimulatedCohort(predictors, risk, outcome, group if scenario.rows_per_group > 1 else None, centre, weight)


def draw_test_masks(scenario: Scenario, cohort: SimulatedCohort, seed: int) -> np.ndarray:
    """Return the product's outer folds for `cohort`, shape (fold, row)."""
    centres = None if cohort.centre is None else Labels(tuple("abcde"), cohort.centre)
    outcome, source = cohort.outcome.astype(np.int8), np.arange(len(cohort.outcome))
    product_cohort = Cohort((), cohort.predictors, outcome, source, group=cohort.group, by=centres)
    return draw_folds(product_cohort, FoldSettings(inner=2, splits=scenario.splits), seed).test


def fit_ridge(features: np.ndarray, outcome: np.ndarray, weight: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Fit a logistic model by Newton's method, with one L2 `penalty` per column of `features`."""
    coefficients = np.zeros(features.shape[1])
    for _ in range(6):
        risk = expit(features @ coefficients)
        hessian = (features.T * (weight * risk * (1 - risk))) @ features + np.diag(penalty)
        coefficients += np.linalg.solve(hessian, features.T @ (weight * (outcome - risk)) - penalty * coefficients)
    return coefficients


def fit_model(
    name: str, cohort: SimulatedCohort, is_training: np.ndarray, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from predictors to risks.

    "logistic" is a ridge regression. "network" selects the better half of the predictors by that regression, and
    adds a random hidden layer whose output weights are fitted.
    """
    predictors, outcome, weight = (array[is_training] for array in (cohort.predictors, cohort.outcome, cohort.weight))
    predictor_count = predictors.shape[1]
    linear = fit_ridge(np.insert(predictors, 0, 1, axis=1), outcome, weight, np.append(0, np.full(predictor_count, 2)))
    if name == "logistic":
        return lambda rows: expit(linear[0] + rows @ linear[1:])

    selected = np.argsort(-np.abs(linear[1:]))[: max(predictor_count // 2, 4)]
    hidden_weights = rng.normal(size=(len(selected), HIDDEN_UNITS)) / np.sqrt(len(selected))
    hidden_biases = rng.normal(size=HIDDEN_UNITS)

    def compute_features(rows: np.ndarray) -> np.ndarray:
        hidden = np.maximum(rows[:, selected] @ hidden_weights + hidden_biases, 0)
        return np.column_stack([np.ones(len(rows)), rows[:, selected], hidden])

    penalty = np.concatenate([[0], np.full(len(selected), 2), np.full(HIDDEN_UNITS, 4)])
    coefficients = fit_ridge(compute_features(predictors), outcome, weight, penalty)
    return lambda rows: expit(compute_features(rows) @ coefficients)


def compute_true_auc(score: np.ndarray, risk: np.ndarray) -> float:
    """Return the AUC of `score` in a population whose rows are events with probability `risk`."""
    _, score_index = np.unique(score, return_inverse=True)
    events, non_events = np.bincount(score_index, risk), np.bincount(score_index, 1 - risk)
    return float(events @ (np.cumsum(non_events) - non_events / 2) / events.sum() / non_events.sum())
