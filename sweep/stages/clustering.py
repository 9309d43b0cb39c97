"""The dependence between rows of one group."""

import numpy as np


def estimate_intraclass_correlation(residuals: np.ndarray, groups: np.ndarray) -> float:
    """Return the correlation, clipped to [0, 1], of two `residuals` (row,) that have the same code in `groups`."""
    sizes, square_sum = np.bincount(groups), residuals @ residuals
    covariance = ((np.bincount(groups, residuals) ** 2).sum() - square_sum) / max(sizes @ (sizes - 1), 1)
    return float(np.clip(covariance * len(residuals) / max(square_sum, 1e-12), 0, 1))
