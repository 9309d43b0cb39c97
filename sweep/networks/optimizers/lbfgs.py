"""The history and the search direction of L-BFGS.

The history is a ring buffer indexed by function evaluation. A rejected step stores ρ = 0, which has no effect.
"""

from sweep.networks.algebra import Scalar, Vector, axpby, dot, full_like, get_vector, load, store, where
from sweep.networks.optimizers.workspace import (
    ALPHA_HISTORY,
    DIRECTION,
    GRADIENT,
    GRADIENT_HISTORY,
    HISTORY_LENGTH,
    INFINITY,
    RHO_HISTORY,
    TRIAL_GRADIENT,
    WEIGHT_HISTORY,
    Workspace,
)


def clear_history(workspace: Workspace, condition: Scalar) -> None:
    """Discard the history of the networks where `condition` is true."""
    for slot in range(RHO_HISTORY, RHO_HISTORY + HISTORY_LENGTH):
        store(workspace.scalars, slot, where(condition, 0.0, load(workspace.scalars, slot)))


def update_history(workspace: Workspace, evaluation: int, step_size: Scalar, hessian_scale: Scalar) -> Scalar:
    """Store the step and the gradient difference of `evaluation`. Return the new scale of the inverse Hessian."""
    vectors, slot = workspace.vectors, evaluation % HISTORY_LENGTH
    direction = get_vector(vectors, DIRECTION)
    weight_change = get_vector(vectors, WEIGHT_HISTORY + slot)
    gradient_change = get_vector(vectors, GRADIENT_HISTORY + slot)
    zero, one = full_like(step_size, 0.0), full_like(step_size, 1.0)
    axpby(weight_change, step_size, direction, zero, direction)
    axpby(gradient_change, one, get_vector(vectors, TRIAL_GRADIENT), -one, get_vector(vectors, GRADIENT))
    curvature, squared_norm = dot(weight_change, gradient_change), dot(gradient_change, gradient_change)
    is_valid = (curvature > 1 / INFINITY) & (squared_norm > 1 / INFINITY)
    store(workspace.scalars, RHO_HISTORY + slot, where(is_valid, 1.0 / curvature, 0.0))
    return where(is_valid, curvature / squared_norm, hessian_scale)


def compute_lbfgs_direction(
    out: Vector, gradient: Vector, workspace: Workspace, evaluation: int, hessian_scale: Scalar
) -> None:
    """Write the direction of the two-loop recursion to `out`. `evaluation` indexes the newest history entry."""
    vectors, scalars = workspace.vectors, workspace.scalars
    zero, one = full_like(hessian_scale, 0.0), full_like(hessian_scale, 1.0)
    entry_count = min(evaluation + 1, HISTORY_LENGTH)
    axpby(out, -one, gradient, zero, gradient)
    for age in range(entry_count):
        slot = (evaluation - age) % HISTORY_LENGTH
        alpha = load(scalars, RHO_HISTORY + slot) * dot(get_vector(vectors, WEIGHT_HISTORY + slot), out)
        store(scalars, ALPHA_HISTORY + slot, alpha)
        axpby(out, one, out, -alpha, get_vector(vectors, GRADIENT_HISTORY + slot))
    axpby(out, hessian_scale, out, zero, out)
    for age in range(entry_count - 1, -1, -1):
        slot = (evaluation - age) % HISTORY_LENGTH
        beta = load(scalars, RHO_HISTORY + slot) * dot(get_vector(vectors, GRADIENT_HISTORY + slot), out)
        axpby(out, one, out, load(scalars, ALPHA_HISTORY + slot) - beta, get_vector(vectors, WEIGHT_HISTORY + slot))
