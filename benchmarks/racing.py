"""A race against an exhaustive search of 2,000 candidates, on public tables."""

from pathlib import Path

import numpy as np

from benchmarks.harness import SEARCH_ONLY, read_stage_seconds, run_study
from benchmarks.tables import list_public_tables
from sweep import Results

TABLES = ("cleveland", "heart_failure", "ilpd", "indo_rct", "tbi", "dialysis")
GRID = {
    "hidden": [1, 2, 4, 6, 10],
    "weight_decay": {"from": 0.3, "to": 100, "steps": 50},
    "ensemble": {"from": 1, "to": 8},
}


def main(directory: Path) -> None:
    changes = []
    for name in TABLES:
        measurements = []
        for strategy in ("exhaustive", "race"):
            run, grid = directory / f"{name}-{strategy}", GRID | {"strategy": strategy}
            run_study(run, {"data": list_public_tables()[name], "grid": grid} | SEARCH_ONLY)
            measurements.append((read_stage_seconds(run, "search"), Results(run).test_areas["ann"].mean()))
        (exhaustive_seconds, full_auc), (raced_seconds, raced_auc) = measurements
        changes.append(raced_auc - full_auc)
        print(
            f"{name:14}{exhaustive_seconds:6.0f} core-s, raced {exhaustive_seconds / raced_seconds:4.1f}× less; "
            f"AUC {full_auc:.4f} {changes[-1]:+.4f}"
        )
    print(f"Mean change in test AUC: {np.mean(changes):+.4f}")
