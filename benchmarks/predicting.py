"""`predict` from a cold start, for one patient and for a million; and the Python API beside the commands."""

import sys
from pathlib import Path

from benchmarks.harness import SEARCH_ONLY, SWEEP, run_study, time_command, write_registry_table, write_small_table


def build_python_command(code: str) -> list[str]:
    return [sys.executable, "-c", f"import sweep; {code}"]


def main(directory: Path) -> None:
    grid = {"hidden": [14], "weight_decay": [20], "ensemble": [4]}
    model = directory / "model"
    run_study(
        model,
        SEARCH_ONLY | {"data": write_registry_table(directory, 3000), "grid": grid, "bootstrap": {"samples": 200}},
    )
    print("72 variables, 4 members of 14 units, 200 bootstrap replicates:")
    for row_count in (1, 100_000, 1_000_000):
        table = write_registry_table(directory, row_count, seed=12)["path"]
        measurement = time_command([*SWEEP, "predict", model, table, "-o", directory / "risks.csv"])
        line = f"  {row_count:>9,} rows: {measurement.seconds:5.1f} s, {measurement.peak_mb:.0f} MB"
        if row_count < 1_000_000:
            api = time_command(build_python_command(f"sweep.Model.load({str(model)!r}).predict({table!r})"))
            line += f"; from Python {api.seconds / measurement.seconds:.2f}× that"
        print(line)

    for name, study in (
        ("small", {"data": write_small_table(directory)}),
        ("registry", {"data": write_registry_table(directory), "grid": grid} | SEARCH_ONLY),
    ):
        command = run_study(directory / name, study).seconds
        api = time_command(build_python_command(f"sweep.run({study!r}, {str(directory / f'{name}-api')!r})")).seconds
        print(f"run, {name}: {command:.1f} s; from Python {api / command:.2f}× that")
