"""The "Decisions" section."""

import pandas as pd

from sweep.evaluation.decisions import DecisionMetrics
from sweep.evaluation.labels import get_model_label
from sweep.evaluation.metrics import PredictionMetrics
from sweep.formatting import format_estimate, format_p_value
from sweep.report.page import Page
from sweep.report.plotting import GREY, add_legend, create_axes, get_line_style, set_percent_ticks

COUNT_LABELS = {"tp": "True positives", "fp": "False positives", "fn": "False negatives", "tn": "True negatives"}
PROPORTION_LABELS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
}


def add_decisions_section(page: Page, metrics: PredictionMetrics) -> None:
    """Add the decision curves and the confusion matrices."""
    page.add_section("Decisions")
    _add_decision_curves(page, metrics.decisions, metrics.event_rate)
    _add_confusion_table(page, metrics.decisions)


def _add_decision_curves(page: Page, decisions: DecisionMetrics, event_rate: float) -> None:
    curves = decisions.net_benefit
    figure, axes = create_axes("Threshold probability", "Net benefit")
    for model, column in decisions.net_benefit_columns.items():
        axes.plot(curves["threshold"], curves[column], label=get_model_label(model), **get_line_style(model))
    axes.plot(curves["threshold"], curves["treat_all"], "--", color=GREY, linewidth=1, label="Treat all")
    axes.axhline(0, color="black", linewidth=0.8, label="Treat none")
    axes.set_ylim(-0.1 * event_rate, 1.05 * event_rate)
    add_legend(axes)
    set_percent_ticks(axes.xaxis)
    caption = (
        "Decision curves: true positives per patient, minus false positives weighted by the odds of the threshold "
        "probability. The highest curve is the best policy."
    )
    page.add_figure("decision_curve", figure, caption, curves)


def _add_confusion_table(page: Page, decisions: DecisionMetrics) -> None:
    table = decisions.confusion
    cells = {label: [f"{count:,.0f}" for count in table[name]] for name, label in COUNT_LABELS.items()}
    for name, label in PROPORTION_LABELS.items():
        estimates = table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        cells[label] = [format_estimate(*estimate, spec=".0%") for estimate in estimates]
    cells["McNemar's p against the network"] = list(map(format_p_value, table["p_mcnemar"]))
    display = pd.DataFrame(cells, index=table["model"]).T.reset_index(names="Measure", allow_duplicates=True)
    origin = ", the event rate" if decisions.is_default_threshold else ""
    caption = (
        f"The 2 × 2 table (confusion matrix) at a threshold probability of {decisions.threshold:.1%}{origin}, with "
        "95% confidence intervals."
    )
    page.add_table("two_by_two", table, caption, display)
