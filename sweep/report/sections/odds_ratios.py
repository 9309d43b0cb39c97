"""The "Odds ratios" section."""

import pandas as pd

from sweep.evaluation.labels import get_model_label
from sweep.formatting import format_estimate, format_list, format_number
from sweep.report.page import Page
from sweep.report.plotting import GREY, plot_forest, set_decimal_log_ticks
from sweep.report.sections.risk_intervals import RESAMPLING_NOTE

MAX_PLOTTED_RATIOS = 40
MAX_LISTED_VARIABLES = 12


def add_odds_ratios_section(page: Page, table: pd.DataFrame, level: float, is_posterior: bool) -> None:
    """Add the odds ratios of `sort_odds_ratios`. Their intervals at `level` are from the posterior or the bootstrap."""
    if table.empty:
        return
    page.add_section("Odds ratios")
    page.add_text(
        "Each is the geometric mean, over patients, of the change in the final model's odds when that variable "
        "alone changes.",
        "It describes the model, not a cause, and weight decay can shrink it towards 1.",
        "A U-shaped or interacting variable can average to 1 and still matter: its standard deviation shows that.",
    )
    if is_posterior:
        page.add_text(_describe_findings(table, level))
    elif "low" in table:
        page.add_text(RESAMPLING_NOTE, "It is no evidence that a variable has an effect.")
    interval_name = f"{100 * level:g}% {'confidence interval' if is_posterior else 'resampling variability'}"
    _add_forest_plot(page, table, interval_name)
    _add_table(page, table, interval_name)


def _describe_findings(table: pd.DataFrame, level: float) -> str:
    names = table.loc[(table["low"] > 1) | (table["high"] < 1), "variable"].unique().tolist()
    rule = (
        "An interval excludes 1 only if the association remains significant among all candidate variables, "
        f"at a false discovery rate of {100 * (1 - level):g}%."
    )
    if not names:
        return f"{rule} None does, so these odds ratios are not findings."
    listed = format_list(names) if len(names) <= MAX_LISTED_VARIABLES else f"{len(names):,} variables"
    return f"{rule} That holds for {listed}. Any other odds ratio may be noise that selection favored."


def _format_counts(table: pd.DataFrame) -> list[str]:
    """Return "3 (1) against 120 (14)" for each contrast between levels, and the first part for any other."""
    return [
        " against ".join(f"{patients:,.0f} ({events:,.0f})" for patients, events in pairs if not pd.isna(patients))
        for pairs in table[["patients", "events", "reference_patients", "reference_events"]]
        .to_numpy()
        .reshape(-1, 2, 2)
    ]


def _add_forest_plot(page: Page, table: pd.DataFrame, interval_name: str) -> None:
    defined = table.reindex(columns=["variable", "change", "odds_ratio", "low", "high"]).dropna(subset="odds_ratio")
    plotted = defined.head(MAX_PLOTTED_RATIOS)
    if plotted.empty:
        return
    labels = list(plotted["variable"] + ": " + plotted["change"])
    figure, axes = plot_forest("Odds ratio", labels, plotted["odds_ratio"], plotted["low"], plotted["high"])
    axes.axvline(1, linestyle=":", color=GREY)
    axes.set_xscale("log")
    set_decimal_log_ticks(axes.xaxis)
    subject = f"The first {len(plotted)} odds ratios" if len(defined) > len(plotted) else "Odds ratios"
    intervals = f", each with its {interval_name}." if "low" in table else "."
    page.add_figure("odds_ratio_forest", figure, subject + intervals)


def _add_table(page: Page, table: pd.DataFrame, interval_name: str) -> None:
    estimates = table.reindex(columns=["odds_ratio", "low", "high"]).to_numpy()
    display = pd.DataFrame({"Variable": table["variable"], "Change": table["change"]})
    if "patients" in table:  # absent from format 1
        display["Patients (events)"] = _format_counts(table)
    display[f"Network ({interval_name})" if "low" in table else "Network"] = [
        f"None: collinear with {other}" if other else format_estimate(*estimate, spec=".2f")
        for other, estimate in zip(table["tied_to"], estimates, strict=True)
    ]
    for name in table.columns.intersection(["spread", "logistic_kept", "naive_bayes"]):
        label = "Geometric SD" if name == "spread" else get_model_label(name)
        display[label] = [format_number(ratio, ".2f") for ratio in table[name]]
    caption = "The geometric standard deviation (SD) is over patients: 1 means the same odds ratio for all."
    if (table["tied_to"] != "").any():
        caption += " A collinear variable cannot change alone: its odds ratio would describe impossible patients."
    page.add_table("odds_ratios", table.sort_index(), caption, display)
