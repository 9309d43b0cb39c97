"""Commands that report on runs."""

from typer import Typer

from sweep.cli import options

app = Typer()


@app.command()
def report(run: options.RunPath) -> None:
    """Rebuild a run's report, calculator, summary, tables and figures. An unfinished run gets a partial report."""
    from sweep.api.outputs import rebuild_report
    from sweep.storage.run_directory import RunDirectory

    run_directory = RunDirectory.open_existing(run)
    print(*rebuild_report(run_directory), f"Wrote {run_directory.path / 'report.html'}", sep="\n")
