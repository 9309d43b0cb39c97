"""One GPU: the time per batched network beside `vmap` in PyTorch and JAX, and a default study beside all cores."""

import os
from pathlib import Path

import torch

from benchmarks import peers
from benchmarks.harness import read_stage_seconds, run_study, write_registry_table, write_small_table
from benchmarks.networks import extract_problem, make_study
from sweep import Results

MEMBER_COUNT = 32
INNER_SPLIT_COUNT = 30  # the final model's 6 have a third more rows; counting them as 6 favors the peers
CUDA = {"engine": "torch", "device": "cuda"}


def main(directory: Path) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU, and builds of PyTorch and JAX for it.")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would otherwise reserve most of the memory
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    registry = write_registry_table(directory)
    compare_shape(directory / "registry", registry, unit_count=14, decay=5.0, batch_sizes=[2048])
    compare_shape(
        directory / "small", write_small_table(directory), unit_count=5, decay=0.3, batch_sizes=[4096, 16_384]
    )
    for name, training in {"all cores": {}, "one GPU": CUDA}.items():
        measurement = run_study(directory / name.replace(" ", "-"), {"data": registry, "training": training})
        print(f"Default registry study, {name}: {measurement.seconds:.1f} s")


def compare_shape(run: Path, data: dict, unit_count: int, decay: float, batch_sizes: list[int]) -> None:
    """Print the task time per network of a whole search, and the peers' time at each of `batch_sizes`."""
    network_count = max(batch_sizes)
    study = make_study(data, unit_count, decay, MEMBER_COUNT, network_count // MEMBER_COUNT)
    study["training"] |= CUDA
    run_study(run, study, "--workers", 1)
    seconds = read_stage_seconds(run, "search") / (network_count * INNER_SPLIT_COUNT)
    timings = {"sweep": peers.Timing(seconds, Results(run)["search/objective"][0, 0, 0].mean())}
    problem = extract_problem(study)
    for size in batch_sizes:
        for name, time_peer in {"torch.vmap": peers.time_torch_vmap, "JAX vmap": peers.time_jax_vmap}.items():
            timings[f"{name}, batch of {size:,}"] = time_peer(problem, range(size))

    row_count, input_count = problem.inputs.shape
    print(f"{run.name}: {row_count:,} × {input_count}, {unit_count} units")
    peers.print_timings(timings)
