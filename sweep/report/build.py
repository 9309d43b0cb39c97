"""The report of a finished run."""

from pathlib import Path

from sweep.evaluation.run import RunEvaluation
from sweep.formatting import format_core_hours
from sweep.report.calculator import format_event_name, render_calculator
from sweep.report.page import Page
from sweep.report.plotting import apply_style
from sweep.report.sections.calibration import add_calibration_section
from sweep.report.sections.decisions import add_decisions_section
from sweep.report.sections.discrimination import add_discrimination_section, add_fold_auc, describe_test_intervals
from sweep.report.sections.methods import add_methods_section
from sweep.report.sections.network import add_network_section
from sweep.report.sections.odds_ratios import add_odds_ratios_section
from sweep.report.sections.patients import add_patients_section
from sweep.report.sections.reliability import add_reliability_section
from sweep.report.sections.reuse import add_reuse_section
from sweep.report.sections.risk_intervals import add_risk_intervals_section
from sweep.report.sections.search import add_search_section
from sweep.report.sections.splits import add_splits_section
from sweep.report.sections.subgroups import add_subgroups_section
from sweep.report.sections.survival import add_survival_section
from sweep.report.sections.variables import add_variables_section
from sweep.report.validation import compose_validation_page
from sweep.storage.job_records import CoreHours


def render_run_report(evaluation: RunEvaluation, core_hours: CoreHours) -> dict[str, bytes]:
    """Return the report, the calculator and the holdout's report of a finished run, by path relative to the run."""
    files = {"calculator.html": render_calculator(evaluation.model).encode()}
    if evaluation.holdout is not None:
        holdout_files = compose_validation_page(evaluation.holdout).render_files()
        files |= {f"holdout/{name}": content for name, content in holdout_files.items()}
    page = compose_run_page(evaluation)
    if core_hours.used:
        page.add_section("Compute")
        page.add_text(
            f"The tasks of this run used {format_core_hours(core_hours.used)} core-hours, of "
            f"{format_core_hours(core_hours.allocated)} allocated up to the writing of the results."
        )
    return files | page.render_files()


def compose_run_page(evaluation: RunEvaluation) -> Page:
    """Return the page of a finished run, with its sections in reading order."""
    results, cohort, metrics = evaluation.results, evaluation.cohort, evaluation.metrics
    page = Page(
        f"Predicting {format_event_name(evaluation.model)}",
        f"{Path(results.study.data.path).name}: {cohort.row_count:,} rows, {cohort.event_count:,} events, "
        f"{cohort.variable_count:,} variables",
        evaluation.build_summary(),
    )
    with apply_style():
        add_patients_section(page, cohort)
        add_survival_section(page, evaluation.survival)
        add_search_section(page, evaluation.search, results.chosen)
        add_discrimination_section(page, metrics, " ".join(describe_test_intervals(results)))
        add_fold_auc(page, evaluation)
        add_splits_section(page, evaluation.splits)
        add_calibration_section(page, metrics.calibration)
        add_decisions_section(page, metrics)
        add_reliability_section(page, evaluation.reliability)
        add_variables_section(page, evaluation.variables)
        is_posterior = evaluation.model.posterior is not None
        add_odds_ratios_section(page, evaluation.odds_ratios, results.study.bootstrap.level, is_posterior)
        add_risk_intervals_section(page, evaluation.risk_intervals)
        add_network_section(page, evaluation.network_graph)
        add_subgroups_section(page, metrics)
        add_reuse_section(page, evaluation.reuse)
        add_methods_section(page, results, cohort, evaluation.model)
    return page
