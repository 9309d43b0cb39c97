"""Validation scores of many models at once."""

import numpy as np

from sweep import stats
from sweep.records import record, stored
from sweep.workflow.splits import Subset


@record
class Scores:
    """AUC and log loss, with one value per model. Both are NaN for a model with a non-finite risk."""

    auc: np.ndarray = stored("auc")
    log_loss: np.ndarray = stored("log_loss")


def compute_scores(subset: Subset, risks: np.ndarray) -> Scores:
    """Score `risks` of shape (…, row) on `subset`. The scores have the leading shape."""
    flat_risks = risks.reshape(-1, len(subset.rows)).astype(np.float32)
    is_finite = np.isfinite(flat_risks).all(axis=1)
    flat_risks[~is_finite] = 0.5
    if subset.sample_weights is None:
        auc = _compute_aucs(subset.outcome, flat_risks)
    else:
        auc = np.array([stats.auc(subset.outcome, risk, subset.sample_weights) for risk in flat_risks])
    likelihood = np.maximum(np.where(subset.outcome == 1, flat_risks, 1 - flat_risks), np.float32(1e-12))
    log_loss = -np.average(np.log(likelihood), axis=1, weights=subset.sample_weights).astype(np.float32)
    return Scores(*(np.where(is_finite, score, np.nan).reshape(risks.shape[:-1]) for score in (auc, log_loss)))


def _compute_aucs(outcome: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """Return `stats.auc` for each row of the float32 `risks`.

    A non-negative float's bits sort as it does, and shifting out the sign bit frees one to carry the outcome through
    a vectorized sort. Sorting events before and then after their ties gives mid-ranks.
    """
    events, ranks = outcome.astype(np.uint32), np.arange(len(outcome))
    bits = np.ascontiguousarray(risks).view(np.uint32) << 1
    rank_sum_events_last = (np.sort(bits | events, axis=1) & 1) @ ranks
    rank_sum_events_first = ranks.sum() - (np.sort(bits | (1 - events), axis=1) & 1) @ ranks
    event_count = int(events.sum())
    concordant_pairs = (rank_sum_events_last + rank_sum_events_first) / 2 - event_count * (event_count - 1) / 2
    return concordant_pairs / (event_count * (len(outcome) - event_count))


def average_splits(scores: np.ndarray) -> np.ndarray:
    """Return the mean over the first axis, rounded so that equal scores tie in any order of summation."""
    return np.round(scores.mean(axis=0, dtype=float), 12)
