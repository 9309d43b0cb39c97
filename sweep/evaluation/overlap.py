"""Detects training rows in a validation cohort, from their values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import binom

from sweep.model.checks.table import Finding

SIGNIFICANCE_LEVEL = 0.001
DEPENDENCE_MARGIN = 100  # how much more often rows may match by chance than independent variables would


@dataclass(frozen=True)
class Overlap:
    """The validation rows that equal a training row.

    Attributes:
        row_count: The number of validation rows.
        match_count: How many of them equal a training row in every compared variable.
        chance_probability: The estimated probability that a new patient does so by chance.
    """

    row_count: int
    match_count: int
    chance_probability: float

    @property
    def expected_count(self) -> float:
        return self.row_count * self.chance_probability

    @property
    def exceeds_chance(self) -> bool:
        """Whether the matches are significant, and too many for a difference in case mix to explain."""
        threshold = min(2 * self.expected_count, (self.expected_count + self.row_count) / 2)
        p_value = binom.sf(self.match_count - 1, self.row_count, self.chance_probability)
        return bool(self.match_count > threshold and p_value < SIGNIFICANCE_LEVEL)


def measure_overlap(training_values: np.ndarray, groups: np.ndarray | None, values: np.ndarray) -> Overlap:
    """Compare the rows of `values` with `training_values`, both of shape (row, variable).

    `groups`, of shape (training row,), marks training rows of one patient, whose matches are not due to chance.
    """
    training, validation = _normalize_values(training_values), _normalize_values(values)
    training_hashes = pd.util.hash_pandas_object(training, index=False)
    match_count = int(pd.util.hash_pandas_object(validation, index=False).isin(training_hashes).sum())

    # Leave-one-out estimate: the fraction of training patients who match another patient.
    patients = pd.DataFrame({"hash": training_hashes, "group": training.index if groups is None else groups})
    probability = float(patients.drop_duplicates()["hash"].duplicated(keep=False).mean())
    if not probability:
        probability = min(1 / len(training), DEPENDENCE_MARGIN * len(training) * _estimate_pair_probability(training))
    return Overlap(len(values), match_count, probability)


def describe_overlap(overlaps: Sequence[Overlap]) -> Finding:
    """Return the conclusion from `overlaps`, which compare the same rows by different sets of variables."""
    if significant := [overlap for overlap in overlaps if overlap.exceeds_chance]:
        overlap = max(significant, key=lambda overlap: overlap.match_count - overlap.expected_count)
        message = (
            f"{overlap.match_count:,} of the {overlap.row_count:,} rows overlap with the training rows, so every "
            "metric is optimistically biased. Remove the patients that the model was trained on."
        )
        return Finding(message, is_problem=True)
    overlap = min(overlaps, key=lambda overlap: overlap.match_count)
    if not overlap.match_count:
        return Finding("No row equals a training row.", is_problem=False)
    message = (
        f"{overlap.match_count:,} of the {overlap.row_count:,} rows equal a training row, and about "
        f"{overlap.expected_count:,.0f} would by chance, so overlap cannot be excluded."
    )
    return Finding(message, is_problem=False)


def _normalize_values(values: np.ndarray) -> pd.DataFrame:
    """Return `values` in single precision, which every file format preserves, with one NaN and one zero."""
    with np.errstate(over="ignore"):
        return pd.DataFrame(np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float32))


def _estimate_pair_probability(frame: pd.DataFrame) -> float:
    """Return the probability that two rows are equal if the columns of `frame` are independent."""
    probability = 1.0
    for _, column in frame.items():
        counts = column.value_counts(dropna=False).to_numpy(float)
        probability *= counts @ (counts - 1) / (len(frame) * (len(frame) - 1))
    return probability
