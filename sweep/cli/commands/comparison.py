"""The `compare` command."""

import json
import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

app = Typer()

METRIC_LABELS = {
    "auc": "AUC",
    "log_loss": "log loss",
    "calibration_slope": "calibration slope",
    "observed_over_expected": "observed / expected",
}
MAX_SETTING_WIDTH = 60


@app.command()
def compare(
    run_a: Annotated[Path, Argument(metavar="RUN_A", help="A finished run")],
    run_b: Annotated[Path, Argument(metavar="RUN_B", help="The run to subtract")],
    as_json: Annotated[bool, Option("--json", help="Print JSON")] = False,
) -> None:
    """Compare two runs: their settings, and paired differences in test performance."""
    from sweep.api import comparison

    summary = comparison.compare(run_a, run_b)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    print(f"A: {run_a}\nB: {run_b}")
    _print_settings(summary)
    _print_metrics(summary)
    print("", *summary["answer"], sep="\n")


def _print_settings(summary: dict[str, Any]) -> None:
    from sweep.cli.printing import print_table

    def format_value(value: Any) -> str:
        return textwrap.shorten(json.dumps(value, ensure_ascii=False), MAX_SETTING_WIDTH, placeholder=" …")

    rows = [(key, format_value(values["a"]), format_value(values["b"])) for key, values in summary["settings"].items()]
    if rows:
        print_table(("setting", "A", "B"), rows)
    else:
        print("\nThe settings are the same.")
    if not summary["same_table"]:
        print("The tables differ.")


def _print_metrics(summary: dict[str, Any]) -> None:
    from sweep.cli.printing import print_table
    from sweep.formatting import UNDEFINED, format_number, format_p_value

    rows = []
    for name, label in METRIC_LABELS.items():
        bounds, p = summary[f"{name}_difference_ci"], summary["p" if name == "auc" else f"{name}_p"]
        rows.append(
            (
                label,
                format_number(summary[f"{name}_a"]),
                format_number(summary[f"{name}_b"]),
                format_number(summary[f"{name}_difference"], "+z.3f"),
                UNDEFINED if None in bounds else " to ".join(format_number(bound, "+z.3f") for bound in bounds),
                UNDEFINED if p is None else format_p_value(p),
            )
        )
    header = (f"on {summary['rows']:,} rows", "A", "B", "A minus B", "95% confidence interval", "p")
    print_table(header, rows)
