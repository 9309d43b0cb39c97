"""The AUC within subgroups, and a test of their equality."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sweep.errors import InputError
from sweep.stats._auc_influence import AucInfluence
from sweep.stats._inference import ZERO_TOLERANCE, ChiSquareTest, make_chi_square_test
from sweep.stats._inputs import (
    WeightedSample,
    encode_groups,
    make_sample,
    require_both_classes,
    to_binary_array,
    to_finite_array,
    to_group_codes,
    to_weight_array,
)
from sweep.stats.cross_validation import MIN_DF, FoldPredictions, estimate_auc
from sweep.stats.delong import compute_area

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["group", "n", "n_events", "auc", "se", "low", "high"]
# With this many rows in each class, a subgroup's own DeLong variance is accurate enough for a z-test.
MIN_CLASS_SIZE_FOR_SEPARATE_VARIANCES = 20


@dataclass(frozen=True)
class SubgroupAreas:
    """`table` has one row per subgroup, with the columns group, n, n_events, auc, se, low, high and in_test.

    `test` tests the equality of the AUCs with `in_test` true.
    """

    table: pd.DataFrame
    test: ChiSquareTest


def subgroup_areas(
    outcome: ArrayLike, score: ArrayLike, group: ArrayLike, weight: ArrayLike | None = None, level: float = 0.95
) -> SubgroupAreas:
    """Return each subgroup's AUC with DeLong's interval at `level`, and a Wald test of their equality.

    `outcome`, `score` and `weight` are as in `auc`. `group` has one subgroup label per row; rows with a missing label
    are excluded. Two subgroups with at least 20 rows in each class are compared by DeLong's unpaired z-test, as in
    pROC. Otherwise the test is that of `estimate_subgroup_aucs`.
    """
    samples = _split_into_subgroups(outcome, score, group, weight, None)
    table = _make_table(samples, [asdict(compute_area(sample, level)) for _, sample in samples])
    tested = table[table["in_test"]]
    min_class_size = np.minimum(tested["n_events"], tested["n"] - tested["n_events"]).min()
    variance = np.square(tested["se"]).sum()
    if len(tested) == 2 and min_class_size >= MIN_CLASS_SIZE_FOR_SEPARATE_VARIANCES and variance > 0:
        return SubgroupAreas(table, make_chi_square_test(np.ptp(tested["auc"].to_numpy()) ** 2 / variance, 1))
    return SubgroupAreas(table, _compute_equality_test([sample for _, sample in samples]))


def estimate_subgroup_aucs(
    outcome: ArrayLike,
    score: ArrayLike,
    subgroup: ArrayLike,
    weight: ArrayLike | None = None,
    level: float = 0.95,
    *,
    group: ArrayLike | None = None,
) -> SubgroupAreas:
    """As `subgroup_areas` for the labels `subgroup`, with the intervals of `estimate_auc`.

    `group`, shape (row,), labels correlated rows, and a group may span subgroups. The test pools the variance of the
    placement values across subgroups, and its p-value is that of `chi2` / `df` in an F distribution.
    """
    samples = _split_into_subgroups(outcome, score, subgroup, weight, group)
    estimates: list[dict[str, float]] = []
    for _, sample in samples:
        if sample.has_both_classes:
            fold = FoldPredictions(np.arange(len(sample.event)), sample.score, sample.weight)
            estimates.append(asdict(estimate_auc(sample.event, [fold], sample.group, level=level)))
        else:
            estimates.append({})
    return SubgroupAreas(_make_table(samples, estimates), _compute_equality_test([sample for _, sample in samples]))


def _split_into_subgroups(
    outcome: ArrayLike, score: ArrayLike, subgroup: ArrayLike, weight: ArrayLike | None, group: ArrayLike | None
) -> list[tuple[Any, WeightedSample]]:
    event = to_binary_array(outcome, "outcome")
    scores, weights = to_finite_array(score, "score", len(event)), to_weight_array(weight, len(event))
    require_both_classes(event[weights > 0])
    codes, labels = encode_groups(subgroup, len(event))
    group_codes = to_group_codes(group, len(event))
    samples = []
    for code in np.unique(codes[(codes >= 0) & (weights > 0)]):
        mask = codes == code
        samples.append((labels[code], make_sample(event[mask], scores[mask], weights[mask], group_codes[mask])))
    if not samples:
        raise InputError("The subgroup label is missing on every row with positive weight.")
    return samples


def _make_table(samples: list[tuple[Any, WeightedSample]], estimates: list[dict[str, float]]) -> pd.DataFrame:
    import pandas as pd

    records = [
        estimate | {"group": label, "n": len(sample.event), "n_events": int(sample.event.sum())}
        for (label, sample), estimate in zip(samples, estimates, strict=True)
    ]
    return pd.DataFrame(records, columns=COLUMNS).assign(in_test=[sample.has_both_classes for _, sample in samples])


def _compute_equality_test(samples: Sequence[WeightedSample]) -> ChiSquareTest:
    """Compute Cochran's Q with pooled placement variances, and the Rao-Scott correction for groups."""
    from scipy.special import fdtrc

    samples = [sample for sample in samples if sample.has_both_classes]
    undefined = make_chi_square_test(math.nan, 0)
    if len(samples) < 2:
        return undefined
    by_subgroup = AucInfluence.from_samples(samples)
    if by_subgroup.df.min() < MIN_DF:
        return undefined

    group_count = max(int(np.max(sample.group)) for sample in samples if sample.group is not None) + 1
    variances = by_subgroup.compute_pooled_variances(group_count)
    if variances.min() < ZERO_TOLERANCE**2:
        return undefined
    precisions = 1 / variances
    common_auc = np.average(by_subgroup.aucs, weights=precisions)
    cochran_q = precisions @ np.square(by_subgroup.aucs - common_auc)

    # E[Q] is the subgroup count minus the design effect of the common AUC, which is 1 unless groups span subgroups.
    common_influence, independent_variance = np.zeros(group_count), 0.0
    for index, precision in enumerate(precisions):
        influence = precision * by_subgroup.sum_groups(index, np.ones(2), group_count)
        common_influence += influence
        independent_variance += influence @ influence
    df = len(samples) - 1
    design_effect = float(common_influence @ common_influence / independent_variance)
    expected_q = max(len(samples) - design_effect, df / 2)
    chi2 = float(cochran_q * df / expected_q)
    return ChiSquareTest(chi2, df, float(fdtrc(df, by_subgroup.df.min(), chi2 / df)))
