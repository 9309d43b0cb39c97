"""Validate array arguments. `name` is the parameter named in the error; `length` is the required row count."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sweep.errors import InputError

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.intp]


class WeightedSample(NamedTuple):
    """The rows with positive weight, each field of shape (row,). Weights are normalized to mean 1."""

    event: BoolArray
    score: FloatArray
    weight: FloatArray
    group: IndexArray | None = None  # codes of correlated rows; None if rows are independent

    @property
    def has_both_classes(self) -> bool:
        return bool(self.event.any() and not self.event.all())

    def select_rows(self, mask: BoolArray) -> WeightedSample:
        """Return the rows where `mask` is true, without normalizing their weights again."""
        group = None if self.group is None else self.group[mask]
        return WeightedSample(self.event[mask], self.score[mask], self.weight[mask], group)


def to_float_array(values: ArrayLike, name: str, length: int | None = None) -> FloatArray:
    """Convert `values` to a float vector. NaN is allowed."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must contain numbers: {error}.") from None
    require_vector(array, name, length)
    return array


def require_vector(array: NDArray, name: str, length: int | None) -> None:
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, but has shape {array.shape}.")
    if length is not None and len(array) != length:
        raise InputError(f"{name} has {len(array)} values for {length} rows: the lengths must be equal.")
    if len(array) == 0:
        raise InputError(f"{name} is empty: at least one value is required.")


def to_finite_array(values: ArrayLike, name: str, length: int | None = None) -> FloatArray:
    array = to_float_array(values, name, length)
    non_finite_count = np.count_nonzero(~np.isfinite(array))
    if non_finite_count:
        raise InputError(f"{name} has {non_finite_count} missing (NaN) or infinite values: exclude those rows.")
    return array


def to_binary_array(values: ArrayLike, name: str, length: int | None = None) -> BoolArray:
    array = to_finite_array(values, name, length)
    invalid_values = array[(array != 0) & (array != 1)]
    if len(invalid_values):
        raise InputError(f"{name} must be 0 or 1, but contains {invalid_values[0]:g}: encode the event as 1.")
    return array == 1


def to_non_negative_array(values: ArrayLike, name: str, length: int | None = None) -> FloatArray:
    array = to_finite_array(values, name, length)
    if array.min() < 0:
        raise InputError(f"{name} cannot be negative, but contains {array.min():g}.")
    return array


def to_probability_array(values: ArrayLike, name: str, length: int | None = None) -> FloatArray:
    array = to_finite_array(values, name, length)
    if array.min() < 0 or array.max() > 1:
        raise InputError(f"{name} must be in 0..1, but ranges from {array.min():g} to {array.max():g}.")
    return array


def to_weight_array(weight: ArrayLike | None, length: int) -> FloatArray:
    """Validate sample weights. None means a weight of 1 for each of the `length` rows."""
    if weight is None:
        return np.ones(length)
    array = to_non_negative_array(weight, "weight", length)
    if not array.any():
        raise InputError("weight is zero on every row: at least one weight must be positive.")
    return array


def make_sample(
    event: BoolArray, score: FloatArray, weight: FloatArray, group: IndexArray | None = None
) -> WeightedSample:
    """Drop the rows with weight 0 and normalize the other weights to mean 1."""
    is_included = weight > 0
    weight = weight[is_included]
    if len(weight):
        # Dividing by the maximum first makes equal weights exactly 1.
        weight = weight / weight.max()
        weight /= weight.mean()
    return WeightedSample(event[is_included], score[is_included], weight, None if group is None else group[is_included])


def to_score_sample(
    outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None, group: ArrayLike | None = None
) -> WeightedSample:
    """Validate a sample that has both classes and a `score` on any scale."""
    event = to_binary_array(outcome, "outcome")
    row_count = len(event)
    codes = None if group is None else to_group_codes(group, row_count)
    sample = make_sample(event, to_finite_array(score, "score", row_count), to_weight_array(weight, row_count), codes)
    require_both_classes(sample.event)
    return sample


def to_risk_sample(
    outcome: ArrayLike, risk: ArrayLike, weight: ArrayLike | None = None, group: ArrayLike | None = None
) -> WeightedSample:
    """Validate a sample that has both classes and a `risk` in 0..1."""
    event = to_binary_array(outcome, "outcome")
    return to_score_sample(event, to_probability_array(risk, "risk", len(event)), weight, group)


def encode_groups(group: ArrayLike, length: int, name: str = "group") -> tuple[IndexArray, list]:
    """Return each row's index into the sorted labels (-1 for a missing label), and the labels."""
    import pandas as pd

    require_vector(np.asarray(group, dtype=object), name, length)
    codes, labels = pd.factorize(pd.Series(group), sort=True)
    return codes, labels.tolist()


def to_group_codes(group: ArrayLike | None, length: int) -> IndexArray:
    """Return a code in 0..`length` - 1 for each row. A row with no `group` label is a group of its own."""
    if group is None:
        return np.arange(length)
    codes, labels = encode_groups(group, length)
    is_missing = codes < 0
    return np.where(is_missing, len(labels) + np.cumsum(is_missing) - 1, codes)


def require_both_classes(event: BoolArray) -> None:
    if event.all() or not event.any():
        raise InputError(
            f"outcome has one class: all {len(event)} rows with positive weight are {int(event[0])}. "
            "Both events and non-events are required."
        )


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, but is {level}.")
