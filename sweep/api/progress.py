"""Progress on standard error: a bar on a terminal, and periodic lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from sweep.data.cohort import OUTCOME
from sweep.execution.driver import ProgressCallback, RunProgress
from sweep.formatting import format_duration
from sweep.workflow.context import Context
from sweep.workflow.grid import Grid

LINE_INTERVAL = 10  # seconds


def print_messages(messages: Iterable[str]) -> None:
    for message in messages:
        print(message, file=sys.stderr, flush=True)


def describe_cohort(context: Context) -> list[str]:
    """Return lines on the size of the cohort, and on the rows and columns that were excluded."""
    cohort = context.cohort
    return [
        f"{len(cohort.outcome):,} rows, {cohort.outcome.sum(dtype=int):,} events, {len(cohort.variables):,} variables.",
        *(f"Excluded {count:,} row(s): {reason}." for reason, count in cohort.flow),
        *(
            f"Excluded column '{name}': {reason}."
            for name, reason in cohort.left_out.items()
            if name and "data." not in reason and reason != OUTCOME
        ),
        *cohort.notes,
    ]


def _format_progress(progress: RunProgress) -> str:
    remaining = "" if progress.seconds_left is None else f", about {format_duration(progress.seconds_left)} left"
    stage = progress.stage.replace("_", " ")
    return f"{stage}: {progress.tasks_done:,} of {progress.tasks_known:,} known tasks{remaining}"


@contextmanager
def display_progress(context: Context, worker_count: int, is_shown: bool) -> Iterator[ProgressCallback]:
    """Describe the run, and yield the callback that shows its progress. Without `is_shown`, nothing is printed."""
    if not is_shown:
        yield lambda _: None
        return
    candidate_count = len(Grid.from_study(context.study))
    print_messages([*describe_cohort(context), f"{candidate_count:,} candidates on {worker_count} worker(s)."])
    console = Console(stderr=True)
    if console.is_terminal and not console.is_jupyter:
        with Progress(BarColumn(), TextColumn("{task.description}"), console=console, transient=True) as bar:
            bar_id = bar.add_task("starting", total=1)

            def update_bar(progress: RunProgress) -> None:
                bar.update(bar_id, completed=progress.fraction_done, description=_format_progress(progress))

            yield update_bar
        return
    next_line_time, has_estimate = 0.0, False

    def print_line(progress: RunProgress) -> None:
        nonlocal next_line_time, has_estimate
        if time.monotonic() >= next_line_time or (progress.seconds_left is not None and not has_estimate):
            next_line_time, has_estimate = time.monotonic() + LINE_INTERVAL, progress.seconds_left is not None
            print_messages([_format_progress(progress)])

    yield print_line
