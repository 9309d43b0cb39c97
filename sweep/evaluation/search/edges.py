"""Detection of a best candidate on the grid's edge, and the wider grid that it calls for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tomlkit

from sweep.config.grid import MAX_AXIS_LENGTH, MAX_MEMBERS, MAX_UNITS
from sweep.config.study import Study
from sweep.evaluation.search.scores import (
    FoldScores,
    get_magnitude,
    get_sorted_values,
    get_varied_hyperparameters,
    parse_architecture,
)

# On a fine grid, adjacent values always score alike. The neighbour is the nearest value at least this factor away.
MIN_NEIGHBOR_RATIO = 1.4
EXTENSION_FACTORS = (2, 4, 8)
MAXIMA = {
    "hidden": MAX_UNITS,
    "weight_decay": 1e12,
    "ensemble": MAX_MEMBERS,
    "step_size": np.inf,
    "passes": MAX_AXIS_LENGTH,
}


@dataclass(frozen=True)
class GridEdge:
    """A hyperparameter whose best value is the largest or smallest in the grid.

    Attributes:
        hyperparameter: A column of `ResultsFile.grid`.
        is_upper: Whether the best value is the largest.
        is_improving: Whether the neighbouring value is clearly worse, so that the optimum may lie outside the grid.
        new_values: Values beyond the edge, as in a study file.
    """

    hyperparameter: str
    is_upper: bool
    is_improving: bool
    new_values: list


def find_grid_edges(scores: FoldScores) -> list[GridEdge]:
    """Return the edges that the best candidate of `scores` lies on, except those that cannot be extended."""
    best_index = int(scores.ranking[0])
    best = scores.grid.iloc[best_index].to_dict()
    edges = []
    for name in get_varied_hyperparameters(scores.grid):
        values = get_sorted_values(scores.grid, name)
        is_upper = get_magnitude(best[name]) == get_magnitude(values[-1])
        is_lower = get_magnitude(best[name]) == get_magnitude(values[0])
        # More members do not overfit, and without a hidden layer all members are identical.
        if is_upper == is_lower or (name == "ensemble" and (is_lower or best["hidden"] == "0")):
            continue
        if new_values := _extend_axis(name, best[name], is_upper):
            neighbor = _find_neighbor(values[::-1] if is_upper else values)
            is_improving = scores.is_clearly_worse(scores.find_variant(best_index, name, neighbor), best_index)
            edges.append(GridEdge(name, is_upper, is_improving, new_values))
    return edges


def _find_neighbor(values: list) -> Any:
    """Return the neighbour of `values[0]`, given `values` in order of distance from it."""
    for value in values[1:]:
        smaller, larger = sorted(map(get_magnitude, (values[0], value)))
        if larger >= MIN_NEIGHBOR_RATIO * smaller:
            return value
    return values[-1]


def _extend_axis(name: str, edge_value: Any, is_upper: bool) -> list:
    factors = [factor if is_upper else 1 / factor for factor in EXTENSION_FACTORS]
    if name in ("weight_decay", "step_size"):
        rounded = [float(f"{edge_value * factor:.3g}") for factor in factors]
        return [value for value in rounded if 0 < value <= MAXIMA[name]]
    # Training time is proportional to an integer hyperparameter, so these are extended less far.
    layers = parse_architecture(edge_value) if name == "hidden" else [edge_value]
    scaled = [[int(np.clip(units * factor, 1, MAXIMA[name])) for units in layers] for factor in factors[:2]]
    distinct = dict.fromkeys(tuple(item) for item in scaled if item != layers)
    values = [item[0] if len(item) == 1 else list(item) for item in distinct]
    return [*values, 0] if name == "hidden" and layers and not is_upper else values


def format_wider_grid(study: Study, scores: FoldScores, edges: list[GridEdge]) -> str | None:
    """Return the study's `[grid]` table as TOML, extended beyond each improving edge, or None if there is none.

    Every earlier value stays in it exactly, so that `--reuse` finds its scores.
    """
    extensions = {edge.hyperparameter: edge.new_values for edge in edges if edge.is_improving}
    if not extensions:
        return None
    settings = {key: value for key, value in study.to_dict()["grid"].items() if key in scores.grid.columns}
    if "weight_decay" in extensions:
        settings["weight_decay"] = get_sorted_values(scores.grid, "weight_decay")
    for name, new_values in extensions.items():
        settings[name] = sorted([*settings[name], *new_values], key=np.sum)
    if "weight_decay" in extensions and study.grid.has_relative_decay:
        settings["weight_decay"] = {"multiples": settings["weight_decay"]}
    if isinstance(settings["weight_decay"], dict):
        inline_table = tomlkit.inline_table()
        inline_table.update(settings["weight_decay"])
        settings["weight_decay"] = inline_table
    settings |= study.grid.model_dump(exclude=set(MAXIMA), exclude_defaults=True)
    return tomlkit.dumps({"grid": settings})
