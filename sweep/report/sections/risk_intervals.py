"""The "Uncertainty of each risk" section."""

import pandas as pd

from sweep.evaluation.risk_intervals import RiskIntervals
from sweep.report.page import Page
from sweep.report.plotting import BLUE, ORANGE, create_axes, create_roc_axes, set_percent_ticks

RESAMPLING_NOTE = (
    "Resampling variability takes the selected hyperparameters and variables as given and omits the bias of weight "
    "decay, so it contains the true value less often than a confidence interval would."
)


def add_risk_intervals_section(page: Page, intervals: RiskIntervals | None) -> None:
    """Add the intervals on risks and the ROC band, if the model has intervals."""
    if intervals is None:
        return
    page.add_section("Uncertainty of each risk")
    table = intervals.table
    figure, axes = create_axes("Predicted risk", "Interval bounds", 4.6, 4.2)
    bounds = table[["risk_low", "risk_high"]]
    axes.plot(table["risk"], bounds, ".", color=BLUE, alpha=0.4, markersize=3, label=["Interval", ""])
    axes.plot(table["risk"], table["risk"], color="black", linewidth=1)
    if "network_low" in table:
        axes.plot(table["risk"], table[["network_low", "network_high"]], color=ORANGE, label=["Confidence network", ""])
        axes.legend()
    set_percent_ticks(axes.xaxis, axes.yaxis)
    percentage = f"{100 * intervals.level:g}%"
    if intervals.replicate_count is None:
        caption = (
            f"Patients' risks with {percentage} confidence intervals for the event rate among patients with the same "
            "values. They allow for variable selection, weight decay and missing values."
        )
    else:
        caption = (
            f"Patients' risks with their {percentage} resampling variability over {intervals.replicate_count:,} "
            f"bootstrap replicates. {RESAMPLING_NOTE}"
        )
    page.add_figure("risk_limits", figure, caption, table)
    if intervals.roc_band is not None:
        _add_roc_band(page, intervals.roc_band, percentage, intervals.replicate_count is not None)


def _add_roc_band(page: Page, band: pd.DataFrame, percentage: str, is_out_of_bag: bool) -> None:
    figure, axes = create_roc_axes()
    axes.fill_between(band["false_positive_rate"], band["low"], band["high"], alpha=0.25, color=BLUE, linewidth=0)
    axes.plot(band["false_positive_rate"], band["median"], color=BLUE)
    if is_out_of_bag:
        caption = (
            f"The {percentage} band of the bootstrap replicates' ROC curves, each on its out-of-bag rows. Those rows "
            "were used for model selection, so this is not a test estimate."
        )
    else:
        caption = f"The {percentage} band of the outer folds' mean ROC curve, over bootstrap samples of the test rows."
    page.add_figure("roc_band", figure, caption, band)
