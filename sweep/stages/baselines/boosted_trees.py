"""Gradient-boosted trees."""

import numpy as np

from sweep.stages.baselines.base import Fitter, Predictor, fit_linear_encoder
from sweep.stages.baselines.logistic import fit_logistic
from sweep.workflow.costs import CostModel
from sweep.workflow.seeds import RandomStream
from sweep.workflow.splits import Split

LEAF_COUNTS = [3, 12]
ROUND_COUNTS = [10, 20, 35, 50, 75, 100, 140, 200]
LEARNING_RATE = 0.08


def fit_boosted_trees(split: Split, index: int | None) -> Predictor:
    """Fit the candidates LEAF_COUNTS × ROUND_COUNTS. One fit gives every number of rounds."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    encoder, subset = fit_linear_encoder(split), split.training
    if not encoder.input_count:
        return fit_logistic(split, 0)
    leaf_counts, round_counts = LEAF_COUNTS, ROUND_COUNTS
    if index is not None:
        leaf_index, round_index = divmod(index, len(ROUND_COUNTS))
        leaf_counts, round_counts = [LEAF_COUNTS[leaf_index]], [ROUND_COUNTS[round_index]]
    inputs = encoder.transform(subset.values)
    seed = int(split.context.create_generator(RandomStream.TREES, *split.id).integers(2**31))
    models = [
        HistGradientBoostingClassifier(
            learning_rate=LEARNING_RATE,
            max_iter=max(round_counts),
            max_leaf_nodes=leaf_count,
            min_samples_leaf=int(np.clip(len(subset.rows) // 20, 5, 40)),
            l2_regularization=5.0,
            max_features=0.4,
            early_stopping=False,
            random_state=seed,
        ).fit(inputs, subset.outcome, subset.sample_weights)
        for leaf_count in leaf_counts
    ]

    def predict_risks(values: np.ndarray) -> np.ndarray:
        new_inputs, risks = encoder.transform(values), []
        for model in models:
            staged = enumerate(model.staged_predict_proba(new_inputs), 1)
            risks += [probabilities[:, 1] for round_count, probabilities in staged if round_count in round_counts]
        return np.array(risks)

    return predict_risks


def estimate_cost(costs: CostModel, variables: list[int]) -> float:
    """Return the core-seconds of fitting every candidate."""
    return 0.15 + 2e-3 * len(variables) + 6e-7 * costs.row_count * (len(variables) + 40)


BOOSTED_TREES = Fitter("boosted_trees", 1, fit_boosted_trees, estimate_cost)
