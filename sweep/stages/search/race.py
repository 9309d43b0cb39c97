"""Racing: more inner splits, then more members, for fewer and fewer candidates. It sees validation scores only."""

from typing import NamedTuple

import numpy as np

from sweep.config.study import Study
from sweep.workflow.grid import Grid

MIN_PROMOTED = 8  # promoting fewer saves nothing, since the cpu engine trains 16 networks at once
STANDARD_ERRORS = 2.0


class Round(NamedTuple):
    """One round trains `member_count` members on the inner splits from `first_split` to before `stop_split`."""

    first_split: int
    stop_split: int
    member_count: int
    max_promoted: int  # (architecture, hyperparameters) pairs; 0 in the last round


def plan_rounds(study: Study, grid: Grid) -> list[Round]:
    """Return the rounds of the search. An exhaustive search has one."""
    split_count = study.folds.inner * study.folds.repeats
    pair_count = len(grid.architectures) * len(grid.hyperparameters)
    smallest, largest = min(grid.ensemble_sizes), max(grid.ensemble_sizes)
    if study.grid.strategy == "exhaustive" or pair_count <= 2 * MIN_PROMOTED:
        return [Round(0, split_count, largest, 0)]
    # Each row is validated once per repeat, so the first repeat holds most of the information.
    schedule = [
        (min(2, split_count), smallest, max(MIN_PROMOTED, pair_count // 4)),
        (study.folds.inner, smallest, max(MIN_PROMOTED, pair_count // 100)),
        (split_count, largest, 0),
    ]
    rounds: list[Round] = []
    for stop_split, member_count, max_promoted in schedule:
        first_split = rounds[-1].stop_split if rounds and rounds[-1].member_count == member_count else 0
        if first_split < stop_split:
            rounds.append(Round(first_split, stop_split, member_count, max_promoted))
    return [*rounds[:-1], rounds[-1]._replace(max_promoted=0)]


def select_promoted(auc: np.ndarray, log_loss: np.ndarray, active: np.ndarray, max_count: int) -> np.ndarray:
    """Return the (architecture, hyperparameters) mask of at most `max_count` of the `active` pairs.

    The scores are (split, architecture, hyperparameters). A pair is promoted while its paired difference from the
    leader is within two standard errors. If too many are, the best by AUC and by log loss are promoted, since on few
    rows the AUC alone favours overfitting.
    """
    indices = np.flatnonzero(active.ravel() & np.isfinite(auc).all(axis=0).ravel())
    promoted = np.zeros(active.size, bool)
    if len(indices):
        scores = np.array([auc, -log_loss]).reshape(2, len(auc), -1)[:, :, indices]  # (metric, split, pair)
        means = scores.mean(axis=1)
        deficits = scores[[0, 1], :, means.argmax(axis=1)][:, :, None] - scores
        standard_errors = deficits.std(axis=1, ddof=1) / np.sqrt(len(auc))
        is_competitive = (deficits.mean(axis=1) <= STANDARD_ERRORS * standard_errors).any(axis=0)
        best_ranks = np.argsort(np.argsort(-means, axis=1, kind="stable"), axis=1).min(axis=0)
        order = np.argsort(best_ranks, kind="stable")
        order = order[is_competitive[order] | (np.arange(len(order)) < MIN_PROMOTED)]
        promoted[indices[order[:max_count]]] = True
    return promoted.reshape(active.shape)
