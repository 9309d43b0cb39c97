"""Terminal output of the commands."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from sweep.evaluation.labels import get_column_label, get_model_label
from sweep.formatting import UNDEFINED, format_duration, format_hyperparameter, format_number, format_size

if TYPE_CHECKING:
    from sweep.api.planning import Plan
    from sweep.api.results import Results
    from sweep.data.summary import SchemaSummary

TOP_VARIABLES = 10
RACE_FROM = 500  # combinations


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns without wrapping or truncation, so that the output can be searched and pasted."""
    cells = [
        ["".join(letter if letter.isprintable() else " " for letter in str(cell)) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print()
    for row in cells:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def print_schema(summary: SchemaSummary) -> None:
    """Print how each column is read, and each choice that the drafted study makes."""
    rows = []
    for column in summary.columns:
        values = ", ".join(column.levels[:4]) + (f", … ({len(column.levels)} levels)" if len(column.levels) > 4 else "")
        values = values if column.range is None else "{:g} to {:g}".format(*column.range)
        missing = f"{column.missing_fraction:.0%}"
        rows.append((column.name, column.kind, missing, values[:60], column.exclusion_reason or ""))
    print_table(("column", "kind", "missing", "values", "excluded because"), rows)
    print(
        f"\n{summary.row_count:,} rows, {summary.event_count:,} events.",
        *(f"Excluded {count:,} row(s): {reason}." for reason, count in summary.flow),
        *summary.notes,
        *(
            f"The study sets {'.'.join(choice.key)} to {choice.value!r}: {choice.reason.removesuffix('.')}."
            for choice in summary.choices
        ),
        sep="\n",
    )


def print_plan(plan: Plan, worker_count: int) -> None:
    """Print the estimates of `plan`, with the time on `worker_count` workers."""
    is_race = plan.context.study.grid.strategy == "race"
    print(
        f"{plan.candidate_count:,} candidates on {plan.inner_split_count} inner folds in each of {plan.outer_count} "
        f"outer folds and the final model: {'at most ' if is_race else ''}{plan.network_count:,} networks "
        "in the search."
    )
    if plan.reuse:
        print(plan.reuse)
    stages = {**plan.core_seconds, "total": sum(plan.core_seconds.values())}
    rows = [(stage, f"{seconds / 3600:.4f}", format_duration(seconds)) for stage, seconds in stages.items()]
    print_table(("stage", "core-hours", "on one core"), rows)
    print(f"\nTime here: about {format_duration(plan.estimate_seconds(worker_count))} on {worker_count} worker(s).")
    least, most = plan.estimate_range(worker_count)
    if most > 1.2 * least:
        print(f"It depends on the best candidate's size: from {format_duration(least)} to {format_duration(most)}.")
    print(f"Memory: up to {format_size(plan.worker_bytes)} per worker. Disk: about {format_size(plan.disk_bytes)}.")
    if plan.candidate_count >= RACE_FROM and not is_race:
        print('For a grid this large, grid.strategy = "race" is many times faster.')


def print_results(results: Results) -> None:
    """Print the best candidates, test performance, top variables and conclusions of a finished run."""
    _print_best_candidates(results)
    _print_performance(results.summary["models"])
    if results.study.variables.method != "none":
        _print_ranking(results)
    if wider_grid := results.summary.get("search", {}).get("wider_grid"):
        print("\nThe best candidate lies on the grid's edge, and its neighbours are clearly worse.")
        print(
            f"Try this grid in a new run, with --reuse {shlex.quote(str(results.path.parent))}:\n\n{wider_grid}", end=""
        )
    print("", *results.summary["answer"], sep="\n")
    print(f"\nIn {results.path.parent}: report.html, calculator.html, results.h5, model.h5, summary.json")


def _print_best_candidates(results: Results) -> None:
    table = results.chosen.drop(columns="combination")
    unit = " (multiple)" if results.study.grid.has_relative_decay else ""
    table["weight_decay"] = [f"{value:.3g}{unit}" for value in table["weight_decay"]]
    for name in table.columns.intersection(["validation_auc", "validation_log_loss", "test_auc"]):
        table[name] = table[name].map(format_number)
    print("\nBest candidates:", end="")
    print_table(list(map(get_column_label, table.columns)), table.itertuples(index=False))


def _print_performance(models: dict[str, dict[str, Any]]) -> None:
    rows = [
        (
            get_model_label(model),
            format_number(metrics["auc"]),
            UNDEFINED if None in metrics["auc_ci"] else " to ".join(map(format_number, metrics["auc_ci"])),
            format_number(metrics["auc_pooled"]),
            format_number(metrics.get("p_vs_ann"), ".2g"),
        )
        for model, metrics in models.items()
    ]
    print_table(("model", "test AUC", "95% confidence interval", "pooled AUC", "p against network"), rows)


def _print_ranking(results: Results) -> None:
    from sweep.evaluation.conclusions import get_forced_variables

    forced = get_forced_variables(results)
    rows = [
        (
            row.rank,
            f"{row.variable} (forced)" if row.variable in forced else row.variable,
            f"{row.best_rank} to {row.worst_rank}",
            f"{row.kept_share:.0%}",
            "yes" if row.final_kept else "no",
        )
        for row in results.ranking.head(TOP_VARIABLES).itertuples()
    ]
    print_table(("rank", "variable", "ranks in folds", "selected in folds", "in final model"), rows)


def print_leading_candidates(candidates: list[dict[str, Any]]) -> None:
    """Print the `best_candidates` of `status --json`, if there are any."""
    if candidates:
        header = [name.replace("combination", "candidate").replace("auc", "validation AUC") for name in candidates[0]]
        rows = [map(format_hyperparameter, candidate.values()) for candidate in candidates]
        print("\nBest candidates so far:", end="")
        print_table([name.replace("_", " ") for name in header], map(list, rows))
