"""Stochastic gradient descent with momentum and optional early stopping."""

from typing import Any

from sweep.networks.algebra import (
    Scalar,
    any_true,
    axpby,
    copy_where,
    evaluate_objective,
    full_like,
    get_vector,
    store,
    where,
)
from sweep.networks.optimizers.workspace import (
    CONVERGED,
    DIRECTION,
    GRADIENT,
    INFINITY,
    ITERATIONS,
    OBJECTIVE,
    TRIAL_WEIGHTS,
    Workspace,
)


def minimize_sgd(workspace: Workspace, step_size: Scalar, epochs: Scalar, block_order: Any, momentum: float) -> None:
    """Train `workspace.weights` in place, with one row block as the minibatch of each step.

    `block_order` is (epoch, training block). Any blocks after the training blocks are the validation set of early
    stopping: a network then ends with the weights of its best epoch on them.
    """
    problem, block_count, best_weights, vectors, scalars = workspace
    gradient, velocity = get_vector(vectors, GRADIENT), get_vector(vectors, DIRECTION)
    weights = get_vector(vectors, TRIAL_WEIGHTS)
    zero, one = full_like(epochs, 0.0), full_like(epochs, 1.0)
    training_block_count = block_order.shape[1]
    best_objective, best_epoch = full_like(epochs, INFINITY), zero
    axpby(weights, one, best_weights, zero, best_weights)

    for epoch in range(block_order.shape[0]):
        is_best = epochs > epoch
        if not any_true(is_best):
            break
        for position in range(training_block_count):
            block = block_order[epoch, position]
            evaluate_objective(problem, weights, gradient, block, block + 1)
            axpby(velocity, full_like(epochs, momentum), velocity, -step_size, gradient)
            axpby(weights, one, weights, one, velocity)
        if training_block_count < block_count:
            validation_objective = evaluate_objective(problem, weights, gradient, training_block_count, block_count)
            is_best = is_best & ((validation_objective < best_objective) | (best_epoch == 0.0))
            best_objective = where(is_best, validation_objective, best_objective)
        copy_where(best_weights, is_best, weights)
        best_epoch = where(is_best, epoch + 1.0, best_epoch)

    store(scalars, OBJECTIVE, evaluate_objective(problem, best_weights, gradient, 0, training_block_count))
    store(scalars, ITERATIONS, best_epoch)
    store(scalars, CONVERGED, where(best_epoch < epochs, one, zero))
