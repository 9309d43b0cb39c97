"""Full-batch minimization: a strong Wolfe line search along L-BFGS or conjugate gradient directions."""

from typing import NamedTuple

from sweep.networks.algebra import (
    Scalar,
    any_true,
    axpby,
    copy_where,
    dot,
    evaluate_objective,
    full_like,
    get_vector,
    max_abs,
    may_be_true,
    sqrt,
    store,
    where,
)
from sweep.networks.optimizers.conjugate_gradient import compute_conjugate_direction
from sweep.networks.optimizers.lbfgs import clear_history, compute_lbfgs_direction, update_history
from sweep.networks.optimizers.line_search import LinePoint, choose_step_size, clamp, select_point
from sweep.networks.optimizers.workspace import (
    CONVERGED,
    DIRECTION,
    GRADIENT,
    INFINITY,
    ITERATIONS,
    OBJECTIVE,
    TRIAL_GRADIENT,
    TRIAL_WEIGHTS,
    Workspace,
)

MAX_TRIALS = 16  # function evaluations in one line search
WOLFE_C1 = 1e-4
WOLFE_C2_LBFGS, WOLFE_C2_CONJUGATE = 0.9, 0.3
# Near a minimum, float32 cannot resolve a decrease but the derivative is still accurate (Hager and Zhang).
OBJECTIVE_TOLERANCE = 2e-7
MAX_STALLED_STEPS = 20  # consecutive steps that lower neither the objective nor the gradient norm


class OptimizerState(NamedTuple):
    """The scalars that each network keeps between function evaluations."""

    is_active: Scalar
    is_converged: Scalar
    needs_restart: Scalar  # the next evaluation starts a line search along the negative gradient
    is_steepest_descent: Scalar  # the current line search is along the negative gradient
    objective: Scalar
    derivative: Scalar  # along the search direction, at step size 0
    step_size: Scalar
    hessian_scale: Scalar
    iterations: Scalar
    trials: Scalar
    stalled_steps: Scalar
    min_objective: Scalar
    min_gradient_norm: Scalar
    low: LinePoint  # the bracket of the line search
    high: LinePoint


def minimize(workspace: Workspace, use_conjugate: bool, max_iterations: int, tolerance: float) -> None:
    """Train `workspace.weights` in place until no gradient element exceeds `tolerance`, or for `max_iterations`."""
    state = init_state(workspace, tolerance)
    evaluation = 0
    while any_true(state.is_active):
        state = take_step(workspace, state, evaluation, use_conjugate, max_iterations, tolerance)
        evaluation += 1
    store_results(workspace, state)


def init_state(workspace: Workspace, tolerance: float) -> OptimizerState:
    """Evaluate the initial weights and return the state before the first step."""
    gradient = get_vector(workspace.vectors, GRADIENT)
    objective = evaluate_objective(workspace.problem, workspace.weights, gradient, 0, workspace.block_count)
    zero, one, gradient_norm = full_like(objective, 0.0), full_like(objective, 1.0), max_abs(gradient)
    is_converged = gradient_norm <= tolerance
    is_active = (objective < INFINITY) & ~is_converged
    origin = LinePoint(zero, zero, zero)
    return OptimizerState(
        is_active, is_converged, is_active, is_active, objective, zero, zero, one, zero, zero, zero,
        objective, gradient_norm, origin, origin,
    )  # fmt: skip


def store_results(workspace: Workspace, state: OptimizerState) -> None:
    """Write the objective, iteration count and convergence flag to `workspace.scalars`."""
    store(workspace.scalars, OBJECTIVE, state.objective)
    store(workspace.scalars, ITERATIONS, state.iterations)
    store(workspace.scalars, CONVERGED, where(state.is_converged, full_like(state.objective, 1.0), 0.0))


