"""The time per trained network on one core, beside the peers. A batched network's is the marginal cost of a grid."""

import timeit
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.harness import (
    SEARCH_ONLY,
    create_context,
    pin_to_one_core,
    run_study,
    write_registry_table,
    write_small_table,
)
from benchmarks.peers import ITERATIONS, Problem, Timing
from sweep import EnsembleClassifier, Results

ROUNDS = 3  # sweep and the peers are interleaved, so that background load affects both
BASE_DECAY_COUNT = 2
INNER_SPLIT_EQUIVALENTS = 24 + 8  # the 6 splits of the final model have a third more rows, so they count as 8


def main(directory: Path) -> None:
    registry, small = write_registry_table(directory), write_small_table(directory)
    with pin_to_one_core():
        compare_shape(directory / "registry", registry, 14, 5.0, member_count=8, decay_count=4, fit_count=3)
        # Objectives of the small shape vary by 10% between seeds, so comparing means takes many networks.
        compare_shape(directory / "small", small, 5, 0.3, member_count=192, decay_count=10, fit_count=64)


def make_study(data: dict, unit_count: int, decay: float, member_count: int, decay_count: int) -> dict:
    """Return a search whose `decay_count` nearly equal decays replicate one problem."""
    decays = [decay * (1 + 1e-6 * index) for index in range(decay_count)]
    return SEARCH_ONLY | {
        "data": data | {"encoding": "plain"},
        "grid": {"hidden": [unit_count], "weight_decay": decays, "ensemble": [member_count]},
        "training": {"iterations": ITERATIONS, "tolerance": 0},
    }


def extract_problem(study: dict) -> Problem:
    """Return the first inner split of a study from `make_study`."""
    context, grid = create_context(study), study["grid"]
    subset = context.get_split(context.list_inner_splits(0)[0], context.all_variables).training
    return Problem(subset.inputs, subset.outcome.astype(np.float32), grid["hidden"][0], grid["weight_decay"][0])


def time_estimator(problem: Problem, seeds: range, member_count: int) -> Timing:
    """Time `EnsembleClassifier.fit`, input validation included."""
    inputs, outcome, unit_count, decay = problem
    create = partial(EnsembleClassifier, unit_count, decay, member_count, iterations=ITERATIONS, tolerance=0)
    return peers.time_fits(lambda seed: create(random_state=seed).fit(inputs, outcome).loss_, seeds, member_count)


CONTENDERS = {
    "EnsembleClassifier, 1 network": partial(time_estimator, member_count=1),
    "EnsembleClassifier, 4 networks": partial(time_estimator, member_count=4),
    "JAX + optax": peers.time_jax_loop,
    "JAX + optax, vmap": peers.time_jax_vmap,
    "PyTorch": peers.time_pytorch,
    "scikit-learn, float32": peers.time_scikit_learn,
}


def compare_shape(
    stem: Path, data: dict, unit_count: int, decay: float, member_count: int, decay_count: int, fit_count: int
) -> None:
    """Print the median time and the mean objective of sweep's search and of each contender."""
    study = make_study(data, unit_count, decay, member_count, decay_count)
    base_study = make_study(data, unit_count, decay, member_count, BASE_DECAY_COUNT)
    extra_network_count = (decay_count - BASE_DECAY_COUNT) * member_count * INNER_SPLIT_EQUIVALENTS
    problem = extract_problem(study)
    rounds: dict[str, list[Timing]] = {name: [] for name in ("sweep, batched", *CONTENDERS)}
    for index in range(ROUNDS):
        run = Path(f"{stem}-{index}")
        extra_seconds = run_study(run, study).seconds - run_study(Path(f"{run}-base"), base_study).seconds
        objective = Results(run)["search/objective"][0, 0, 0].mean()
        rounds["sweep, batched"].append(Timing(extra_seconds / extra_network_count, objective))
        for name, time_contender in CONTENDERS.items():
            rounds[name].append(time_contender(problem, range(index * fit_count, (index + 1) * fit_count)))

    row_count, input_count = problem.inputs.shape
    mean_iterations = Results(run)["search/iterations"].mean()
    print(f"{stem.name}: {row_count:,} × {input_count}, {unit_count} units, {mean_iterations:.0f} iterations")
    timings = {
        name: Timing(np.median(values, axis=0)[0], np.mean(values, axis=0)[1]) for name, values in rounds.items()
    }
    peers.print_timings(timings)
    gflops = 4 * problem.inputs.size * unit_count * ITERATIONS / timings["sweep, batched"].seconds / 1e9
    print(f"  As dense products, sweep runs at {gflops:.0f} GFLOP/s; BLAS peaks at {measure_peak_gflops():.0f}.")


def measure_peak_gflops() -> float:
    """Return the speed of a large float32 matrix product."""
    matrix = np.ones((2000, 2000), np.float32)
    return 2 * 2000**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5)) / 1e9
