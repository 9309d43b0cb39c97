"""One step of backward elimination on the registry, against SequentialFeatureSelector; and warm against cold starts."""

import time
from itertools import combinations, product
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.feature_selection import SequentialFeatureSelector

from benchmarks.harness import create_context, pin_to_one_core, write_registry_table
from benchmarks.peers import create_mlp
from sweep.networks.layout import Layout
from sweep.stages.feature_selection.elimination import Elimination, list_leave_one_out_subsets
from sweep.stages.recalibration import run_out_of_fold_fits
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Grid
from sweep.workflow.replay import run_serially
from sweep.workflow.splits import SplitId

UNITS, DECAY, VARIABLE_COUNT = 14, 20.0, 72
VARIABLES = list(range(VARIABLE_COUNT))
SUBSETS = list_leave_one_out_subsets(np.ones(VARIABLE_COUNT, bool), np.array(VARIABLES))


def main(directory: Path) -> None:
    compare_with_scikit_learn(write_registry_table(directory))
    compare_rankings(write_registry_table(directory, 6000))


def compare_with_scikit_learn(data: dict) -> None:
    """Time one step that evaluates every variable."""
    grid = {"hidden": [UNITS], "weight_decay": [DECAY], "ensemble": [1]}
    context = create_context({"data": data | {"encoding": "plain"}, "grid": grid})
    costs, candidate = CostModel.from_context(context, 0), Grid.from_study(context.study)[0]
    with pin_to_one_core():
        start = time.perf_counter()
        fits = run_serially(context, run_out_of_fold_fits(costs, VARIABLES, candidate))
        elimination = Elimination(costs, VARIABLES, candidate, [fit.weights for fit in fits], None)
        run_serially(context, elimination.retrain(SUBSETS, context.study.variables.iterations))
        seconds = time.perf_counter() - start

        split = context.get_split(SplitId(0, 0, 0), VARIABLES)
        inputs = np.vstack([split.training.inputs, split.held_out.inputs]).astype(float)
        outcome, training_count = np.append(split.training.outcome, split.held_out.outcome), len(split.training.rows)
        peer = SequentialFeatureSelector(
            create_mlp(UNITS, DECAY, tolerance=context.study.training.tolerance),
            n_features_to_select=VARIABLE_COUNT - 1,
            direction="backward",
            scoring="roc_auc",
            cv=[(np.arange(training_count), np.arange(training_count, len(outcome)))],
        )
        start = time.perf_counter()
        peer.fit(inputs, outcome)
        peer_seconds = time.perf_counter() - start
    print(f"sweep: {seconds:.1f} s on six inner folds, including the out-of-fold fits")
    print(f"scikit-learn: {peer_seconds:.0f} s on the first of them, so {6 * peer_seconds / seconds:.0f}× on six")


def compare_rankings(data: dict) -> None:
    """Average the rank correlation over several pairs, since a single ranking is noisy."""
    context = create_context({"data": data, "grid": {"hidden": [4], "ensemble": [1]}})
    costs, candidate = CostModel.from_context(context, 0), Grid.from_study(context.study)[1]
    splits = [context.get_split(split_id, VARIABLES) for split_id in context.list_inner_splits(0)]
    generator = np.random.default_rng(0)

    def draw_weights() -> list[np.ndarray]:
        return [
            Layout(split.encoder.input_count, (4,)).initialize_weights(generator, 1, split.event_rate)
            for split in splits
        ]

    def retrain(weights: list[np.ndarray], subsets: np.ndarray, iterations: int) -> tuple:
        return run_serially(
            context, Elimination(costs, VARIABLES, candidate, weights, None).retrain(subsets, iterations)
        )

    def score_subsets(weights: list[np.ndarray], iterations: int) -> np.ndarray:
        return retrain(weights, SUBSETS, iterations)[0].auc[:, 1:].mean(axis=0)

    cold = [score_subsets(draw_weights(), 200) for _ in range(3)]
    warm = [
        score_subsets(retrain(draw_weights(), SUBSETS[:1], 200)[1], context.study.variables.iterations)
        for _ in range(3)
    ]
    for name, pairs in (("warm", product(warm, cold)), ("cold", combinations(cold, 2))):
        print(f"Spearman, {name} ranking with cold: {np.mean([spearmanr(*pair).statistic for pair in pairs]):.2f}")