def take_step(
    workspace: Workspace,
    state: OptimizerState,
    evaluation: int,
    use_conjugate: bool,
    max_iterations: int,
    tolerance: float,
) -> OptimizerState:
    """Evaluate one trial step, and compute a new direction for the networks that accept it."""
    vectors, weights = workspace.vectors, workspace.weights
    gradient, direction = get_vector(vectors, GRADIENT), get_vector(vectors, DIRECTION)
    trial_weights, trial_gradient = get_vector(vectors, TRIAL_WEIGHTS), get_vector(vectors, TRIAL_GRADIENT)
    new_direction = trial_weights  # the two are never live at the same time
    objective, derivative, step_size = state.objective, state.derivative, state.step_size
    zero, one = full_like(objective, 0.0), full_like(objective, 1.0)

    if may_be_true(state.needs_restart):
        axpby(new_direction, -one, gradient, zero, gradient)
        copy_where(direction, state.needs_restart, new_direction)
        derivative = where(state.needs_restart, -dot(gradient, gradient), derivative)
        step_size = where(state.needs_restart, 1.0 / sqrt(where(derivative < -1.0, -derivative, one)), step_size)
        clear_history(workspace, state.needs_restart)
    is_first_trial = state.trials == 0.0
    low = select_point(is_first_trial, LinePoint(zero, objective, derivative), state.low)
    high = select_point(is_first_trial, LinePoint(full_like(zero, INFINITY), zero, zero), state.high)

    axpby(trial_weights, one, weights, where(state.is_active, step_size, zero), direction)
    trial_objective = evaluate_objective(workspace.problem, trial_weights, trial_gradient, 0, workspace.block_count)
    trial = LinePoint(step_size, trial_objective, dot(trial_gradient, direction))
    trials = state.trials + 1.0

    wolfe_c2 = WOLFE_C2_CONJUGATE if use_conjugate else WOLFE_C2_LBFGS
    meets_armijo = trial.objective < objective + WOLFE_C1 * step_size * derivative
    is_nonincreasing = trial.objective <= objective + OBJECTIVE_TOLERANCE * objective
    meets_curvature = abs(trial.derivative) <= -wolfe_c2 * derivative
    is_last_trial = trials >= MAX_TRIALS
    is_accepted = state.is_active & ((is_nonincreasing & meets_curvature) | (meets_armijo & is_last_trial))
    has_failed = state.is_active & is_last_trial & ~is_accepted

    has_overshot = ~is_nonincreasing | (trial.derivative > 0.0)
    low, high = select_point(has_overshot, low, trial), select_point(has_overshot, trial, high)
    retry_step_size = choose_step_size(derivative, trial, low, high)

    # A network that rejects the step keeps its gradient, so the updates below are finite no-ops for it.
    copy_where(trial_gradient, ~is_accepted, gradient)
    copy_where(weights, is_accepted, trial_weights)
    hessian_scale = state.hessian_scale
    if use_conjugate:
        compute_conjugate_direction(new_direction, trial_gradient, gradient, direction)
    else:
        hessian_scale = update_history(workspace, evaluation, where(is_accepted, step_size, zero), hessian_scale)
        compute_lbfgs_direction(new_direction, trial_gradient, workspace, evaluation, hessian_scale)
    copy_where(direction, is_accepted, new_direction)
    copy_where(gradient, is_accepted, trial_gradient)
    new_derivative = dot(gradient, direction)

    initial_step_size = step_size * clamp(derivative / new_derivative, 0.1, 10.0) if use_conjugate else one
    step_size = where(is_accepted, initial_step_size, retry_step_size)
    objective = where(is_accepted, trial.objective, objective)
    derivative = where(is_accepted, new_derivative, derivative)
    iterations = state.iterations + where(is_accepted, one, zero)
    trials = where(is_accepted | has_failed, zero, trials)

    gradient_norm = max_abs(gradient)
    has_min_objective, has_min_norm = objective < state.min_objective, gradient_norm < state.min_gradient_norm
    min_objective = where(has_min_objective, objective, state.min_objective)
    min_gradient_norm = where(has_min_norm, gradient_norm, state.min_gradient_norm)
    stalled_steps = where(has_min_objective | has_min_norm, zero, state.stalled_steps + where(is_accepted, one, zero))
    is_stalled = (has_failed & state.is_steepest_descent) | (stalled_steps >= MAX_STALLED_STEPS)
    is_converged = state.is_converged | (gradient_norm <= tolerance) | is_stalled
    is_active = state.is_active & ~is_converged & (iterations < max_iterations)
    needs_restart = is_active & (has_failed | ~(derivative < 0.0))
    is_steepest_descent = needs_restart | (state.is_steepest_descent & ~is_accepted)
    return OptimizerState(
        is_active, is_converged, needs_restart, is_steepest_descent, objective, derivative, step_size, hessian_scale,
        iterations, trials, stalled_steps, min_objective, min_gradient_norm, low, high,
    )  # fmt: skip
