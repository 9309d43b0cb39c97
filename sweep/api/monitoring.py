"""A run's status as text. It imports no numerical library, so that `sweep status` is quick."""

import textwrap
from typing import Any

from sweep.execution.status import RunStatus
from sweep.formatting import format_core_hours, format_duration


def format_status_line(status: RunStatus) -> str:
    stage = f" ({status.stage})" if status.stage else ""
    remaining = f", about {format_duration(status.seconds_left)} left" if status.seconds_left else ""
    return f"{status.state}{stage}: {status.tasks_done:,} of {status.tasks_known:,} known tasks done{remaining}"


def format_status(status: RunStatus) -> list[str]:
    """Return the lines of `sweep status`. Only the first error is followed by the end of its log."""
    lines = [
        format_status_line(status),
        f"core-hours: {format_core_hours(status.core_hours)} used, "
        f"{format_core_hours(status.core_hours_allocated)} allocated",
    ]
    for attempt in status.attempts:
        lines.append(
            "attempt at {started}: {backend}, {workers} worker(s), {tasks_run:,} task(s) run".format(**attempt)
        )
    lines += ["job {id} ({role}): {state}, {reason}".format(**job).removesuffix(", None") for job in status.jobs]
    lines += [_format_error(error, has_tail=index == 0) for index, error in enumerate(status.errors)]
    return [*lines, status.note] if status.note else lines


def _format_error(error: dict[str, Any], has_tail: bool) -> str:
    text = "error, {count} time(s): {message}\n  log: {log}".format(**error)
    if has_tail and error["log_tail"]:
        text += "\n" + textwrap.indent(error["log_tail"], "  | ")
    return text
