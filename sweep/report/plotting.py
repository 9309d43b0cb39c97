"""The style, axes and plot types that all figures share."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from sweep.config.models import NETWORK

# The Okabe–Ito palette, which is distinguishable with colour vision deficiency.
BLUE, ORANGE, GREEN, RED, PINK, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
GREY = "#777777"
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY]})",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # "$" in a column name is not a math delimiter
    "text.usetex": False,
    "svg.hashsalt": "sweep",
}
LABEL_WIDTH, LEGEND_WIDTH = 40, 30  # characters per line
LINE_HEIGHT, ROW_PADDING = 0.14, 0.07  # inches


def apply_style() -> AbstractContextManager:
    """Return the context manager inside which figures are created and rendered."""
    return matplotlib.rc_context(STYLE)


def render_figure(figure: Figure) -> tuple[bytes, bytes]:
    """Return `figure` as SVG and as 300 dpi PNG."""
    svg, png = io.BytesIO(), io.BytesIO()
    with apply_style(), warnings.catch_warnings(action="ignore"):  # about glyphs that the font lacks
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        figure.set_layout_engine("none")  # a second layout pass would take as long as drawing
        figure.savefig(png, format="png", dpi=300, pil_kwargs={"compress_level": 2})
    return svg.getvalue(), png.getvalue()


def create_axes(x_label: str, y_label: str = "", width: float = 5.2, height: float = 3.6) -> tuple[Figure, Axes]:
    """Return a figure of `width` by `height` inches, and its only axes."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def create_roc_axes() -> tuple[Figure, Axes]:
    """Return a figure and axes for ROC curves, with the chance diagonal."""
    figure, axes = create_axes("1 − specificity", "Sensitivity", 4.6, 4.4)
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    return figure, axes


def create_labelled_rows(x_label: str, labels: Sequence[str]) -> tuple[Figure, Axes, np.ndarray]:
    """Return a figure, axes with one row per label from the top down, and each row's y coordinate.

    Labels are wrapped, and a row's height grows with its number of lines.
    """
    wrapped = [wrap_label(label) for label in labels]
    heights = np.array([ROW_PADDING + LINE_HEIGHT * (label.count("\n") + 1) for label in wrapped])
    positions = heights.cumsum() - heights / 2
    figure, axes = create_axes(x_label, width=6.2, height=0.8 + heights.sum())
    axes.set_yticks(positions, wrapped, fontsize=8)
    axes.set_ylim(heights.sum(), 0)
    return figure, axes, positions


def plot_forest(
    x_label: str, labels: Sequence[str], value: Any, lower: Any, upper: Any, is_filled: Any = True
) -> tuple[Figure, Axes]:
    """Plot one estimate with its interval per label. All arguments are (label,); `is_filled` may be a scalar."""
    figure, axes, positions = create_labelled_rows(x_label, labels)
    axes.hlines(positions, lower, upper, color=BLUE, linewidth=1.2)
    colors = np.where(np.broadcast_to(is_filled, len(positions)), BLUE, "white")
    axes.scatter(value, positions, s=22, edgecolors=BLUE, c=colors, zorder=3)
    return figure, axes


def wrap_label(label: str, width: int = LABEL_WIDTH) -> str:
    """Wrap `label` at `width` characters without truncating it. Control characters become spaces."""
    return textwrap.fill("".join(character if character.isprintable() else " " for character in label), width)


def add_legend(axes: Axes, **options: Any) -> None:
    """Add a legend of the labelled lines. Unlike `Axes.legend()`, it wraps labels and keeps those like "_score"."""
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    axes.legend(lines, [wrap_label(str(line.get_label()), LEGEND_WIDTH) for line in lines], **options)


def get_line_style(model: str) -> dict[str, Any]:
    """Return the options of `Axes.plot` that emphasize the network's curve over other models'."""
    return {"linewidth": 2.0, "zorder": 3} if model == NETWORK else {"linewidth": 1.0}


def set_decimal_log_ticks(axis: Axis) -> None:
    """Label a logarithmic `axis` 0.5, 1, 2 instead of with powers of ten."""
    lower, upper = axis.get_view_interval()
    multiples: tuple[float, ...] = (1, 1.2, 1.5, 2, 3, 5, 7, 8, 9)
    if upper / lower > 300:
        multiples = (1,)
    elif upper / lower > 5:
        multiples = (1, 2, 5)
    axis.set_major_locator(ticker.LogLocator(subs=multiples))
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    axis.set_minor_locator(ticker.NullLocator())


def set_integer_ticks(axis: Axis) -> None:
    """Place the ticks of `axis` on integers only."""
    axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def set_percent_ticks(*axes: Axis) -> None:
    """Label each of `axes`, which hold fractions, in percent."""
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
