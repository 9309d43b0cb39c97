"""The main paper's 42,500 candidates, raced, on its registry's shape; then resume and status on that run."""

from pathlib import Path

from benchmarks.harness import SEARCH_ONLY, SWEEP, run_study, time_command, write_registry_table
from sweep import Results

GRID = {
    "hidden": {"from": 1, "to": 25},
    "weight_decay": {"from": 1, "to": 100, "steps": 85},
    "ensemble": {"from": 1, "to": 20},
}


def main(directory: Path) -> None:
    study, run = (
        {"data": write_registry_table(directory), "grid": GRID | {"strategy": "race"}} | SEARCH_ONLY,
        directory / "run",
    )
    measurement = run_study(run, study, "--workers", 2)
    results = Results(run)
    print(
        f"{len(results.grid):,} candidates: {measurement.seconds / 60:.1f} min on two workers, "
        f"{measurement.peak_mb:.0f} MB"
    )
    print(results.chosen.to_string())
    print(f"Files: {sum(path.is_file() for path in run.rglob('*'))}")
    print(f"Status: {time_command([*SWEEP, 'status', run]).seconds:.2f} s")
    print(f"Resume: {run_study(run, study).seconds:.1f} s")
    (run / "results.h5").unlink()
    print(f"Replaying every batch, and rebuilding the results and the report: {run_study(run, study).seconds:.1f} s")
