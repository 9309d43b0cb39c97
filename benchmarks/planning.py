"""The estimate of `plan` over the time that the exhaustive study then takes."""

import time
from pathlib import Path

from benchmarks.harness import SEARCH_ONLY, create_context, run_study, write_registry_table, write_small_table
from sweep.api.planning import estimate_plan


def main(directory: Path) -> None:
    small, registry = write_small_table(directory), write_registry_table(directory, 5000)
    wide_grid = {"hidden": [0, 3, 8, [8, 4]], "weight_decay": {"from": 0.1, "to": 100, "steps": 50}, "ensemble": [1, 6]}
    studies = {
        "small, 400 candidates": {"data": small, "grid": wide_grid} | SEARCH_ONLY,
        "small, every default": {"data": small},
        "registry, search alone": {"data": registry} | SEARCH_ONLY,
        "registry, conjugate gradients": {"data": registry, "training": {"optimizer": "cg"}} | SEARCH_ONLY,
        "registry, every default": {"data": registry},
    }
    for index, (name, study) in enumerate(studies.items()):
        start = time.perf_counter()
        plan = estimate_plan(create_context(study))
        estimate, (least, most) = plan.estimate_seconds(2), plan.estimate_range(2)
        planning = time.perf_counter() - start
        real = run_study(directory / str(index), study, "--workers", 2).seconds
        ratios = f"{estimate / real:.2f}× that ({least / real:.2f} to {most / real:.2f})"
        print(f"{name:30} {real:4.0f} s, estimated at {ratios} in {planning:.1f} s")
