"""The memory that the caller allocates for an optimizer, and the indices into it."""

from typing import Any, NamedTuple

from sweep.networks.algebra import Vector

HISTORY_LENGTH = 10  # of L-BFGS
INFINITY = 1e30  # finite, so that arithmetic on it gives no NaN

# Indices into `Workspace.vectors`. The history holds differences of weights (s) and of gradients (y).
GRADIENT, DIRECTION, TRIAL_WEIGHTS, TRIAL_GRADIENT, WEIGHT_HISTORY = range(5)
GRADIENT_HISTORY = WEIGHT_HISTORY + HISTORY_LENGTH
VECTOR_COUNT = GRADIENT_HISTORY + HISTORY_LENGTH

# Indices into `Workspace.scalars`: ρ and α of the two-loop recursion, then the results.
RHO_HISTORY, ALPHA_HISTORY = 0, HISTORY_LENGTH
OBJECTIVE, ITERATIONS, CONVERGED, SCALAR_COUNT = range(2 * HISTORY_LENGTH, 2 * HISTORY_LENGTH + 4)


class Workspace(NamedTuple):
    """The arguments and scratch memory of one optimizer call."""

    problem: Any  # the first argument of `algebra.evaluate_objective`
    block_count: int  # row blocks in the training data
    weights: Vector  # initial weights, overwritten by the result
    vectors: Any  # (VECTOR_COUNT, weight, network); those before WEIGHT_HISTORY must be zero
    scalars: Any  # (SCALAR_COUNT, network)
