"""Coverage of 95% intervals for the AUC and its differences, through the default nested procedure."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.auc_coverage import check_coverage, compute_fixed_score, measure_rates
from benchmarks.auc_scenarios import Scenario, SimulatedCohort, compute_true_auc, simulate_cohort
from sweep import stats
from sweep.config.models import NETWORK
from sweep.config.study import parse_study
from sweep.data.folds import TEST, Folds
from sweep.stages.pipeline import Pipeline
from sweep.storage.snapshot import read_context
from sweep.workflow.context import Context
from sweep.workflow.replay import run_serially

SIMULATION_COUNT = 80
POPULATION_SIZE = 5000
BASELINE = "spline"
SCENARIOS = {
    "threshold, 250 rows": Scenario("threshold", 250, 6),
    "dense, 5 rows a group": Scenario("dense", 300, rows_per_group=5),
    "threshold, 5 centres": Scenario("threshold", 300, 5, by_centre=True),
    "strong, 20 events": Scenario("strong", 200, 5, intercept=-3.5),
}


def make_context(cohort: SimulatedCohort, population: SimulatedCohort, seed: int) -> Context:
    """Return a default study of `cohort`, with the rows of `population` appended to every outer fold's test rows."""
    columns = {key: codes for key, codes in (("group", cohort.group), ("by", cohort.centre)) if codes is not None}
    table = pd.DataFrame(cohort.predictors).add_prefix("x").assign(died=cohort.outcome.astype(int), **columns)
    settings = {
        "seed": seed,
        "data": {"path": "table", "outcome": "died", "predictors": list(table.columns[: cohort.predictors.shape[1]])},
        "folds": {key: key for key in columns},
        "rivals": {"models": [BASELINE]},
    }
    context = read_context(parse_study(settings), table)
    added_count = len(population.outcome)
    row_count = len(cohort.outcome) + added_count
    extended = replace(
        context.cohort,
        values=np.vstack([context.cohort.values, population.predictors]),
        outcome=np.append(context.cohort.outcome, population.outcome).astype(np.int8),
        source=np.arange(row_count),
        group=None if cohort.group is None else np.append(cohort.group, np.arange(len(cohort.group), row_count)),
        by=None,
    )
    inner = np.pad(context.folds.inner, [(0, 0), (0, 0), (0, added_count)], constant_values=TEST)
    return replace(context, cohort=extended, folds=Folds(inner))


def simulate_nested_run(scenario: Scenario, population: SimulatedCohort, seed: int) -> dict[str, bool]:
    """Return whether each interval of one nested run covers the true value for its outer folds' models."""
    cohort = simulate_cohort(scenario, scenario.row_count, np.random.default_rng([seed, 5]))
    context = make_context(cohort, population, seed)
    pipeline, score = Pipeline(context), compute_fixed_score(context.cohort.values)
    folds: dict[str, list[stats.FoldPredictions]] = {NETWORK: [], BASELINE: [], "score": []}
    true_aucs = dict.fromkeys(folds, 0.0)
    for outer, test_mask in enumerate(context.folds.test):
        risks = run_serially(context, pipeline.run_fold(outer)).test_risks | {"score": score[test_mask]}
        indices = np.flatnonzero(test_mask[: scenario.row_count])
        target = slice(None) if population.centre is None else population.centre == outer
        for model in folds:
            test_risk, population_risk = np.split(risks[model], [len(indices)])
            folds[model].append(stats.FoldPredictions(indices, test_risk))
            true_aucs[model] += compute_true_auc(population_risk[target], population.risk[target]) / context.final

    outcome, group, count = cohort.outcome, cohort.group, scenario.predictor_count
    covered = {"AUC": check_coverage(stats.estimate_auc(outcome, folds[NETWORK], group, count), true_aucs[NETWORK])}
    for model, model_count in ((BASELINE, count), ("score", 0)):
        test = stats.compare_aucs(outcome, folds[NETWORK], folds[model], group, (count, model_count))
        covered[f"minus {model}"] = check_coverage(test, true_aucs[NETWORK] - true_aucs[model])
    return covered


def main(directory: Path) -> None:
    for name, scenario in SCENARIOS.items():
        rates = measure_rates(simulate_nested_run, scenario, SIMULATION_COUNT, POPULATION_SIZE)
        print(f"{name}, {rates.attrs['count']} runs:", ", ".join(f"{key} {rate:.1f}%" for key, rate in rates.items()))
