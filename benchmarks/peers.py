"""One tanh network trained by 200 iterations of L-BFGS, in each peer library."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sweep.networks.layout import Layout
from sweep.networks.optimizers import full_batch
from sweep.networks.optimizers.workspace import OBJECTIVE, SCALAR_COUNT, VECTOR_COUNT, Workspace

ITERATIONS = 200


class Problem(NamedTuple):
    """(row, input) float32 `inputs` and (row,) float32 `outcome`, with the network's hyperparameters."""

    inputs: np.ndarray
    outcome: np.ndarray
    unit_count: int
    decay: float


class Timing(NamedTuple):
    """The time per trained network, and the mean objective reached."""

    seconds: float
    objective: float


def time_fits(fit: Callable[[int], float], seeds: range, network_count: int = 1) -> Timing:
    """Return the median time of `fit(seed)`, which trains `network_count` networks and returns their objective."""
    fit(seeds[0])  # compiles, or warms the caches
    seconds, objectives = [], []
    for seed in seeds:
        start = time.perf_counter()
        objectives.append(fit(seed))
        seconds.append(time.perf_counter() - start)
    return Timing(float(np.median(seconds)) / network_count, float(np.mean(objectives)))


def print_timings(timings: dict[str, Timing]) -> None:
    """Print each timing, and its ratio to the first."""
    reference = next(iter(timings.values()))
    for name, (seconds, objective) in timings.items():
        print(f"  {name:34}{1e3 * seconds:10.4f} ms  objective {objective:.5f}  {seconds / reference.seconds:6.2f}×")


def _draw_weights(problem: Problem, seeds: range) -> np.ndarray:
    layout = Layout(problem.inputs.shape[1], (problem.unit_count,))
    return layout.initialize_weights(np.random.default_rng(0), seeds.stop, float(problem.outcome.mean()))


def _compute_objective(xp: Any, softplus: Callable, problem: Problem, weights: Any) -> Any:
    inputs, outcome, unit_count, decay = problem
    hidden_layer, output_layer = weights[: -unit_count - 1].reshape(-1, unit_count), weights[-unit_count - 1 :]
    logits = xp.tanh(inputs @ hidden_layer[:-1] + hidden_layer[-1]) @ output_layer[:-1] + output_layer[-1]
    squared_norm = (hidden_layer[:-1] ** 2).sum() + (output_layer[:-1] ** 2).sum()
    return ((softplus(logits) - outcome * logits).sum() + decay / 2 * squared_norm) / len(outcome)


def _make_jax_fit(problem: Problem) -> Callable:
    import jax
    import optax

    optimizer = optax.lbfgs()

    def compute_objective(weights: Any) -> Any:
        return _compute_objective(jax.numpy, jax.nn.softplus, problem, weights)

    def take_step(carry: tuple, _: None) -> tuple:
        weights, state = carry
        value, gradient = optax.value_and_grad_from_state(compute_objective)(weights, state=state)
        update, state = optimizer.update(
            gradient, state, weights, value=value, grad=gradient, value_fn=compute_objective
        )
        return (weights + update, state), None

    def fit_network(weights: Any) -> Any:
        (weights, _), _ = jax.lax.scan(take_step, (weights, optimizer.init(weights)), length=ITERATIONS)
        return compute_objective(weights)

    return fit_network


def _make_torch_objective(problem: Problem, device: str) -> Callable:
    import torch

    inputs, outcome = (torch.tensor(array, device=device) for array in (problem.inputs, problem.outcome))
    on_device = problem._replace(inputs=inputs, outcome=outcome)
    return partial(_compute_objective, torch, torch.nn.functional.softplus, on_device)


def time_jax_loop(problem: Problem, seeds: range) -> Timing:
    """Time optax's L-BFGS with the whole loop compiled, one network at a time."""
    import jax

    fit, weights = jax.jit(_make_jax_fit(problem)), _draw_weights(problem, seeds)
    return time_fits(lambda seed: float(fit(weights[seed])), seeds)


def time_jax_vmap(problem: Problem, seeds: range) -> Timing:
    """Time the same loop under `jax.vmap`, on JAX's default device."""
    import jax

    fit, weights = jax.jit(jax.vmap(_make_jax_fit(problem))), _draw_weights(problem, seeds)[seeds]
    return time_fits(lambda _: float(fit(weights).mean()), range(1), len(seeds))


def time_pytorch(problem: Problem, seeds: range) -> Timing:
    """Time `torch.optim.LBFGS` on the CPU, one network at a time."""
    import torch

    compute_objective, initial_weights = _make_torch_objective(problem, "cpu"), _draw_weights(problem, seeds)

    def fit_network(seed: int) -> float:
        weights = torch.tensor(initial_weights[seed], requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [weights],
            max_iter=ITERATIONS,
            max_eval=10 * ITERATIONS,
            tolerance_grad=0,
            tolerance_change=0,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def evaluate_closure() -> Any:
            optimizer.zero_grad()
            objective = compute_objective(weights)
            objective.backward()
            return objective

        optimizer.step(evaluate_closure)
        return evaluate_closure().item()

    return time_fits(fit_network, seeds)


def time_torch_vmap(problem: Problem, seeds: range) -> Timing:
    """Time `torch.vmap` on a GPU. PyTorch has no L-BFGS that `vmap` can run, so this uses sweep's."""
    import torch

    initial_weights = torch.tensor(_draw_weights(problem, seeds)[seeds], device="cuda")
    compute_gradients = torch.vmap(torch.func.grad_and_value(_make_torch_objective(problem, "cuda")))

    def evaluate_objective(weights: Any, gradient: Any, *_: int) -> Any:
        gradient.T[...], objectives = compute_gradients(weights.T)
        return objectives

    def fit_networks(_: int) -> float:
        vectors = initial_weights.new_zeros(VECTOR_COUNT, *initial_weights.shape).mT
        scalars = initial_weights.new_zeros(SCALAR_COUNT, len(seeds))
        vmapped_problem = SimpleNamespace(evaluate_objective=evaluate_objective)
        workspace = Workspace(vmapped_problem, 1, initial_weights.clone().T, vectors, scalars)
        full_batch.minimize(workspace, use_conjugate=False, max_iterations=ITERATIONS, tolerance=0.0)
        return scalars[OBJECTIVE].mean().item()

    return time_fits(fit_networks, range(1), len(seeds))


def create_mlp(unit_count: int, decay: float, seed: int = 0, tolerance: float = 0.0) -> Any:
    """Return scikit-learn's equivalent of one network."""
    from sklearn.neural_network import MLPClassifier

    warnings.filterwarnings("ignore", module="sklearn")
    return MLPClassifier(
        (unit_count,), "tanh", solver="lbfgs", alpha=decay, max_iter=ITERATIONS, tol=tolerance, random_state=seed
    )


def time_scikit_learn(problem: Problem, seeds: range) -> Timing:
    """Time `MLPClassifier`, one network at a time."""
    inputs, outcome, unit_count, decay = problem
    return time_fits(lambda seed: create_mlp(unit_count, decay, seed).fit(inputs, outcome).loss_, seeds)
