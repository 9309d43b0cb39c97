"""Which values of a numeric variable are valid. `predict`, `validate` and the calculator share these rules."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from sweep.model.profiles import Profile

SIGNED_TAIL_FACTOR = 10.0  # the valid range of a signed variable extends past each extreme by this many tail lengths
UPPER_TAIL_FACTOR = 2.0  # any other extends past the maximum by at least this many times (maximum - mean)
LOWER_TAIL_FACTOR = 3.0  # and below the minimum by at most this many times (mean - minimum)
MIN_RATIO = 1.5  # a value within this ratio of a positive training range is always valid
SKEWED_TAIL_RATIO = 1.2  # a variable is right-skewed if its upper tail is this many times as long as the lower
MAX_UPPER_RATIO = 8.0  # the ratio to the maximum up to which values of a strongly skewed variable are valid
MAX_LOWER_RATIO = 5.0  # a value this many times smaller than a positive minimum is invalid
NEAR_ZERO_FRACTION = 0.15  # if the minimum is below this fraction of the mean, values down to zero are valid


@dataclass(frozen=True)
class ValueRule:
    """The valid values of a numeric variable, in its own unit.

    Attributes:
        minimum, maximum: The range of the training rows. A valid value outside it gets a risk with a warning.
        valid_minimum, valid_maximum: A value outside this range is invalid, and its row gets no risk.
        is_binary: Whether `minimum` and `maximum` are two codes, and every other value is invalid.
        is_stated: Whether the valid range is the user's `data.columns.NAME.range`.
    """

    minimum: float
    maximum: float
    valid_minimum: float
    valid_maximum: float
    is_binary: bool = False
    is_stated: bool = False

    def find_out_of_range(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of `values` is outside the training range. NaN is not."""
        return (values < self.minimum) | (values > self.maximum)

    def find_invalid(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of `values` is invalid. NaN is not."""
        if self.is_binary:
            return (values != self.minimum) & (values != self.maximum) & ~np.isnan(values)
        return (values < self.valid_minimum) | (values > self.valid_maximum)

    def describe_valid_values(self) -> str:
        """Return the valid values as text, such as "0 or 1" or "5.8 to 123"."""
        return f"{self.valid_minimum:g} {'or' if self.is_binary else 'to'} {self.valid_maximum:g}"


def derive_value_rule(profile: Profile, is_binary: bool, stated_range: list[float] | None) -> ValueRule | None:
    """Return the rule for a variable with `profile`, or None if it is categorical or had no training values.

    `is_binary` says whether it had two distinct values. `stated_range` takes precedence over the derived range.
    """
    minimum, maximum, mean = profile.minimum, profile.maximum, profile.mean
    if minimum is None or maximum is None or mean is None:
        return None
    are_codes = is_binary and minimum.is_integer() and maximum.is_integer()
    if are_codes and stated_range in (None, [minimum, maximum]):
        return ValueRule(minimum, maximum, minimum, maximum, is_binary=True)
    lower, upper = stated_range or _round_outward(*_derive_valid_range(minimum, mean, maximum))
    return ValueRule(minimum, maximum, lower, upper, is_stated=stated_range is not None)


def _derive_valid_range(minimum: float, mean: float, maximum: float) -> tuple[float, float]:
    """Return bounds that contain real outliers but not a wrong sign, a missing code or most other units."""
    lower_tail, upper_tail = mean - minimum, maximum - mean
    if minimum < 0:
        return minimum - SIGNED_TAIL_FACTOR * lower_tail, maximum + SIGNED_TAIL_FACTOR * upper_tail
    upper_ratio = MIN_RATIO
    if upper_tail > SKEWED_TAIL_RATIO * lower_tail > 0:  # extend the tail on the logarithmic scale
        upper_ratio = float(np.clip((maximum / mean) ** UPPER_TAIL_FACTOR, MIN_RATIO, MAX_UPPER_RATIO))
    upper = max(maximum + UPPER_TAIL_FACTOR * upper_tail, maximum * upper_ratio)
    if minimum < NEAR_ZERO_FRACTION * mean:
        return 0.0, upper
    lower = max(minimum - LOWER_TAIL_FACTOR * lower_tail, minimum / MAX_LOWER_RATIO)
    return min(lower, minimum / MIN_RATIO), upper


def _round_outward(lower: float, upper: float) -> tuple[float, float]:
    """Widen a range to three significant digits, so that messages state it exactly."""
    rounded_lower = Context(prec=3, rounding=ROUND_FLOOR).create_decimal(repr(lower))
    rounded_upper = Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(upper))
    return float(rounded_lower), float(rounded_upper)
