"""Follow-up, censoring and competing events, for a study with `data.horizon`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep import stats
from sweep.data.censoring import FollowUp, get_follow_up
from sweep.data.cohort import Cohort


@dataclass(frozen=True)
class SurvivalMetrics:
    """The event rate by the horizon, under three treatments of censoring.

    Attributes:
        horizon: `data.horizon`, in the unit of the follow-up time.
        curve: `stats.kaplan_meier` at every observed time. With competing events, the Aalen–Johansen estimate, with
            the columns time, cumulative_incidence and standard_error.
        weighted_rate: The event rate with censoring weights.
        nonparametric_rate: The event rate at the horizon according to `curve`.
        complete_case_rate: The event rate without the censored rows.
        censored_count: The rows censored before the horizon.
        competing_count: The rows with a competing event by the horizon; None without `data.competing`.
        log_rank_p: The p-value of the log-rank test of the event's hazard, for each subgroup column.
    """

    horizon: float
    curve: pd.DataFrame
    weighted_rate: float
    nonparametric_rate: float
    complete_case_rate: float
    censored_count: int
    competing_count: int | None
    log_rank_p: dict[str, float]

    def get_summary(self) -> dict[str, float | None]:
        """Return the `horizon` field of `summary.json`. Kaplan–Meier does not apply with competing events."""
        summary = {"time": self.horizon, "event_rate": self.weighted_rate}
        if self.competing_count is None:
            return {**summary, "kaplan_meier": self.nonparametric_rate}
        return {**summary, "kaplan_meier": None, "aalen_johansen": self.nonparametric_rate}

    def get_conclusions(self) -> list[str]:
        """Return the sentences for the report's opening."""
        estimator = "Kaplan–Meier" if self.competing_count is None else "Aalen–Johansen"
        return [
            describe_estimand(self.horizon, has_competing_events=self.competing_count is not None),
            f"With censoring weights, the event rate by time {self.horizon:g} is {self.weighted_rate:.1%}; "
            f"{estimator}, which assumes that censoring is independent of risk, gives {self.nonparametric_rate:.1%}.",
        ]


def describe_estimand(horizon: float, *, has_competing_events: bool) -> str:
    """Return the sentences that state which risk by `horizon` the model estimates."""
    if has_competing_events:
        return (
            f"Risks are the cumulative incidence of the event by time {horizon:g}: a patient with an earlier "
            "competing event counts as a non-event."
        )
    return (
        f"Risks are of the event by time {horizon:g}, had no patient been censored. No competing event is declared, "
        "so they assume that nothing else can prevent the event."
    )


def evaluate_survival(cohort: Cohort, horizon: float, weight: np.ndarray) -> SurvivalMetrics:
    """Compute the survival metrics of `cohort` at `horizon`, given its (row,) censoring `weight`."""
    follow_up = get_follow_up(cohort, horizon)
    assert follow_up is not None
    time, event = follow_up.time, follow_up.event
    log_rank_p = {}
    for column, labels in cohort.subgroups.items():
        is_labelled = labels.codes >= 0
        log_rank_p[column] = stats.log_rank(time[is_labelled], event[is_labelled], labels.codes[is_labelled]).p
    if follow_up.competing is None:
        curve, competing_count = stats.kaplan_meier(time, event), None
        rate = 1 - stats.kaplan_meier(time, event, [horizon])["survival"].iloc[0]
    else:
        curve = _estimate_cumulative_incidence(follow_up)
        competing_count = int(np.count_nonzero(follow_up.competing & (time <= horizon)))
        rate = curve.loc[curve["time"] <= horizon, "cumulative_incidence"].iloc[-1]
    return SurvivalMetrics(
        horizon=horizon,
        curve=curve,
        weighted_rate=float(np.average(cohort.outcome, weights=weight)),
        nonparametric_rate=float(rate),
        complete_case_rate=float(cohort.outcome[~follow_up.is_censored].mean()),
        censored_count=int(np.count_nonzero(follow_up.is_censored)),
        competing_count=competing_count,
        log_rank_p=log_rank_p,
    )


def _estimate_cumulative_incidence(follow_up: FollowUp) -> pd.DataFrame:
    from statsmodels.duration.survfunc import CumIncidenceRight

    status = np.select([follow_up.event, follow_up.has_any_event], [1, 2])
    with np.errstate(divide="ignore", invalid="ignore"):  # the standard error is undefined once no row is at risk
        estimate = CumIncidenceRight(follow_up.time, status)
    return pd.DataFrame(
        {"time": estimate.times, "cumulative_incidence": estimate.cinc[0], "standard_error": estimate.cinc_se[0]}
    )
