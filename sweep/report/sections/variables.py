"""The "Variables" section."""

import pandas as pd

from sweep.evaluation.variables import VariableMetrics
from sweep.report.page import Page
from sweep.report.plotting import BLUE, GREY, RED, create_axes, plot_forest, set_integer_ticks

MAX_PLOTTED_VARIABLES = 40
# By `variables.method`: the axis label, and the definition for the caption.
IMPORTANCE_MEASURES = {
    "backward": (
        "Validation AUC lost without the variable",
        "The AUC lost on retraining without each variable, at the first step of elimination. A variable loses little "
        "while a correlated one remains.",
    ),
    "drop_one": (
        "Validation AUC lost without the variable",
        "The AUC lost on retraining without each variable. A variable loses little while a correlated one remains.",
    ),
    "permutation": ("Validation AUC lost on permutation", "The AUC lost on permuting each variable's values."),
    "sensitivity": ("Range of predicted risk", "The mean range of a patient's risk over each variable's values."),
    "univariate": ("−log₁₀ p", "Each variable's univariate p-value, as a negative logarithm."),
}


def add_variables_section(page: Page, variables: VariableMetrics | None) -> None:
    """Add the variable ranking and the elimination curves, if variables were ranked."""
    if variables is None:
        return
    page.add_section("Variables")
    page.add_text(
        f"The final model uses {variables.selected_count} of the {len(variables.ranking)} variables.",
        "One ranking is noisy, so each outer fold has its own.",
        "A variable is reliably important if it ranks high in all of them.",
    )
    _add_ranking(page, variables.ranking)
    _add_importance(page, variables)
    _add_elimination_curves(page, variables)


def _add_ranking(page: Page, ranking: pd.DataFrame) -> None:
    labels = ranking["variable"].mask(ranking["forced"], ranking["variable"] + " (forced)")
    plotted = ranking.head(MAX_PLOTTED_VARIABLES)
    figure, axes = plot_forest(
        "Rank (1 is the most important)",
        list(labels[plotted.index]),
        plotted["mean_rank"],
        plotted["best_rank"],
        plotted["worst_rank"],
        plotted["final_kept"],
    )
    set_integer_ticks(axes.xaxis)
    subset = f", for the first {len(plotted)}" if len(plotted) < len(ranking) else ""
    caption = f"Mean rank and its range over the outer folds{subset}. Filled points are in the final model."
    page.add_figure("ranking_spread", figure, caption)
    display = pd.DataFrame(
        {
            "Rank": ranking["rank"],
            "Variable": labels,
            "Ranks in folds": [f"{best} to {worst}" for best, worst in ranking[["best_rank", "worst_rank"]].to_numpy()],
            "Selected in folds": ranking["kept_share"].map("{:.0%}".format),
            "In the final model": ranking["final_kept"],
        }
    )
    caption = "The consensus ranking."
    if ranking["forced"].any():
        caption += " A forced variable (variables.keep) ranks first whatever its importance."
    page.add_table("ranking", ranking, caption, display)


def _add_importance(page: Page, variables: VariableMetrics) -> None:
    if variables.importance.empty:
        return
    plotted = variables.importance.head(MAX_PLOTTED_VARIABLES)
    x_label, definition = IMPORTANCE_MEASURES[variables.method]
    figure, axes = plot_forest(x_label, list(plotted["variable"]), plotted["mean"], plotted["min"], plotted["max"])
    axes.plot(plotted["final"], axes.get_yticks(), "x", color=RED, markersize=5, zorder=4)
    axes.axvline(0, linestyle=":", color=GREY)
    subset = f", for the first {len(plotted)}" if len(plotted) < len(variables.importance) else ""
    caption = f"{definition} Mean and range over the outer folds{subset}; crosses are the final model's."
    page.add_figure("variable_importance", figure, caption, variables.importance)


def _add_elimination_curves(page: Page, variables: VariableMetrics) -> None:
    figure, axes = create_axes("Variables", "Validation AUC")
    final = variables.final_curve
    outer = variables.elimination.drop(index=final.index)
    for index, (_, curve) in enumerate(outer.groupby("fold")):
        axes.plot(curve["size"], curve["auc"], color=GREY, linewidth=0.6, label="" if index else "Outer folds")
    axes.fill_between(final["size"], final["low"], final["high"], alpha=0.2, color=BLUE, linewidth=0)
    axes.plot(final["size"], final["auc"], color=BLUE, linewidth=2, label="Final model")
    axes.axvline(variables.selected_count, linestyle=":", color=RED, label="Selected")
    set_integer_ticks(axes.xaxis)
    axes.legend(loc="lower right")
    caption = (
        "AUC by number of variables, with 95% confidence intervals over the inner folds. The same rows selected the "
        "variables, so the curve is optimistically biased."
    )
    page.add_figure("elimination", figure, caption, variables.elimination)
