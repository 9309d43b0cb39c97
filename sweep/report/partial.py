"""The report of an unfinished run."""

from pathlib import Path

from sweep.evaluation.partial import PartialEvaluation
from sweep.report.page import Page
from sweep.report.plotting import apply_style
from sweep.report.sections.reuse import add_reuse_section
from sweep.report.sections.search import add_search_section


def compose_partial_page(evaluation: PartialEvaluation) -> Page:
    """Return the page of an unfinished run: its progress and its search so far."""
    data, progress = evaluation.results.study.data, evaluation.progress
    page = Page(f"Partial report: predicting {data.outcome}", Path(data.path).name, evaluation.build_summary())
    page.add_section("Progress")
    caption = "The validation scores so far in each fold's search: one per candidate and inner fold."
    page.add_table("search_progress", progress, caption, progress)
    if evaluation.search is not None:
        with apply_style():
            add_search_section(page, evaluation.search, None)
    add_reuse_section(page, evaluation.reuse)
    return page
