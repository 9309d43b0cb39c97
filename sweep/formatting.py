"""Formatting of numbers and lists for the terminal and the report. An undefined number is never printed as "nan"."""

import math
from collections.abc import Sequence

UNDEFINED = "–"


def format_number(value: float | None, spec: str = ".3f") -> str:
    """Format `value` with the format specification `spec`, or return `UNDEFINED` for None and NaN."""
    return UNDEFINED if value is None or math.isnan(value) else format(value, spec)


def format_estimate(value: float, lower: float, upper: float, *, spec: str = ".3f") -> str:
    """Format an estimate as "value (lower to upper)", without the confidence interval if that is undefined."""
    if math.isnan(value) or math.isnan(lower) or math.isnan(upper):
        return format_number(value, spec)
    return f"{value:{spec}} ({lower:{spec}} to {upper:{spec}})"


def format_p_value(p: float) -> str:
    """Format a p-value for a table cell."""
    if p < 0.001:
        return "<0.001"
    return format_number(p, ".3f" if p < 0.1 else ".2f")


def format_p_clause(p: float) -> str:
    """Format a p-value for a sentence, such as "p = 0.47"."""
    if math.isnan(p):
        return "p is undefined"
    return "p < 0.001" if p < 0.001 else f"p = {format_p_value(p)}"


def format_duration(seconds: float) -> str:
    """Format `seconds` in seconds, minutes or hours."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def format_core_hours(core_hours: float) -> str:
    """Format `core_hours` with one decimal, or with two significant digits below 1."""
    return f"{core_hours:,.1f}" if core_hours >= 1 else f"{round(core_hours, 4):.2g}"


def format_size(byte_count: float) -> str:
    """Format `byte_count` in MB or GB."""
    return f"{byte_count / 1e6:.0f} MB" if byte_count < 1e9 else f"{byte_count / 1e9:.1f} GB"


def format_architecture(hidden: str) -> str:
    """Describe an architecture given as in `/grid/hidden`: "0", "14" or "8-4"."""
    if hidden == "0":
        return "no hidden layer"
    if "-" in hidden:
        return f"two hidden layers of {hidden.replace('-', ' and ')} units"
    return f"one hidden layer of {hidden} {'unit' if hidden == '1' else 'units'}"


def format_hyperparameter(value: str | float) -> str:
    """Format a hyperparameter's value, with three significant digits if it is not an integer."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 999.5 <= value < 1e6 else f"{value:.3g}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or the regular plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str]) -> str:
    """Join `items` as "a, b and c"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
