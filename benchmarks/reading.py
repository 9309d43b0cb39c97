"""Time and peak memory of reading a CSV file into a cohort, against `pandas.read_csv`.

Set SWEEP_BASELINE to a checkout of another commit to time its reader too.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROW_COUNTS = (40_000, 400_000)
REPEAT_COUNT = 5

# Each measurement runs in a new process, so that it inherits no peak memory and can import another checkout.
MEASUREMENT = """
import sys, time
from pathlib import Path
import pandas as pd
{imports}
path = sys.argv[1]
start, cpu_start = time.perf_counter(), time.process_time()
{statement}
elapsed, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
print(elapsed, cpu_seconds, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024)
"""
PANDAS_PROGRAM = MEASUREMENT.format(imports="", statement="pd.read_csv(path)")
SWEEP_PROGRAM = MEASUREMENT.format(
    imports="from sweep.data.{module} import DataSettings, load_cohort",
    statement="load_cohort(DataSettings(path=path, outcome='died'))",
)


def write_table(path: Path, row_count: int) -> None:
    """Write 100 columns: an outcome, 49 measurements with missing values, 40 binary indicators and 10 categories."""
    random = np.random.default_rng(0)
    columns = {"died": (random.random(row_count) < 0.05).astype(int)}
    for index in range(49):
        measurements = random.normal(100, 15, row_count).round(2)
        columns[f"number_{index}"] = np.where(random.random(row_count) < 0.05, np.nan, measurements)
    columns |= {f"flag_{index}": random.integers(2, size=row_count) for index in range(40)}
    columns |= {f"category_{index}": random.choice(["low", "mid", "high"], row_count) for index in range(10)}
    pd.DataFrame(columns).to_csv(path, index=False)


def build_sweep_program(checkout: Path) -> str:
    """Return the measurement program for the module of `checkout` that defines `load_cohort`."""
    modules = (checkout / "sweep" / "data").glob("*.py")
    (module,) = (path for path in modules if "def load_cohort(" in path.read_text())
    return SWEEP_PROGRAM.format(module=module.stem)


def measure_program(program: str, checkout: Path, path: Path) -> list[float]:
    """Run `program` on the table at `path`, importing from `checkout`. Return seconds, CPU seconds and peak MiB."""
    output = subprocess.check_output([sys.executable, "-c", program, path], cwd=checkout, text=True)
    return [float(number) for number in output.split()]


def main(directory: Path) -> None:
    root = Path(__file__).parents[1]
    readers = {"this checkout": (build_sweep_program(root), root), "pandas.read_csv": (PANDAS_PROGRAM, root)}
    if baseline := os.environ.get("SWEEP_BASELINE"):
        readers[baseline] = (build_sweep_program(Path(baseline)), Path(baseline))
    path = directory.absolute() / "table.csv"
    for row_count in ROW_COUNTS:
        write_table(path, row_count)
        repeats = [[measure_program(*reader, path) for reader in readers.values()] for _ in range(REPEAT_COUNT)]
        medians = np.median(repeats, axis=0)
        for name, (seconds, cpu_seconds, peak_mib) in zip(readers, medians, strict=True):
            print(
                f"{row_count:,} × 100, {name}: {seconds:.2f} s ({cpu_seconds:.2f} CPU s), {peak_mib:,.0f} MiB; "
                f"this checkout takes {medians[0, 0] / seconds:.2f}× as long"
            )
