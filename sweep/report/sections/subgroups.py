"""The "Subgroups" section."""

import pandas as pd

from sweep.config.models import NETWORK
from sweep.evaluation.labels import get_model_label
from sweep.evaluation.metrics import PredictionMetrics
from sweep.formatting import format_estimate, format_p_value
from sweep.report.page import Page
from sweep.report.plotting import GREY, plot_forest

MAX_PLOTTED_SUBGROUPS = 60


def add_subgroups_section(page: Page, metrics: PredictionMetrics) -> None:
    """Add the AUC in each subgroup, if there are subgroups."""
    table = metrics.subgroups
    if table is None:
        return
    page.add_section("Subgroups")
    labels = table["column"] + ": " + table["group"]
    plotted = table[(table["model"] == NETWORK) & table["auc"].notna()].head(MAX_PLOTTED_SUBGROUPS)
    if len(plotted):
        figure, axes = plot_forest("AUC", list(labels[plotted.index]), plotted["auc"], plotted["low"], plotted["high"])
        axes.axvline(metrics.performance["auc"][NETWORK], linestyle=":", color=GREY)
        caption = (
            "The network's AUC in each subgroup, with 95% confidence intervals. The dotted line is its overall AUC."
        )
        page.add_figure("subgroup_areas", figure, caption)
    display = pd.DataFrame(
        {
            "Model": table["model"].map(get_model_label),
            "Subgroup": labels,
            "Rows": table["n"],
            "Events": table["n_events"],
            "AUC (95% confidence interval)": [
                format_estimate(*auc) for auc in table[["auc", "low", "high"]].to_numpy()
            ],
            "p": table["p_difference"].map(format_p_value),
        }
    )
    page.add_table("subgroups", table, "p tests whether the AUC is equal in all of a column's subgroups.", display)
