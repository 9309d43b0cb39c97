"""The "Follow-up" section."""

from sweep.evaluation.predictions import downsample_indices
from sweep.evaluation.survival import SurvivalMetrics
from sweep.formatting import format_p_clause
from sweep.report.page import Page
from sweep.report.plotting import BLUE, GREY, create_axes


def add_survival_section(page: Page, survival: SurvivalMetrics | None) -> None:
    """Add the treatment of censoring and the Kaplan–Meier or Aalen–Johansen curve, if the study has a horizon."""
    if survival is None:
        return
    page.add_section("Follow-up")
    page.add_text(
        f"{survival.censored_count:,} patients were censored before the horizon.",
        "The others have inverse probability weights, from a Cox model of censoring where it depends on the variables.",
        "The weights assume that censoring is independent of risk among patients with the same variables.",
        f"Excluding the censored patients would give a rate of {survival.complete_case_rate:.1%}.",
        *(f"Log-rank test by {column}: {format_p_clause(p)}." for column, p in survival.log_rank_p.items()),
    )
    if survival.competing_count is None:
        _add_kaplan_meier_figure(page, survival)
    else:
        _add_cumulative_incidence_figure(page, survival)


def _add_cumulative_incidence_figure(page: Page, survival: SurvivalMetrics) -> None:
    points = survival.curve.iloc[downsample_indices(len(survival.curve))]
    figure, axes = create_axes("Follow-up time", "Cumulative incidence of the event")
    axes.step(points["time"], points["cumulative_incidence"], where="post")
    axes.axvline(survival.horizon, linestyle=":", color=GREY)
    axes.set_ylim(bottom=0)
    caption = "Aalen–Johansen estimate, which allows for competing events. The dotted line is the horizon."
    page.add_figure("cumulative_incidence", figure, caption, survival.curve)


def _add_kaplan_meier_figure(page: Page, survival: SurvivalMetrics) -> None:
    points = survival.curve.iloc[downsample_indices(len(survival.curve))]
    figure, axes = create_axes("Follow-up time", "Proportion without the event")
    axes.fill_between(
        points["time"], points["loglog_low"], points["loglog_high"], step="post", alpha=0.2, color=BLUE, linewidth=0
    )
    axes.step(points["time"], points["survival"], where="post")
    axes.axvline(survival.horizon, linestyle=":", color=GREY)
    axes.set_ylim(0, 1.01)
    caption = "Kaplan–Meier curve with 95% confidence intervals. The dotted line is the horizon."
    page.add_figure("kaplan_meier", figure, caption, survival.curve)
