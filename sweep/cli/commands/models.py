"""Commands that apply a saved model."""

import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

import sweep
from sweep.cli import options

PROGRESS_INTERVAL_SECONDS = 2

app = Typer()


@app.command(context_settings=options.ALLOW_EXTRA_ARGUMENTS)
def predict(
    invocation: Context,
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[
        Path, Option("--output", "-o", help="The CSV file to write, or - for standard output", readable=False)
    ],
    names: options.Names = None,
    sheet: options.Sheet = None,
    keys: options.Keys = None,
    quick_limits: Annotated[
        bool, Option("--quick-limits", help="Take the intervals from the confidence network")
    ] = False,
    training_run: Annotated[Path | None, Option(help="Add transductive reliability, from this run's rows")] = None,
) -> None:
    """Write each row's risk, with its confidence interval and any warning."""
    from sweep.api.predicting import write_predictions

    next_progress_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS

    def print_progress(row_count: int) -> None:
        nonlocal next_progress_time
        if time.monotonic() > next_progress_time:
            next_progress_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS
            print(f"{row_count:,} rows", file=sys.stderr)

    read_options = options.parse_read_settings(options.parse_data_options(names, sheet, keys, invocation.args))
    notes = write_predictions(
        sweep.Model.load(model), table, output, read_options, print_progress, quick_limits, training_run
    )
    for note in notes:
        print(note, file=sys.stderr)
    print(f"Wrote {output}", file=options.get_message_stream(output))


@app.command(context_settings=options.ALLOW_EXTRA_ARGUMENTS)
def validate(
    invocation: Context,
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[Path, Option("--output", "-o", help="The directory to write")],
    names: options.Names = None,
    sheet: options.Sheet = None,
    keys: options.Keys = None,
    training_run: Annotated[Path | None, Option(help="Check for overlap with this run's training rows")] = None,
) -> None:
    """Evaluate a frozen model on another cohort."""
    from sweep.api.validation import validate_model

    data_options = options.parse_data_options(names, sheet, keys, invocation.args)
    summary = validate_model(model, table, output, training_run, data_options)
    problem_count = len(summary["data_problems"])
    warnings, conclusions = summary["answer"][:problem_count], summary["answer"][problem_count:]
    print(*warnings, *summary["data_notes"], *conclusions, f"The report is {output / 'report.html'}", sep="\n")
