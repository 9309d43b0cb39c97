"""The "Repeated splits" section."""

from sweep.evaluation.splits import SplitMetrics
from sweep.formatting import format_number
from sweep.report.page import Page
from sweep.report.plotting import BLUE, GREY, create_roc_axes
from sweep.report.sections.decisions import PROPORTION_LABELS

MEASURE_LABELS = PROPORTION_LABELS | {
    "auc": "AUC",
    "binormal_auc": "Binormal AUC",
    "threshold": "Threshold probability",
    "accuracy_over_chance": "Accuracy over chance",
}


def add_splits_section(page: Page, splits: SplitMetrics | None) -> None:
    """Add the network's metrics and binormal ROC curves over the splits, if the study has `folds.splits`."""
    if splits is None:
        return
    page.add_section("Repeated splits")
    display = splits.aggregates.rename(index=MEASURE_LABELS, columns=str.capitalize).reset_index(names="Measure")
    caption = (
        "The network over the splits. Each threshold is fitted on that split's test rows, so the metrics at it are "
        "optimistically biased."
    )
    page.add_table("splits", splits.by_split, caption, display)
    if not len(splits.sensitivities):
        page.add_text("No split has a binormal fit, because the risks are constant or separate the classes.")
        return
    rates = splits.mean_curve["false_positive_rate"]
    figure, axes = create_roc_axes()
    axes.plot(rates, splits.sensitivities.T, color=GREY, linewidth=0.4)
    axes.plot(rates, splits.mean_curve["sensitivity"], color=BLUE, linewidth=2)
    caption = (
        f"Each split's binormal ROC curve, and that of their mean parameters (AUC {format_number(splits.mean_auc)})."
    )
    page.add_figure("binormal_roc", figure, caption, splits.mean_curve)
