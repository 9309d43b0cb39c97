"""The "Hyperparameter search" section."""

from collections.abc import Iterator

import pandas as pd

from sweep.evaluation.labels import get_column_label
from sweep.evaluation.search.metrics import SearchMetrics
from sweep.evaluation.search.scores import MIN_DIFFERENCE, STANDARD_ERRORS, get_sorted_values
from sweep.formatting import format_count, format_hyperparameter, format_list, format_number
from sweep.report.page import Page
from sweep.report.sections.search_figures import add_effects_figure, add_surface_figure

MAX_DISPLAYED_LEADERS = 10


def add_search_section(page: Page, search: SearchMetrics, chosen: pd.DataFrame | None) -> None:
    """Add the analysis of the search. `chosen` is `ResultsFile.chosen`, or None for an unfinished run."""
    page.add_section("Hyperparameter search")
    page.add_text(
        f"The grid has {format_count(len(search.grid), 'candidate')}. The search uses cross-validation inside each",
        "outer fold, and runs once more on all rows for the final model.",
        f"The validation {get_column_label(search.metric)} selects the best candidate, so it is optimistically biased:",
        "quote only test performance.",
        "Weight decay is in multiples of √(rows · p · (1 − p)), where p is the event rate."
        if search.has_relative_decay
        else "",
    )
    if chosen is not None:
        display = _format_candidates(chosen.drop(columns="combination"))
        page.add_table("chosen", chosen, "The best candidate of each fold.", display)
    _add_edges(page, search)
    add_effects_figure(page, search)
    _add_importance(page, search)
    add_surface_figure(page, search)
    if len(search.grid) > 1:
        _add_leaders(page, search)
        _add_agreement(page, search)
    _add_states(page, search)


def _format_candidates(table: pd.DataFrame) -> pd.DataFrame:
    columns = table.columns.intersection(["weight_decay", "step_size"])
    return table.assign(**{name: table[name].map(format_hyperparameter) for name in columns}).rename(
        columns=get_column_label
    )


def _format_range(minimum: str | float, maximum: str | float) -> str:
    return (
        format_hyperparameter(minimum)
        if minimum == maximum
        else f"{format_hyperparameter(minimum)} to {format_hyperparameter(maximum)}"
    )


def _add_edges(page: Page, search: SearchMetrics) -> None:
    def describe_edges(is_improving: bool) -> str:
        return format_list(
            [
                f"the {'upper' if edge.is_upper else 'lower'} edge for {get_column_label(edge.hyperparameter)}"
                for edge in search.edges
                if edge.is_improving == is_improving
            ]
        )

    if search.wider_grid:
        page.add_text(
            f"The best candidate lies on the grid's edge and its neighbours are clearly worse: {describe_edges(True)}.",
            "A wider grid may do better. Replace the study's [grid] table with this one, and run it into a new",
            "directory with --reuse and this run's path, so that only the new candidates are trained.",
        )
        page.add_code(search.wider_grid)
    if flat_edges := describe_edges(False):
        page.add_text(
            f"The best candidate lies on {flat_edges}, but its neighbours there are within noise of it, so these",
            "scores are no evidence for more extreme values.",
        )


def _add_importance(page: Page, search: SearchMetrics) -> None:
    table, metric = search.importance, get_column_label(search.metric)
    if table.empty:
        return
    display = pd.DataFrame(
        {
            "Hyperparameter": table["hyperparameter"].map(get_column_label),
            "Best value": list(map(format_hyperparameter, table["best_value"])),
            "Worst value": list(map(format_hyperparameter, table["worst_value"])),
            f"Difference in {metric}": table["score_range"].map("{:.4f}".format),
            "Variance explained": [format_number(fraction, ".0%") for fraction in table["variance_fraction"]],
        }
    )
    caption = (
        "Hyperparameter importance. The difference is between its best and worst value, with the others tuned at "
        "each. Variance explained is its main effect over the grid; the remainder is interactions and noise."
    )
    page.add_table("search_importance", table, caption, display)


def _add_leaders(page: Page, search: SearchMetrics) -> None:
    page.add_text(*_describe_noise(search))
    leaders = search.leaders.head(MAX_DISPLAYED_LEADERS)
    display = _format_candidates(leaders[search.grid.columns])
    display[f"validation {get_column_label(search.metric)}"] = leaders["score"].map("{:.4f}".format)
    display["behind the best"] = leaders["difference"].map("{:z.4f}".format)
    if search.ranking_fold_count > 1:
        display["within noise"] = leaders["within_noise"]
    caption = (
        f"The leading candidates in {search.name}, on {search.ranking_fold_count} of "
        f"{search.inner_fold_count} inner folds."
    )
    page.add_table("search_leaders", search.leaders, caption, display)


def _describe_noise(search: SearchMetrics) -> Iterator[str]:
    if search.ranking_fold_count < 2:
        yield "Noise cannot be estimated until the candidates are scored on two inner folds."
        return
    other_count = len(search.within_noise) - 1
    yield (
        f"The search has {format_count(other_count, 'other candidate')} within noise of the best: behind it by at most "
        f"{STANDARD_ERRORS} standard errors of the paired difference over the inner folds, or by at most "
        f"{MIN_DIFFERENCE}."
    )
    if other_count:
        values = {name: get_sorted_values(search.within_noise, name) for name in search.grid.columns}
        ranges = [f"{get_column_label(name)} {_format_range(items[0], items[-1])}" for name, items in values.items()]
        yield f"With the best, they span {format_list(ranges)}."


def _add_agreement(page: Page, search: SearchMetrics) -> None:
    table = search.agreement
    if table.empty:
        return
    page.add_text(
        f"In {table['within_noise'].sum()} of {len(table)} other folds, the best candidate of {search.name} is",
        "within noise of that fold's own best.",
        "The folds share training rows, so agreement measures stability and is no independent confirmation.",
    )
    display = _format_candidates(search.grid.iloc[table["combination"]].reset_index(drop=True))
    display.insert(0, "fold", table["fold"])
    display["rank correlation"] = [format_number(value, "z.2f") for value in table["rank_correlation"]]
    display["agrees"] = table["within_noise"]
    caption = (
        f"Agreement between folds: each one's best candidate, and Spearman's correlation of all its candidates' scores "
        f"with those in {search.name}."
    )
    page.add_table("search_agreement", table, caption, display)


def _add_states(page: Page, search: SearchMetrics) -> None:
    table = search.states
    if (table["state"] == "complete").all():
        return
    display = table[["state", "inner_folds", "candidates"]].rename(columns=get_column_label)
    for name in search.grid.columns:
        display[get_column_label(name)] = list(
            map(_format_range, table[f"{name}_min"], table[f"{name}_max"], strict=True)
        )
    caption = f"The candidates of {search.name} by state and number of inner folds trained, with their ranges."
    if (table["state"] == "pruned").any():
        caption += " A race trains larger ensembles only for promoted candidates; the others are pruned at 0 folds."
    page.add_table("search_states", table, caption, display)
