"""Commands that start, monitor and stop a run."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from sweep.cli import options, printing
from sweep.errors import RESUME_HINT

if TYPE_CHECKING:
    from sweep.execution.status import RunStatus
    from sweep.storage.run_directory import RunDirectory

app = Typer()


@contextmanager
def _handle_interrupt(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted. {message}", file=sys.stderr)
        raise Exit(128 + getattr(interrupt, "signal_number", signal.SIGINT)) from None


@app.command()
def demo(output: options.RunOutput = None, workers: options.Workers = None) -> None:
    """Run a whole study on the bundled heart disease table."""
    from sweep.data.builtin import BUNDLED

    print("Cleveland heart disease data: Janosi, Steinbrunn, Pfisterer and Detrano (UCI, CC BY 4.0).", file=sys.stderr)
    run(BUNDLED / "demo.toml", output, workers)


@app.command()
def run(
    study: options.StudyPath,
    output: options.RunOutput = None,
    workers: options.Workers = None,
    share: Annotated[
        str | None, Option(metavar="I/N", help="Run only this shard of the next batch, as an element of a job array")
    ] = None,
    reuse: options.ReusedRuns = None,
) -> None:
    """Run a study here, or on the ranks of mpirun or srun. The same command resumes it."""
    from sweep.api import running

    with _handle_interrupt(RESUME_HINT):
        if share:
            running.run_shard(study, output, workers, share, reuse or ())
        elif results := running.run(study, output, workers=workers, reuse=reuse or ()):
            printing.print_results(results)


@app.command()
def submit(
    study: options.StudyPath,
    output: options.RunOutput = None,
    wait: Annotated[bool, Option("--wait", help="Block until the run ends")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the batch scripts and submit nothing")] = False,
    reuse: options.ReusedRuns = None,
) -> None:
    """Run a study as Slurm jobs. The same command resumes it."""
    from sweep.api import submitting
    from sweep.api.progress import print_messages

    if dry_run:
        print(submitting.render_scripts(study, output))
        return
    with _handle_interrupt(RESUME_HINT):
        directory, summary = submitting.submit_study(study, output, None, reuse or (), print_messages)
    print(summary, flush=True)
    if wait:
        with _handle_interrupt("The jobs continue; `sweep cancel` stops them."):
            printing.print_results(submitting.wait_for_results(directory, print_messages))


@app.command()
def status(
    run: options.RunPath,
    as_json: Annotated[bool, Option("--json", help="Print JSON; with --watch, one object per line")] = False,
    watch: Annotated[bool, Option("--watch", help="Print each change until the run stops")] = False,
) -> None:
    """Show a run's state, progress, best candidates, jobs and errors."""
    from sweep.api.monitoring import format_status_line
    from sweep.execution.status import get_status, watch_status
    from sweep.results.leaders import list_leading_candidates
    from sweep.storage.run_directory import RunDirectory

    directory = RunDirectory.open_existing(run)
    if not watch:
        _print_status(directory, get_status(directory), as_json, indent=2)
        return
    with _handle_interrupt("The run is not affected."):
        shown_candidates: list[dict] = []
        for current in watch_status(directory):
            if current.state != "running" or as_json:
                _print_status(directory, current, as_json, indent=None)
                continue
            print(format_status_line(current))
            if (candidates := list_leading_candidates(directory)) != shown_candidates:
                shown_candidates = candidates
                printing.print_leading_candidates(candidates)
            sys.stdout.flush()


def _print_status(directory: RunDirectory, status: RunStatus, as_json: bool, indent: int | None) -> None:
    from sweep.api.monitoring import format_status
    from sweep.results.leaders import list_leading_candidates

    candidates = list_leading_candidates(directory)
    if as_json:
        print(json.dumps(asdict(status) | {"best_candidates": candidates}, indent=indent), flush=True)
        return
    print(*format_status(status), sep="\n")
    printing.print_leading_candidates(candidates)


@app.command()
def cancel(run: options.RunPath) -> None:
    """Stop a run. Finished work is kept."""
    from sweep.execution.cancellation import cancel_run
    from sweep.storage.run_directory import RunDirectory

    was_active = cancel_run(RunDirectory.open_existing(run))
    print("Cancelled. `sweep run` or `sweep submit` resumes it." if was_active else "Nothing of this run was running.")


@app.command("job", hidden=True)
def run_job(
    run: Path,
    attempt_number: int,
    role: str,
    name: str,
    started: float,
    core_count: int,
    minutes: int,
    memory_mib: int,
    faulty_nodes: str,
) -> None:
    """The entry point of the batch scripts that `submit` writes."""
    from sweep.api import submitting
    from sweep.storage.job_records import JobRecord
    from sweep.storage.run_directory import RunDirectory

    job = JobRecord(name, role, started, core_count, minutes, memory_mib, faulty_nodes.replace(",", " ").split())
    with _handle_interrupt("Another job continues the run."):
        submitting.run_job(RunDirectory(run), attempt_number, job)


@app.command("mpi-plugin", hidden=True)
def print_mpi_plugin() -> None:
    """Print the value of `srun --mpi` that matches the MPI library."""
    from sweep.execution.backends.mpi import get_srun_plugin

    print(get_srun_plugin())
