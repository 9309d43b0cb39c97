"""Right-censored follow-up. At a tied time, events precede censoring."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._inference import ChiSquareTest, compute_critical_value, make_chi_square_test
from sweep.stats._inputs import BoolArray, FloatArray, IndexArray, encode_groups, to_binary_array, to_non_negative_array

if TYPE_CHECKING:
    import pandas as pd


def kaplan_meier(
    time: ArrayLike, event: ArrayLike, times: ArrayLike | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Estimate event-free survival.

    Args:
        time: Follow-up time, shape (row,), in any unit.
        event: 1 if follow-up ended in the event and 0 if it was censored, shape (row,).
        times: Evaluation times, in the unit of `time`. The default is 0 and every observed time.
        level: Confidence level.

    Returns:
        One row per evaluation time, with the columns time, at_risk, survival, greenwood_se, log_low, log_high,
        loglog_low and loglog_high. After the longest follow-up, survival is NaN unless it has reached 0.
        Where it is 0, its standard error is NaN.
    """
    import pandas as pd
    from statsmodels.duration.survfunc import SurvfuncRight

    time, event = to_follow_up_arrays(time, event)
    evaluation_times = np.union1d(0.0, time) if times is None else to_non_negative_array(times, "times")
    curve = SurvfuncRight(time, event)
    step_index = np.searchsorted(curve.surv_times, evaluation_times, side="right")

    survival = np.append(1, curve.surv_prob)[step_index]
    survival[(evaluation_times > time.max()) & (survival > 0)] = np.nan
    greenwood_se = np.where(survival > 0, np.append(0, curve.surv_prob_se)[step_index], np.nan)
    log_margin = compute_critical_value(level) * greenwood_se / survival
    # Before the first event the exponent is 0 / 0, and 1 ** NaN gives the correct bounds of 1.
    with np.errstate(all="ignore"):
        loglog_exponent = np.exp(log_margin / np.log(survival))
    return pd.DataFrame(
        {
            "time": evaluation_times,
            "at_risk": _count_at_risk(time, evaluation_times),
            "survival": survival,
            "greenwood_se": greenwood_se,
            "log_low": survival * np.exp(-log_margin),
            "log_high": np.minimum(survival * np.exp(log_margin), 1),
            "loglog_low": survival ** (1 / loglog_exponent),
            "loglog_high": survival**loglog_exponent,
        }
    )


def log_rank(time: ArrayLike, event: ArrayLike, group: ArrayLike) -> ChiSquareTest:
    """Test whether two or more groups have the same survival function.

    `time` and `event` are as in `kaplan_meier`. `group` has one label per row; rows with a missing label are excluded.
    """
    time, event = to_follow_up_arrays(time, event)
    codes, labels = encode_groups(group, len(time))
    event_times = np.unique(time[event & (codes >= 0)])
    if len(labels) < 2 or len(event_times) == 0:
        return make_chi_square_test(math.nan, 0)

    group_masks = [codes == code for code in range(len(labels))]
    at_risk = np.array([_count_at_risk(time[mask], event_times) for mask in group_masks])
    event_counts = np.array([_count_occurrences(time[mask & event], event_times) for mask in group_masks])
    total_at_risk, total_events = at_risk.sum(axis=0), event_counts.sum(axis=0)
    at_risk_fraction = at_risk / total_at_risk
    observed_minus_expected = (event_counts - at_risk_fraction * total_events).sum(axis=1)
    tie_factor = total_events * (total_at_risk - total_events) / np.maximum(total_at_risk - 1, 1)
    variance_terms = at_risk_fraction * tie_factor
    covariance = np.diag(variance_terms.sum(axis=1)) - variance_terms @ at_risk_fraction.T

    # Exclude groups with zero variance (no row at risk at any event time), which make statsmodels' `survdiff`
    # singular, and one reference group, which is linearly dependent on the others.
    tested_groups = np.flatnonzero(np.diag(covariance) > 0)[1:]
    residual = observed_minus_expected[tested_groups]
    chi2 = residual @ np.linalg.solve(covariance[np.ix_(tested_groups, tested_groups)], residual)
    return make_chi_square_test(chi2, len(tested_groups))


def event_within(time: ArrayLike, event: ArrayLike, horizon: float) -> BoolArray:
    """Return the binary outcome for `censoring_weights`, shape (row,): an event at or before `horizon`.

    `time` and `event` are as in `kaplan_meier`, and `horizon` is in the unit of `time`.
    """
    time, event = to_follow_up_arrays(time, event)
    if not 0 < horizon < math.inf:
        raise InputError(f"horizon must be a positive time, but is {horizon}.")
    return event & (time <= horizon)


def censoring_weights(time: ArrayLike, event: ArrayLike, horizon: float) -> FloatArray:
    """Return inverse probability of censoring weights, shape (row,); 0 for rows censored before `horizon`.

    The arguments are as in `event_within`. A row censored exactly at `horizon` is a non-event. The weights have
    mean 1, and the weighted mean of `event_within` equals one minus the Kaplan-Meier survival at `horizon`.
    """
    time, event = to_follow_up_arrays(time, event)
    is_observed = event_within(time, event, horizon) | (time >= horizon)
    if not is_observed[time == time.max()].all():
        raise InputError(
            f"No row has follow-up to the horizon of {horizon:g}, so the event rate there cannot be estimated. "
            f"Choose a horizon of at most {time.max():g}."
        )
    censoring_times = np.unique(time[~is_observed])
    # A row with an event at a censoring time is not at risk of censoring then; this makes the identity exact.
    at_risk = _count_at_risk(time, censoring_times) - _count_occurrences(time[event], censoring_times)
    censoring_hazard = _count_occurrences(time[~is_observed], censoring_times) / at_risk
    uncensored_probability = np.append(1, np.cumprod(1 - censoring_hazard))
    return is_observed / uncensored_probability[np.searchsorted(censoring_times, time)]


def to_follow_up_arrays(time: ArrayLike, event: ArrayLike) -> tuple[FloatArray, BoolArray]:
    """Validate the `time` and `event` arguments of this module's functions."""
    time_array = to_non_negative_array(time, "time")
    return time_array, to_binary_array(event, "event", len(time_array))


def _count_at_risk(time: FloatArray, evaluation_times: FloatArray) -> IndexArray:
    return len(time) - np.searchsorted(np.sort(time), evaluation_times)


def _count_occurrences(time: FloatArray, evaluation_times: FloatArray) -> IndexArray:
    sorted_time = np.sort(time)
    return np.searchsorted(sorted_time, evaluation_times, side="right") - np.searchsorted(sorted_time, evaluation_times)
