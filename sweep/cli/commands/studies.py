"""Commands that prepare a study."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

from sweep.cli import options, printing

app = Typer()


@app.command(context_settings=options.ALLOW_EXTRA_ARGUMENTS)
def init(
    invocation: Context,
    table: options.TablePath,
    outcome: Annotated[str, Option(help="The column to predict")],
    positive: Annotated[list[str] | None, Option(help="The outcome's value for the event; may be repeated")] = None,
    negative: Annotated[list[str] | None, Option(help="An outcome value that is a non-event; may be repeated")] = None,
    names: options.Names = None,
    sheet: options.Sheet = None,
    keys: options.Keys = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The study; by default <table's name>.toml")] = None,
) -> None:
    """Show how each column is read, and write a commented study."""
    from sweep.api.drafting import write_draft
    from sweep.config.base import parse_settings
    from sweep.config.data import DataSettings

    data_keys = options.parse_data_options(names, sheet, keys, invocation.args)
    data_keys |= {"path": str(table), "outcome": outcome}
    for key, values in (("positive", positive), ("negative", negative)):
        if values:
            data_keys[key] = options.parse_positive_values(values)
    output = output or Path(f"{Path(table.name.removesuffix('.gz')).stem}.toml")
    printing.print_schema(write_draft(parse_settings(DataSettings, data_keys, "The options"), output))
    print(f"Wrote {output}. Check its choices and exclusions, then give it to `sweep plan` or `sweep run`.")


@app.command()
def plan(study: options.StudyPath, reuse: options.ReusedRuns = None) -> None:
    """Check a study, and estimate its time, memory and disk."""
    from sweep.api import planning
    from sweep.api.progress import describe_cohort
    from sweep.api.submitting import describe_recommended_request
    from sweep.execution.resources import get_worker_count

    estimate = planning.plan(study, reuse=reuse or ())
    print(*describe_cohort(estimate.context), sep="\n")
    printing.print_plan(estimate, get_worker_count(estimate.context))
    print(describe_recommended_request(estimate))


@app.command()
def simulate(
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write")],
    rows: Annotated[int, Option(min=1, max=3_000_000)] = 18_362,
    seed: Annotated[int, Option(min=0)] = 0,
    truth: Annotated[Path | None, Option(help="Also write each row's true risk to this file")] = None,
) -> None:
    """Write a synthetic registry with known truth: 72 variables and `died`."""
    from sweep.api.simulation import write_simulation

    event_count = write_simulation(output, rows, seed, truth)
    print(
        f"Wrote {output}: {rows:,} rows, 72 variables and the outcome `died`, with {event_count:,} events.",
        file=options.get_message_stream(output, truth),
    )
