"""The operations that the optimizers are written in.

A `Vector` is a (weight, network) array and a `Scalar` a (network,) array, so each network has its own step size,
derivative and status. These definitions use the array API. The compiled engines bind their own implementation to
each name, and so compile the same optimizer source.
"""

from typing import Any

from array_api_compat import array_namespace

Vector = Any
Scalar = Any


def evaluate_objective(problem: Any, weights: Vector, gradient: Vector, first_block: int, stop_block: int) -> Scalar:
    """Return the objective on the row blocks in [`first_block`, `stop_block`), and write its `gradient`."""
    return problem.evaluate_objective(weights, gradient, first_block, stop_block)


def get_vector(vectors: Any, index: Any) -> Vector:
    """Return a view of one vector of a (vector, weight, network) array."""
    return vectors[index]


def dot(a: Vector, b: Vector) -> Scalar:
    """Return the dot product of `a` and `b` for each network."""
    return array_namespace(a).sum(a * b, axis=0)


def max_abs(a: Vector) -> Scalar:
    """Return the infinity norm of `a` for each network."""
    return array_namespace(a).max(abs(a), axis=0)


def axpby(out: Vector, alpha: Scalar, x: Vector, beta: Scalar, y: Vector) -> None:
    """Write `alpha · x + beta · y` to `out`, which may alias `x` or `y`."""
    out[...] = alpha * x + beta * y


def copy_where(out: Vector, condition: Scalar, source: Vector) -> None:
    """Copy `source` to `out` for the networks where `condition` is true."""
    out[...] = where(condition, source, out)


def where(condition: Scalar, if_true: Scalar, if_false: Scalar) -> Scalar:
    """Select elementwise, as `numpy.where` does."""
    return array_namespace(condition).where(condition, if_true, if_false)


def any_true(condition: Scalar) -> bool:
    """Return whether `condition` is true for any network."""
    return bool(array_namespace(condition).any(condition))


def may_be_true(condition: Scalar) -> bool:
    """A conservative `any_true`. On a GPU, the host synchronization would cost more than the skipped branch."""
    return True


def sqrt(values: Scalar) -> Scalar:
    """Return the elementwise square root."""
    return array_namespace(values).sqrt(values)


def full_like(template: Scalar, value: float) -> Scalar:
    """Return `value` for each network of `template`."""
    return array_namespace(template).full_like(template, value)


def load(scalars: Any, index: Any) -> Scalar:
    """Return row `index` of a (scalar, network) array."""
    return scalars[index]


def store(scalars: Any, index: Any, value: Scalar) -> None:
    """Write `value` to row `index` of a (scalar, network) array."""
    scalars[index] = value
