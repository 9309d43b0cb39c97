"""Calibration within bins of predicted risk: the calibration curve and chi-square tests."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._inference import compute_design_effect, estimate_weighted_proportion, make_chi_square_test
from sweep.stats._inputs import FloatArray, WeightedSample, to_probability_array, to_risk_sample

if TYPE_CHECKING:
    import pandas as pd

LIPPMANN_BANDS = (0.0, 0.025, 0.05, 0.1, 0.2, 0.3, 1.0)


@dataclass(frozen=True)
class CalibrationTest:
    """The statistic `chi2` over `df` bins. `p` is for test rows; `p_fitted` is for training rows (`df` - 2)."""

    chi2: float
    df: int
    p: float
    p_fitted: float
    groups: pd.DataFrame  # the bins, with the columns of `calibration_curve`


def calibration_curve(
    outcome: ArrayLike,
    risk: ArrayLike,
    weight: ArrayLike | None = None,
    n_groups: int = 10,
    level: float = 0.95,
    bands: ArrayLike | None = None,
    *,
    group: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return observed against predicted risk, in `n_groups` quantile bins or in the bins with the edges `bands`.

    `outcome`, `risk`, `weight`, `level` and `group` are as in `calibration`. Bins are closed on the right, tied risks
    share a bin, and empty bins are omitted.

    Columns: risk_from, risk_to, n, observed_events, expected_events, mean_risk, observed, low, high.
    """
    sample = to_risk_sample(outcome, risk, weight, group)
    edges = _get_quantile_edges(sample.score, n_groups) if bands is None else _validate_edges(sample.score, bands)
    return _tabulate_bins(sample, edges, level)


def hosmer_lemeshow(
    outcome: ArrayLike, risk: ArrayLike, n_groups: int = 10, level: float = 0.95, *, group: ArrayLike | None = None
) -> CalibrationTest:
    """Apply the Hosmer-Lemeshow test in `n_groups` quantile bins. The arguments are as in `calibration_curve`."""
    sample = to_risk_sample(outcome, risk, group=group)
    return _compute_bin_test(sample, _get_quantile_edges(sample.score, n_groups), level)


def calibration_in_bands(
    outcome: ArrayLike,
    risk: ArrayLike,
    bands: ArrayLike = LIPPMANN_BANDS,
    level: float = 0.95,
    *,
    group: ArrayLike | None = None,
) -> CalibrationTest:
    """As `hosmer_lemeshow`, in the fixed bins with the edges `bands` (0..1)."""
    sample = to_risk_sample(outcome, risk, group=group)
    return _compute_bin_test(sample, _validate_edges(sample.score, bands), level)


def _get_quantile_edges(risk: FloatArray, bin_count: int) -> FloatArray:
    if bin_count < 1:
        raise InputError(f"n_groups must be at least 1, but is {bin_count}.")
    # The order statistic at or below each of R's default quantiles gives the same bins without rounding error.
    edge_indices = np.arange(bin_count + 1) * (len(risk) - 1) // bin_count
    return np.sort(risk)[edge_indices]


def _validate_edges(risk: FloatArray, bands: ArrayLike) -> FloatArray:
    edges = to_probability_array(bands, "bands")
    if len(edges) < 2 or (np.diff(edges) <= 0).any():
        raise InputError(f"bands must be two or more increasing edges, but are {edges.tolist()}.")
    if risk.min() < edges[0] or risk.max() > edges[-1]:
        raise InputError(
            f"bands cover {edges[0]:g} to {edges[-1]:g}, but risk ranges from {risk.min():g} to "
            f"{risk.max():g}: start the edges at 0 and end them at 1."
        )
    return edges


def _split_into_bins(sample: WeightedSample, edges: FloatArray) -> dict[int, WeightedSample]:
    bin_index = np.searchsorted(edges[1:-1], sample.score)
    return {index: sample.select_rows(bin_index == index) for index in np.unique(bin_index)}


def _tabulate_bins(sample: WeightedSample, edges: FloatArray, level: float) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(
        {"risk_from": edges[index], "risk_to": edges[index + 1], **_summarize_bin(bin_sample, level)}
        for index, bin_sample in _split_into_bins(sample, edges).items()
    )


def _summarize_bin(sample: WeightedSample, level: float) -> dict[str, float]:
    observed = estimate_weighted_proportion(sample.event, sample, level)
    return {
        "n": len(sample.event),
        "observed_events": (sample.weight * sample.event).sum(),
        "expected_events": (sample.weight * sample.score).sum(),
        "mean_risk": float(np.average(sample.score, weights=sample.weight)),
        "observed": observed.value,
        "low": observed.low,
        "high": observed.high,
    }


def _compute_bin_test(sample: WeightedSample, edges: FloatArray, level: float) -> CalibrationTest:
    bins = _tabulate_bins(sample, edges, level)
    residual = (bins["observed_events"] - bins["expected_events"]).to_numpy()
    variance = (bins["expected_events"] * (1 - bins["mean_risk"])).to_numpy()
    # A bin whose risks are all 0 or all 1 has zero variance: it is uninformative, or makes the statistic undefined.
    has_variance = variance > 0
    with np.errstate(over="ignore"):
        terms = residual[has_variance] ** 2 / variance[has_variance]
        chi2 = math.nan if residual[~has_variance].any() else terms.sum()
    # The design effect of the total residual is an upper bound for each bin's, and also covers correlated bins.
    row_residuals = sample.event - sample.score
    chi2 /= max(compute_design_effect(row_residuals - row_residuals.mean(), sample.group), 1)
    test = make_chi_square_test(chi2, int(has_variance.sum()))
    return CalibrationTest(test.chi2, test.df, test.p, make_chi_square_test(chi2, test.df - 2).p, bins)
