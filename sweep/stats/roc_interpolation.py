"""Evaluate ROC curves at given sensitivities or false positive rates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._inputs import FloatArray, IndexArray, require_level, to_probability_array
from sweep.stats.roc import RocCurve, roc_curve

if TYPE_CHECKING:
    import pandas as pd

# Cumulative sums of weights differ from a target rate such as 0.75 by rounding error.
RATE_TOLERANCE = 1e-10


def specificity_at_sensitivity(
    outcome: ArrayLike, score: ArrayLike, sensitivities: ArrayLike = (0.25, 0.5, 0.75), weight: ArrayLike | None = None
) -> pd.DataFrame:
    """Return the specificity at each of `sensitivities` (0..1). The other arguments are as in `auc`.

    Columns: sensitivity, interpolated, attained, attained_sensitivity, threshold. `interpolated` is linear between
    ROC points. `attained` is the specificity at `threshold`, the highest threshold with at least that sensitivity.
    """
    import pandas as pd

    targets = to_probability_array(sensitivities, "sensitivities")
    curve = roc_curve(outcome, score, weight)
    point_index, interpolated = _interpolate_curve(curve.sensitivity, curve.specificity, targets)
    return pd.DataFrame(
        {
            "sensitivity": targets,
            "interpolated": interpolated,
            "attained": curve.specificity[point_index],
            "attained_sensitivity": curve.sensitivity[point_index],
            "threshold": curve.threshold[point_index],
        }
    )


def roc_band(curves: Sequence[RocCurve], level: float = 0.95, n_points: int = 101) -> pd.DataFrame:
    """Return the mean sensitivity of `curves`, with pointwise percentile intervals at `level`.

    Columns: false_positive_rate (`n_points` evenly spaced values), mean, low, high. On a vertical segment of a curve,
    the maximum sensitivity is used.
    """
    import pandas as pd

    require_level(level)
    if len(curves) == 0 or n_points < 2:
        raise InputError(f"roc_band requires at least 1 curve and n_points >= 2, but got {len(curves)} and {n_points}.")
    grid = np.linspace(0, 1, n_points)
    sensitivities = [
        _interpolate_curve(curve.specificity[::-1], curve.sensitivity[::-1], 1 - grid)[1] for curve in curves
    ]
    low, high = np.quantile(sensitivities, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return pd.DataFrame({"false_positive_rate": grid, "mean": np.mean(sensitivities, axis=0), "low": low, "high": high})


def _interpolate_curve(x: FloatArray, y: FloatArray, targets: FloatArray) -> tuple[IndexArray, FloatArray]:
    """For each target, return the first index at which the non-decreasing `x` reaches it, and `y` interpolated."""
    index = np.searchsorted(x, targets - RATE_TOLERANCE)
    previous_index = np.maximum(index - 1, 0)
    excess = x[index] - targets
    segment_fraction = np.divide(
        excess, x[index] - x[previous_index], out=np.zeros(len(targets)), where=excess > RATE_TOLERANCE
    )
    return index, y[index] + segment_fraction * (y[previous_index] - y[index])
