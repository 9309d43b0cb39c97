"""Decision curve analysis: the net benefit of treating patients whose risk reaches a threshold probability."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._inputs import to_probability_array, to_risk_sample
from sweep.stats.roc import ScoreHistogram

if TYPE_CHECKING:
    import pandas as pd


def net_benefit(
    outcome: ArrayLike, risk: ArrayLike, thresholds: ArrayLike | None = None, weight: ArrayLike | None = None
) -> pd.DataFrame:
    """Return the net benefit, in true positives per patient, at each of `thresholds` (default 0.01 to 0.99).

    `outcome`, `risk` (0..1) and `weight` have shape (row,). Columns: threshold, model, treat_all, treat_none.
    """
    import pandas as pd

    sample = to_risk_sample(outcome, risk, weight)
    probabilities = np.arange(1, 100) / 100 if thresholds is None else to_probability_array(thresholds, "thresholds")
    if probabilities.max() == 1:
        raise InputError("thresholds must be below 1, where the cost of a false positive is infinite.")
    histogram = ScoreHistogram.from_sample(sample)
    curve = histogram.compute_roc_curve()
    point_index = len(histogram.scores) - np.searchsorted(histogram.scores, probabilities)
    prevalence = np.average(sample.event, weights=sample.weight)
    false_positive_cost = (1 - prevalence) * probabilities / (1 - probabilities)
    benefit = prevalence * curve.sensitivity[point_index]
    return pd.DataFrame(
        {
            "threshold": probabilities,
            "model": benefit - false_positive_cost * curve.false_positive_rate[point_index],
            "treat_all": prevalence - false_positive_cost,
            "treat_none": 0.0,
        }
    )
