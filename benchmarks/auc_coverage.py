"""Coverage of 95% intervals for test performance, and error rates of tests under the null, with fast fits.

The target of each interval is the true value for the models that were tested, averaged over the outer folds and
measured on a large new cohort. "AUC, final" scores the same interval against the model refitted on all rows.
`nested_coverage` repeats the AUC rows with the product's own nested procedure.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.auc_scenarios import (
    DEVELOPMENT_SCENARIOS,
    EVALUATION_SCENARIOS,
    POPULATION_SIZE,
    Scenario,
    SimulatedCohort,
    compute_true_auc,
    draw_test_masks,
    fit_model,
    fit_ridge,
    simulate_cohort,
)
from sweep import stats
from sweep.errors import InputError

SIMULATION_COUNT = 1000
RiskFunction = Callable[[np.ndarray], np.ndarray]


class CrossValidatedModel:
    """A model fitted on the training rows of each of `test_masks`, shape (fold, row)."""

    def __init__(self, name: str, cohort: SimulatedCohort, test_masks: np.ndarray, rng: np.random.Generator) -> None:
        self.models = [
            compute_fixed_score if name == "score" else fit_model(name, cohort, ~mask, rng) for mask in test_masks
        ]
        self.folds = [
            stats.FoldPredictions(np.flatnonzero(mask), model(cohort.predictors[mask]), cohort.weight[mask])
            for model, mask in zip(self.models, test_masks, strict=True)
        ]
        risk_sum = sum(np.bincount(fold.rows, fold.score, test_masks.shape[1]) for fold in self.folds)
        self.risk = risk_sum / np.maximum(test_masks.sum(axis=0), 1)
        self.is_tested = test_masks.any(axis=0)


def compute_fixed_score(predictors: np.ndarray) -> np.ndarray:
    return expit(predictors[:, 0] + 0.5 * predictors[:, 2] - 1)


def compute_mean_true_auc(models: list[RiskFunction], population: SimulatedCohort) -> float:
    """With centres, model k is evaluated within centre k."""
    aucs = []
    for index, model in enumerate(models):
        rows = slice(None) if population.centre is None else population.centre == index
        aucs.append(compute_true_auc(model(population.predictors[rows]), population.risk[rows]))
    return float(np.mean(aucs))


def compute_true_risk_metrics(models: list[RiskFunction], population: SimulatedCohort) -> np.ndarray:
    """Return the log loss, calibration slope and observed/expected ratio, with each row assigned to one model."""
    row_count = len(population.risk)
    fold = np.arange(row_count) % len(models) if population.centre is None else population.centre
    risk = np.empty(row_count)
    for index, model in enumerate(models):
        risk[fold == index] = model(population.predictors[fold == index])
    log_loss = -np.mean(population.risk * np.log(risk) + (1 - population.risk) * np.log1p(-risk))
    design = np.column_stack([np.ones(row_count), logit(risk)])
    _, slope = fit_ridge(design, population.risk, np.ones(row_count), np.zeros(2))
    return np.array([log_loss, slope, population.risk.mean() / risk.mean()])


def check_coverage(interval: stats.AucEstimate | stats.Difference | stats.Estimate, truth: float) -> bool:
    """An undefined interval does not cover."""
    return bool(interval.low <= truth <= interval.high)


def simulate_aucs(scenario: Scenario, population: SimulatedCohort, seed: int) -> dict[str, bool]:
    """Return whether each interval of one simulated study covers its target."""
    rng = np.random.default_rng([seed, 1])
    cohort = simulate_cohort(scenario, scenario.row_count, rng)
    outcome, group, count = cohort.outcome, cohort.group, scenario.predictor_count
    test_masks = draw_test_masks(scenario, cohort, seed)
    network, logistic, score = (
        CrossValidatedModel(name, cohort, test_masks, rng) for name in ("network", "logistic", "score")
    )
    network_auc, logistic_auc, score_auc = (
        compute_mean_true_auc(model.models, population) for model in (network, logistic, score)
    )
    final_model = fit_model("logistic", cohort, np.ones(len(outcome), bool), rng)
    final_auc = compute_mean_true_auc([final_model] * (len(test_masks) if scenario.by_centre else 1), population)
    logistic_estimate = stats.estimate_auc(outcome, logistic.folds, group, count)
    return {
        "AUC": check_coverage(stats.estimate_auc(outcome, network.folds, group, count), network_auc),
        "AUC, logistic": check_coverage(logistic_estimate, logistic_auc),
        "AUC, final": check_coverage(logistic_estimate, final_auc),
        "AUC, score": check_coverage(stats.estimate_auc(outcome, score.folds, group), score_auc),
        "minus logistic": check_coverage(
            stats.compare_aucs(outcome, network.folds, logistic.folds, group, (count, count)),
            network_auc - logistic_auc,
        ),
        "minus score": check_coverage(
            stats.compare_aucs(outcome, network.folds, score.folds, group, (count, 0)), network_auc - score_auc
        ),
    }


def simulate_comparison(scenario: Scenario, population: SimulatedCohort, seed: int) -> dict[str, bool]:
    """As `simulate_aucs` for `sweep compare`. The two runs have different folds when `seed` is odd."""
    rng = np.random.default_rng([seed, 2])
    cohort = simulate_cohort(scenario, scenario.row_count, rng)
    first = CrossValidatedModel("network", cohort, draw_test_masks(scenario, cohort, seed), rng)
    second = CrossValidatedModel("logistic", cohort, draw_test_masks(scenario, cohort, seed + seed % 2), rng)
    auc = stats.compare_aucs(cohort.outcome, first.folds, second.folds, cohort.group, (scenario.predictor_count,) * 2)
    true_auc = compute_mean_true_auc(first.models, population) - compute_mean_true_auc(second.models, population)
    weight = cohort.weight * (first.is_tested & second.is_tested)
    risks = stats.compare_risks(
        cohort.outcome, first.risk, second.risk, weight, group=cohort.group, variance_inflation=auc.variance_inflation
    )
    truths = compute_true_risk_metrics(first.models, population) - compute_true_risk_metrics(second.models, population)
    return {f"AUC, {'different' if seed % 2 else 'same'} folds": check_coverage(auc, true_auc)} | {
        name: check_coverage(metric.test, truth)
        for (name, metric), truth in zip(vars(risks).items(), truths, strict=True)
    }


def simulate_validation(scenario: Scenario, population: SimulatedCohort, seed: int) -> dict[str, bool]:
    """As `simulate_aucs` for `sweep validate`: a fixed, miscalibrated model on one cohort."""
    cohort = simulate_cohort(scenario, scenario.row_count, np.random.default_rng([seed, 3]))
    outcome, risk, group = cohort.outcome, compute_fixed_score(cohort.predictors), cohort.group
    population = population._replace(centre=None)
    _, slope, ratio = compute_true_risk_metrics([compute_fixed_score], population)
    estimate = stats.estimate_auc(outcome, [stats.FoldPredictions(np.arange(len(risk)), risk, cohort.weight)], group)
    return {
        "AUC": check_coverage(estimate, compute_mean_true_auc([compute_fixed_score], population)),
        "slope": check_coverage(stats.calibration(outcome, risk, cohort.weight, group=group).slope, slope),
        "ratio": check_coverage(stats.estimate_calibration_ratio(outcome, risk, cohort.weight, group=group), ratio),
    }


def simulate_null_tests(scenario: Scenario, population: SimulatedCohort, seed: int) -> dict[str, bool]:
    """Return which tests reject a true null hypothesis at 5%.

    The two models are equally good: each is fitted on its own noisy copy of the predictors. Subgroups are random, of
    unequal sizes, and constant within a group when `seed` is even.
    """
    rng = np.random.default_rng([seed, 4])
    cohort = simulate_cohort(scenario, scenario.row_count, rng)
    test_masks = draw_test_masks(scenario, cohort, seed)
    group = np.arange(scenario.row_count) // scenario.rows_per_group
    copies = [
        cohort._replace(predictors=cohort.predictors + 0.5 * rng.normal(size=cohort.predictors.shape)[group])
        for _ in range(2)
    ]
    first, second = (CrossValidatedModel("logistic", copy, test_masks, rng) for copy in copies)
    test = stats.compare_aucs(cohort.outcome, first.folds, second.folds, cohort.group, (scenario.predictor_count,) * 2)
    rejections = {"either better": test.p < 0.05}
    for subgroup_count in (2, 4, 10, 20):
        fractions = np.linspace(1, 4, subgroup_count)
        subgroup = rng.choice(subgroup_count, scenario.row_count, p=fractions / fractions.sum())
        subgroup = subgroup if seed % 2 else subgroup[group]
        weight = cohort.weight * first.is_tested
        result = stats.estimate_subgroup_aucs(cohort.outcome, first.risk, subgroup, weight, group=cohort.group)
        rejections[f"{subgroup_count} subgroups"] = result.test.p < 0.05
    return rejections


def measure_rates(simulate: Callable, scenario: Scenario, simulation_count: int, population_size: int) -> pd.Series:
    """Return the percentage of simulations in which each result of `simulate` is true. `attrs` has their count."""
    rng = np.random.default_rng(0)
    population = simulate_cohort(replace(scenario, rows_per_group=1), population_size, rng)
    records = []
    for seed in range(simulation_count):
        try:
            records.append(simulate(scenario, population, seed))
        except InputError:  # too few events for the folds: the product rejects such a study
            continue
    rates = 100 * pd.DataFrame(records, dtype=float).mean()
    rates.attrs["count"] = len(records)
    return rates


def main(directory: Path) -> None:
    for simulate, scenarios, simulation_count, population_size in [
        (simulate_aucs, DEVELOPMENT_SCENARIOS, SIMULATION_COUNT // 2, POPULATION_SIZE),
        (simulate_aucs, EVALUATION_SCENARIOS, SIMULATION_COUNT, POPULATION_SIZE),
        (simulate_comparison, EVALUATION_SCENARIOS, SIMULATION_COUNT // 2, POPULATION_SIZE),
        (simulate_validation, EVALUATION_SCENARIOS, SIMULATION_COUNT // 2, POPULATION_SIZE),
        (simulate_null_tests, EVALUATION_SCENARIOS, SIMULATION_COUNT // 2, POPULATION_SIZE),
    ]:
        rates = {
            name: measure_rates(simulate, scenario, simulation_count, population_size)
            for name, scenario in scenarios.items()
        }
        print(f"\n{simulate.__name__}: percent of {simulation_count} cohorts")
        print(pd.DataFrame(rates).T.round(1).to_string())
