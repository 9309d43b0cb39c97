"""Two workers, and two MPI ranks, against one worker."""

import sys
from pathlib import Path

from benchmarks.harness import SEARCH_ONLY, run_study, write_registry_table


def main(directory: Path) -> None:
    grid = {"hidden": [4, 8, 14], "weight_decay": {"from": 3, "to": 30, "steps": 12}, "ensemble": [1, 2, 4]}
    study = {"data": write_registry_table(directory), "grid": grid} | SEARCH_ONLY
    launcher = (Path(sys.executable).with_name("mpiexec"), "-n", 2)
    pool_seconds = run_study(directory / "two", study, "--workers", 2).seconds
    serial_seconds = run_study(directory / "one", study, "--workers", 1).seconds
    mpi_seconds = run_study(directory / "ranks", study, launcher=launcher).seconds
    print(
        f"One worker takes {serial_seconds:.0f} s. Two are {serial_seconds / pool_seconds:.2f}× as fast, "
        f"and two ranks {serial_seconds / mpi_seconds:.2f}×."
    )
