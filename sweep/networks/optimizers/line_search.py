"""The bracket of a strong Wolfe line search, and the choice of its next step size."""

from typing import NamedTuple

from sweep.networks.algebra import Scalar, full_like, sqrt, where
from sweep.networks.optimizers.workspace import INFINITY


class LinePoint(NamedTuple):
    """One evaluation along the search direction."""

    step_size: Scalar
    objective: Scalar
    derivative: Scalar


def select_point(condition: Scalar, if_true: LinePoint, if_false: LinePoint) -> LinePoint:
    """Apply `where` to each field."""
    return LinePoint(
        where(condition, if_true.step_size, if_false.step_size),
        where(condition, if_true.objective, if_false.objective),
        where(condition, if_true.derivative, if_false.derivative),
    )


def clamp(value: Scalar, lower_bound: float, upper_bound: float) -> Scalar:
    """Clip `value` to the bounds. NaN becomes `lower_bound`."""
    lower, upper = full_like(value, lower_bound), full_like(value, upper_bound)
    return where(value > lower, where(value < upper, value, upper), lower)


def interpolate_cubic(low: LinePoint, high: LinePoint) -> Scalar:
    """Return the minimizer of the cubic through `low` and `high`, limited to the central 80% of the bracket."""
    width = high.step_size - low.step_size
    d1 = low.derivative + high.derivative - 3.0 * (high.objective - low.objective) / width  # Nocedal and Wright, 3.59
    d2 = sqrt(d1 * d1 - low.derivative * high.derivative)
    fraction = 1.0 - (high.derivative + d2 - d1) / (high.derivative - low.derivative + 2.0 * d2)
    return low.step_size + width * clamp(fraction, 0.1, 0.9)


def choose_step_size(initial_derivative: Scalar, trial: LinePoint, low: LinePoint, high: LinePoint) -> Scalar:
    """Interpolate if the bracket has an upper end; otherwise extrapolate from `trial` by the secant method."""
    growth = clamp(initial_derivative / (initial_derivative - trial.derivative), 1.5, 10.0)
    return where(high.step_size < INFINITY, interpolate_cubic(low, high), trial.step_size * growth)
