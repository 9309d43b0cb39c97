"""Runs only the final model's workflow."""

from support import SEARCH_ONLY, make_context

from sweep.stages.pipeline import Pipeline
from sweep.workflow.replay import run_serially


def run_final_fold(table, *studies):
    """Return the final model's `FoldResults` for `table`, under `SEARCH_ONLY` and then `studies`."""
    context = make_context(table, SEARCH_ONLY, *studies)
    return run_serially(context, Pipeline(context).run_fold(context.final))
