"""The outcome at a horizon under censoring and competing events, and the sample weights that correct for censoring."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc
from threadpoolctl import threadpool_limits

from sweep.data.cohort import Cohort
from sweep.stats.cox import PartialLikelihood
from sweep.stats.survival import censoring_weights

WEIGHTS_VERSION = 2  # part of the key of every result that uses the weights: raise it when they change
MAX_WEIGHT = 20

_SIGNIFICANCE_LEVEL = 0.01
_RIDGE_PENALTY = 1.0  # a standard normal prior on each log hazard ratio
_CENSORED_ROWS_PER_COLUMN = 10
_MAX_COLUMN_COUNT = 100
_MAX_LEVEL_COUNT = 30
_MAX_Z_SCORE = 4


@dataclass(frozen=True)
class FollowUp:
    """How and when follow-up ended. Each array has shape (row,), and `horizon` is in the unit of `time`."""

    time: np.ndarray
    event: np.ndarray  # bool: follow-up ended in the event, at any time
    competing: np.ndarray | None  # bool: follow-up ended in a competing event, at any time
    horizon: float

    @property
    def outcome(self) -> np.ndarray:
        """Whether the event occurred at or before the horizon."""
        return self.event & (self.time <= self.horizon)

    @property
    def has_any_event(self) -> np.ndarray:
        """Whether follow-up ended in the event or in a competing event."""
        return self.event if self.competing is None else self.event | self.competing

    @property
    def is_censored(self) -> np.ndarray:
        """Whether the outcome is unknown. A competing event is a known non-event."""
        return ~self.has_any_event & (self.time < self.horizon)


def get_follow_up(cohort: Cohort, horizon: float | None, rows: np.ndarray | slice = slice(None)) -> FollowUp | None:
    """Return the follow-up of the row indices `rows`, or None if the study has no `horizon`."""
    if cohort.time is None or cohort.event is None or horizon is None:
        return None
    competing = None if cohort.competing is None else cohort.competing[rows] == 1
    return FollowUp(cohort.time[rows], cohort.event[rows] == 1, competing, horizon)


def compute_sample_weights(cohort: Cohort, rows: np.ndarray, horizon: float | None) -> np.ndarray | None:
    """Return inverse probability of censoring weights for the row indices `rows`, or None without a `horizon`.

    The weights are estimated from these rows alone, have mean 1, and are 0 for censored rows. They come from a Cox
    model of censoring if that depends on the variables, and from the Kaplan-Meier estimator otherwise.
    """
    follow_up = get_follow_up(cohort, horizon, rows)
    if follow_up is None:
        return None
    # Also rejects a horizon that lies beyond all follow-up.
    marginal_weights = censoring_weights(follow_up.time, follow_up.has_any_event, follow_up.horizon)
    with threadpool_limits(1):  # the coordinator and the workers must get bitwise identical weights
        probability = _estimate_uncensored_probability(cohort, rows, follow_up)
    if probability is None:
        return marginal_weights
    weights = ~follow_up.is_censored / np.maximum(probability, 1 / MAX_WEIGHT)
    return weights / weights.mean()


def _estimate_uncensored_probability(cohort: Cohort, rows: np.ndarray, follow_up: FollowUp) -> np.ndarray | None:
    """Return each row's probability of being followed until its outcome is known, or None if no variable affects it."""
    is_censored = follow_up.is_censored
    max_column_count = min(_MAX_COLUMN_COUNT, np.count_nonzero(is_censored) // _CENSORED_ROWS_PER_COLUMN)
    if not max_column_count or not (design := _build_design(cohort, rows)).size:
        return None
    likelihood = PartialLikelihood(follow_up.time, is_censored, exits_first=follow_up.has_any_event)
    statistics = likelihood.compute_score_statistics(design)
    design = design[:, np.argsort(-statistics, kind="stable")[:max_column_count]]
    score, information = likelihood.compute_derivatives(design, np.zeros(design.shape[1]))
    joint_statistic = score @ np.linalg.solve(information + _RIDGE_PENALTY * np.eye(len(score)), score)
    # Both tests count all columns, since the ones in `design` were selected for their statistics.
    p_value = min(chdtrc(len(statistics), joint_statistic), len(statistics) * chdtrc(1, statistics.max()))
    if p_value >= _SIGNIFICANCE_LEVEL:
        return None
    relative_hazard = np.exp(design @ likelihood.fit_coefficients(design, _RIDGE_PENALTY))
    cumulative_hazard = np.append(0, np.cumsum(likelihood.compute_baseline_hazard(relative_hazard)))
    return np.exp(-relative_hazard * cumulative_hazard[np.searchsorted(likelihood.event_times, follow_up.time)])


def _build_design(cohort: Cohort, rows: np.ndarray) -> np.ndarray:
    """Return the standardized numbers and frequent levels of `rows`, shape (row, column). Missing values become 0."""
    columns = []
    for variable, values in zip(cohort.variables, cohort.values[rows].T, strict=True):
        observed = values[~np.isnan(values)]
        if not len(observed) or observed.min() == observed.max():
            continue
        if variable.levels:
            counts = np.bincount(observed.astype(np.intp))
            levels = np.argsort(-counts, kind="stable")[1 : _MAX_LEVEL_COUNT + 1]  # the mode is the reference
            columns += [(values == level) - counts[level] / len(rows) for level in levels if counts[level]]
        else:
            scale = 1 if np.isin(observed, (0, 1)).all() else observed.std()
            columns.append(np.nan_to_num((values - observed.mean()) / scale).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE))
    return np.array(columns).T
