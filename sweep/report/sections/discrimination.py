"""The "Discrimination" section."""

from collections.abc import Iterator

import pandas as pd

from sweep.evaluation.labels import get_model_label
from sweep.evaluation.metrics import PredictionMetrics
from sweep.evaluation.run import RunEvaluation
from sweep.formatting import format_estimate, format_list, format_number, format_p_value
from sweep.report.page import Page
from sweep.report.plotting import add_legend, create_roc_axes, get_line_style
from sweep.results.reader import ResultsFile


def add_discrimination_section(page: Page, metrics: PredictionMetrics, caption: str) -> None:
    """Add the performance table, whose `caption` states its methods, the ROC curves and the specificities."""
    page.add_section("Discrimination")
    page.add_text(
        "The AUC (area under the ROC curve) is the probability that a patient with the event gets a higher risk than "
        "one without: 0.5 is chance and 1 is perfect."
    )
    _add_performance_table(page, metrics.performance.reset_index(), caption)
    _add_roc_curves(page, metrics)
    specificity = metrics.discrimination.specificity
    by_sensitivity = specificity.pivot_table("interpolated", "model", "sensitivity", sort=False)
    display = by_sensitivity.rename(columns="At {:.0%} sensitivity".format).reset_index(names="Model")
    caption = "Specificity: the proportion of patients without the event who are classified correctly."
    page.add_table("specificity", specificity, caption, display)


def _add_performance_table(page: Page, table: pd.DataFrame, caption: str) -> None:
    auc = table[["auc", "auc_low", "auc_high"]].to_numpy()
    differences = table[["ann_minus_this", "difference_low", "difference_high"]].to_numpy()
    display = pd.DataFrame(
        {
            "Model": table["model"].map(get_model_label),
            "Rows": table["rows"],
            "AUC (95% confidence interval)": [format_estimate(*estimate) for estimate in auc],
            "Network minus this": [format_estimate(*estimate, spec="+z.3f") for estimate in differences],
            "p": table["p_vs_ann"].map(format_p_value),
            "Brier score": table["brier"],
            "Calibration slope": [format_number(slope, ".2f") for slope in table["calibration_slope"]],
        }
    )
    if "auc_fold_mean" in table:
        display.insert(3, "Pooled AUC", table["auc_pooled"])
    page.add_table("performance", table, caption, display)


def _add_roc_curves(page: Page, metrics: PredictionMetrics) -> None:
    curves = metrics.discrimination.roc_curves
    figure, axes = create_roc_axes()
    for model, curve in curves.groupby("model", sort=False):
        label = f"{get_model_label(str(model))} ({format_number(metrics.performance['auc_pooled'][model])})"
        axes.plot(curve["false_positive_rate"], curve["sensitivity"], label=label, **get_line_style(str(model)))
    add_legend(axes, loc="lower right")
    page.add_figure("roc", figure, "ROC curves of the pooled predictions, with their AUCs.", curves)


def add_fold_auc(page: Page, evaluation: RunEvaluation) -> None:
    """Add the table of each outer fold's test AUC."""
    featured = evaluation.results.test_areas[evaluation.metrics.featured_models].rename(columns=get_model_label)
    display = featured.reset_index(names="Fold", allow_duplicates=True)
    page.add_table("test_areas", evaluation.fold_auc, "Test AUC in each outer fold.", display)


def describe_test_intervals(results: ResultsFile) -> Iterator[str]:
    """Yield the caption of a run's performance table."""
    study = results.study
    if study.folds.splits:
        yield "The AUC is the mean over the splits. The pooled AUC and all other metrics use each row's mean test risk."
    else:
        yield "The AUC is the mean over the outer folds."
        yield "The pooled AUC also compares rows of different folds, whose risks come from different models."
    if study.folds.by:
        yield f"The AUC thus measures discrimination within these values of {study.folds.by}."
    clustering = f" and for several rows per {study.folds.group}" if study.folds.group else ""
    yield f"Confidence intervals and p-values allow for cross-validation{clustering}."
    configured = {score.casefold() for score in study.data.scores}
    directions = [f"{'smaller' if f'-{name}'.casefold() in configured else 'larger'} {name}" for name in results.scores]
    if directions:
        yield f"Scores are compared on the rows that have them, and higher risk means {format_list(directions)}."
