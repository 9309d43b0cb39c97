"""The "Reliable diagnoses" section."""

import pandas as pd

from sweep.evaluation.reliability import CLASSES, ReliabilityMetrics
from sweep.formatting import format_number
from sweep.report.page import Page
from sweep.report.plotting import BLUE, ORANGE, create_axes, set_percent_ticks

RULE_COLORS = {"Transductive": BLUE, "Probability": ORANGE}


def add_reliability_section(page: Page, reliability: ReliabilityMetrics | None) -> None:
    """Add each reliability rule's coverage and error rate, if the study has `reliability.transductive`."""
    if reliability is None:
        return
    page.add_section("Reliable diagnoses")
    page.add_text(
        "The transductive rule adds the patient to the training rows with the predicted diagnosis and retrains.",
        "The diagnosis is reliable if the prediction changes by less than a threshold fitted on validation rows.",
    )
    table = reliability.table
    display = pd.DataFrame(
        {
            "Rule": table["rule"],
            "Patients": table["patients"],
            "Reliable": table["reliable"],
            "Proportion reliable": table["reliable_share"].map("{:.1%}".format),
            "Errors": table["errors"],
            "Error rate": [format_number(rate, ".1%") for rate in table["error_share"]],
        }
    )
    caption = "Test rows whose diagnosis each rule classifies as reliable, and the errors among them."
    page.add_table("reliability", table, caption, display)

    figure, axes = create_axes("Proportion classified as reliable", "Error rate among them")
    for (rule, patients), curve in reliability.curves.groupby(["rule", "patients"], sort=False):
        style, color = "-" if CLASSES[str(patients)] else "--", RULE_COLORS[str(rule)]
        axes.plot(curve["reliable_share"], curve["error_share"], style, color=color, label=f"{rule}, {patients}")
    axes.legend()
    set_percent_ticks(axes.xaxis, axes.yaxis)
    page.add_figure("reliability_curves", figure, "Both rules at every threshold. Lower is better.", reliability.curves)
