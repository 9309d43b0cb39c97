"""The size of the report on 42,500 candidates, and the time to rebuild it: python -m benchmarks.report"""

import tempfile
from pathlib import Path

from benchmarks.harness import SEARCH_ONLY, SWEEP, run_study, time_command, write_small_table

GRID = {
    "hidden": {"from": 1, "to": 25},
    "weight_decay": {"from": 0.1, "to": 100, "steps": 85},
    "ensemble": {"from": 1, "to": 20},
}
# The report depends on the number of candidates, not on how well they are trained.
SHORT_TRAINING = {"folds": {"outer": 2, "inner": 3}, "training": {"iterations": 5}}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        study = SEARCH_ONLY | SHORT_TRAINING | {"data": write_small_table(directory)}
        for strategy in ("race", "exhaustive"):
            run = directory / strategy
            run_study(run, study | {"grid": GRID | {"strategy": strategy}})
            seconds = time_command([*SWEEP, "report", run]).seconds
            print(f"{strategy:12}report.html {(run / 'report.html').stat().st_size / 1e6:.2f} MB in {seconds:.1f} s")


if __name__ == "__main__":
    main()
