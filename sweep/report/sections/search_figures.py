"""The figures of the "Hyperparameter search" section. Their size does not depend on the number of candidates."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from sweep.evaluation.labels import get_column_label
from sweep.evaluation.predictions import downsample_indices
from sweep.evaluation.search.metrics import SearchMetrics
from sweep.formatting import format_count, format_hyperparameter
from sweep.report.page import Page
from sweep.report.plotting import BLUE, GREY, RED, create_axes

MAX_TICK_CHARACTERS = 42  # per axis, including one space per label
MAX_MARKED_VALUES = 30
MAX_OTHER_FOLDS = 10


def add_effects_figure(page: Page, search: SearchMetrics) -> None:
    """Add one panel per varied hyperparameter, with the validation score against its values."""
    effects = search.effects
    names = list(effects[effects["fold"] == search.fold].dropna(subset="best")["hyperparameter"].unique())
    if not names:
        return
    column_count = min(len(names), 2 if len(names) == 4 else 3)
    row_count = math.ceil(len(names) / column_count)
    figure = Figure(figsize=(0.8 + 2.6 * column_count, 0.4 + 2.6 * row_count), layout="constrained")
    for index, name in enumerate(names):
        axes = figure.add_subplot(row_count, column_count, index + 1, sharey=figure.axes[0] if index else None)
        _plot_effect(axes, search, name)
        if index % column_count == 0:
            axes.set_ylabel(_get_score_label(search))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=column_count + 1)
    caption = f"Validation score against each hyperparameter in {search.name}{_describe_screening(search)}."
    if len(search.promoted_cells):
        caption += " Ensemble sizes are compared among the promoted candidates, and the rest at the smallest size."
    page.add_figure("search_hyperparameters", figure, caption, effects)


def _plot_effect(axes: Axes, search: SearchMetrics, hyperparameter: str) -> None:
    effects = search.effects[search.effects["hyperparameter"] == hyperparameter]
    by_fold = {fold: table.reset_index(drop=True) for fold, table in effects.groupby("fold", sort=False)}
    table = by_fold.pop(search.fold)
    _set_value_ticks(axes.xaxis, list(table["value"]))
    indices = downsample_indices(len(table))
    for index, other in enumerate(list(by_fold.values())[:MAX_OTHER_FOLDS]):
        axes.plot(other["best"][indices], color=GREY, linewidth=0.5, label="" if index else "Best in other folds")
    points = table.loc[indices]
    quartiles = points["lower_quartile"], points["upper_quartile"]
    axes.fill_between(indices, *quartiles, color=BLUE, alpha=0.15, linewidth=0, label="Interquartile range")
    axes.plot(points["median"], "--", color=BLUE, linewidth=1, label="Median")
    marker = "o" if len(table) <= MAX_MARKED_VALUES else ""
    axes.plot(points["best"], color=BLUE, linewidth=2, marker=marker, markersize=3, label="Best")
    axes.set_xlabel(_get_axis_label(search, hyperparameter))


def add_surface_figure(page: Page, search: SearchMetrics) -> None:
    """Add a heat map of the validation score over architecture and weight decay."""
    surface = search.surface
    if surface.isna().all(axis=None):
        return
    labels = _get_axis_label(search, "weight_decay"), _get_axis_label(search, "hidden")
    figure, axes = create_axes(*labels, 5.6, min(4.4, 1.6 + 0.3 * len(surface)))
    # The worst fifth of a large surface has one colour, which leaves more contrast near the optimum.
    clipped_fraction = 0.2 if surface.size > 30 else 0
    if search.metric == "auc":
        colors = {"cmap": "viridis", "vmin": np.nanquantile(surface, clipped_fraction)}
    else:
        colors = {"cmap": "viridis_r", "vmax": np.nanquantile(surface, 1 - clipped_fraction)}
    image = axes.imshow(surface, aspect="auto", origin="lower", interpolation="none", **colors)
    figure.colorbar(image, label=_get_score_label(search))
    _set_value_ticks(axes.xaxis, list(surface.columns))
    _set_value_ticks(axes.yaxis, list(surface.index))

    def mark_cells(cells: pd.DataFrame, marker: str, color: str, size: float) -> None:
        x, y = surface.columns.get_indexer(cells["weight_decay"]), surface.index.get_indexer(cells["hidden"])
        axes.plot(x, y, marker, color=color, markersize=size, markeredgecolor="white", markeredgewidth=0.5)

    caption = f"The best score of each cell in {search.name}{_describe_screening(search)}."
    caption += " The star is the best candidate."
    if 0 < len(search.promoted_cells) <= surface.size / 2:
        mark_cells(search.promoted_cells.iloc[downsample_indices(len(search.promoted_cells))], "o", "black", 3.5)
        caption += " Dots were promoted to the race's last round."
    mark_cells(search.leaders.head(1), "*", RED, 13)
    if surface.isna().any(axis=None):
        caption += " White cells diverged or have no score yet."
    page.add_figure("search_surface", figure, caption, surface.reset_index())


def _set_value_ticks(axis: Axis, values: list) -> None:
    """Label the positions 0, 1, … with `values`, omitting as many as would overlap."""
    labels = list(map(format_hyperparameter, values))
    max_tick_count = max(2, MAX_TICK_CHARACTERS // (max(map(len, labels)) + 2))
    stride = math.ceil(len(labels) / max_tick_count)
    axis.set_ticks(range(0, len(labels), stride), labels[::stride], fontsize=8)


def _get_axis_label(search: SearchMetrics, hyperparameter: str) -> str:
    unit = " (multiples)" if hyperparameter == "weight_decay" and search.has_relative_decay else ""
    return get_column_label(hyperparameter).capitalize() + unit


def _get_score_label(search: SearchMetrics) -> str:
    return f"Validation {get_column_label(search.metric)}"


def _describe_screening(search: SearchMetrics) -> str:
    if search.screening_fold_count == search.inner_fold_count:
        return ""
    return f", on the {format_count(search.screening_fold_count, 'inner fold')} that the candidates have in common"
