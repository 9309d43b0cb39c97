"""Compare two models over repeated, overlapping splits."""

import math

from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._inference import Difference, make_difference_test
from sweep.stats._inputs import to_finite_array


def corrected_resampled_t_test(
    differences: ArrayLike, n_train: float, n_test: float, level: float = 0.95
) -> Difference:
    """Apply Nadeau and Bengio's test to the mean of `differences`, shape (split,), at the confidence `level`.

    `n_train` and `n_test` are the training and test sizes of one split, as row counts or fractions. Splits share
    rows, so the variance of the mean is s^2 (1 / splits + n_test / n_train).
    """
    values = to_finite_array(differences, "differences")
    if not (n_train > 0 and n_test > 0):
        raise InputError(f"n_train and n_test must be positive, but are {n_train} and {n_test}.")
    split_count = len(values)
    variance = values.var(ddof=1) * (1 / split_count + n_test / n_train) if split_count > 1 else math.nan
    return make_difference_test(values.mean(), variance, level, df=split_count - 1)
