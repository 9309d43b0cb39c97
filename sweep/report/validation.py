"""The report of an external validation: the study's holdout, or a table given to `sweep validate`."""

from sweep.evaluation.validation import ValidationEvaluation
from sweep.report.page import Page
from sweep.report.plotting import apply_style
from sweep.report.sections.calibration import add_calibration_section
from sweep.report.sections.decisions import add_decisions_section
from sweep.report.sections.discrimination import add_discrimination_section
from sweep.report.sections.patients import add_patient_flow
from sweep.report.sections.subgroups import add_subgroups_section

DIFFERENCE_HEADER = [
    "Variable",
    "Development",
    "Validation",
    "Standardised difference",
    "Missing in development",
    "Missing in validation",
]
INTERVAL_CAPTION = (
    "Confidence intervals (on the logit scale) and p-values use DeLong's variance with t quantiles, clustered by "
    "patient if the table identifies repeated patients."
)


def compose_validation_page(evaluation: ValidationEvaluation) -> Page:
    """Return the page of an external validation. It opens with the data problems."""
    metrics = evaluation.metrics
    title = f"Validating the model of {evaluation.model.study.data.outcome}"
    page = Page(title, f"On {evaluation.name}", evaluation.summary)
    with apply_style():
        _add_cohorts_section(page, evaluation)
        add_discrimination_section(page, metrics, INTERVAL_CAPTION)
        add_calibration_section(page, metrics.calibration)
        add_decisions_section(page, metrics)
        add_subgroups_section(page, metrics)
    return page


def _add_cohorts_section(page: Page, evaluation: ValidationEvaluation) -> None:
    model, differences = evaluation.model, evaluation.cohort_differences
    page.add_section("The two cohorts")
    page.add_text(
        f"The model was developed on {model.row_count:,} rows with an event rate of {model.event_rate:.1%}; in the "
        f"validation cohort the rate is {evaluation.metrics.event_rate:.1%}.",
        "Nothing was refitted.",
    )
    page.add_text(*evaluation.data_notes)
    add_patient_flow(page, evaluation.flow)
    caption = "Means, or proportions of a level. An absolute standardised difference above 0.1 indicates a shift."
    page.add_table("cohort_differences", differences, caption, differences.set_axis(DIFFERENCE_HEADER, axis=1))
