"""The "Reused runs" section."""

from sweep.evaluation.reuse import ReuseHistory
from sweep.report.page import Page


def add_reuse_section(page: Page, history: ReuseHistory) -> None:
    """Add the runs that this one reused and the settings that changed, if there are any."""
    if not history.runs:
        return
    page.add_section("Reused runs")
    page.add_text(
        "This run took the results whose inputs were unchanged from the runs below, directly or through one another.",
        "Reuse changes no number, but a study that was revised after its test AUC was seen is optimistically biased.",
        "An unfinished run shows no test result.",
    )
    table = history.tabulate_changes()
    display = table.assign(setting=table["setting"].replace("", "none changed"))
    display = display.set_axis(["Run", "Finished", "Setting", "In that run", "In this run"], axis=1)
    page.add_table("reused_runs", table, "The settings that differ from each reused run.", display)
