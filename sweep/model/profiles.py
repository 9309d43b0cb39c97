"""Summary statistics of each variable in the training rows."""

from typing import Self

import numpy as np

from sweep.data.cohort import Variable
from sweep.records import record, stored


@record
class Profile:
    """The distribution of one variable, in its own unit.

    A categorical variable has `level_fractions`, and a numeric variable has the other statistics. They are computed
    over the observed values, and are None if there are none.
    """

    missing_fraction: float = stored("missing")
    minimum: float | None = stored("low", default=None)
    maximum: float | None = stored("high", default=None)
    mean: float | None = stored("mean", default=None)
    standard_deviation: float | None = stored("sd", default=None)
    level_fractions: list[float] | None = stored("shares", default=None)

    @classmethod
    def from_column(cls, variable: Variable, column: np.ndarray) -> Self:
        """Summarize the values of `variable` in `column`, of shape (row,) with NaN for missing."""
        observed = column[~np.isnan(column)]
        missing_fraction = 1 - len(observed) / len(column)
        if not len(observed):
            return cls(missing_fraction)
        if variable.levels:
            counts = np.bincount(observed.astype(int), minlength=len(variable.levels))
            return cls(missing_fraction, level_fractions=(counts / len(observed)).tolist())
        statistics = (observed.min(), observed.max(), observed.mean(), observed.std())
        minimum, maximum, mean, standard_deviation = map(float, statistics)
        return cls(missing_fraction, minimum, maximum, mean, standard_deviation)
