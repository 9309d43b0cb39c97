"""Running studies through the command, as users do, and timing them."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import tomli_w

SEARCH_ONLY: dict[str, Any] = {
    "variables": {"method": "none"},
    "bootstrap": {"samples": 0},
    "calibration": {"recalibrate": False},
    "rivals": {"models": []},
}
SWEEP = [sys.executable, "-m", "sweep"]


class Measurement(NamedTuple):
    """Wall-clock time and peak memory of a command."""

    seconds: float
    peak_mb: float  # of the largest process


def time_command(command: list[Any]) -> Measurement:
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while True:
        with suppress(subprocess.TimeoutExpired):
            _, errors = process.communicate(timeout=0.25)
            break
        with suppress(psutil.Error):
            peak = max(peak, *map(read_peak_bytes, [process, *process.children(recursive=True)]))
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{errors[-2000:]}")
    return Measurement(time.perf_counter() - start, peak / 1e6)


def read_peak_bytes(process: psutil.Process) -> int:
    """Return the kernel's own high-water mark, which sampling cannot miss."""
    with suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return 0


def write_study(path: Path, study: dict[str, Any]) -> Path:
    path.write_text(tomli_w.dumps(study))
    return path


def run_study(run: Path, study: dict[str, Any], *options: Any, launcher: tuple = ()) -> Measurement:
    return time_command([*launcher, *SWEEP, "run", write_study(run.with_suffix(".toml"), study), "-o", run, *options])


def write_registry_table(directory: Path, row_count: int = 18_362, seed: int = 11) -> dict[str, Any]:
    from sweep.data.simulate import simulate_registry

    path = directory / f"registry-{row_count}-{seed}.csv"
    if not path.exists():
        simulate_registry(row_count, seed).table.to_csv(path, index=False)
    return {"path": str(path), "outcome": "died"}


def write_small_table(directory: Path, seed: int = 11) -> dict[str, Any]:
    """Write 304 rows, so that 190 train in each inner fold. All 18 variables are numbers: nothing is sparse."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(304, 18))
    risk = 1 / (1 + np.exp(-(x[:, 0] - x[:, 1] + x[:, 2] * x[:, 3] + 0.5 * x[:, 4] ** 2 - 0.6)))
    table = pd.DataFrame(x.round(3)).add_prefix("x").assign(died=(random.random(304) < risk).astype(int))
    table.to_csv(directory / "small.csv", index=False)
    return {"path": str(directory / "small.csv"), "outcome": "died"}


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def read_stage_seconds(run: Path, stage: str) -> float:
    """Return the workers' seconds on the batches that mostly hold tasks of `stage`."""
    from sweep.storage.result_store import read_commit_headers
    from sweep.storage.run_directory import RunDirectory

    headers = read_commit_headers(RunDirectory(run))
    return sum(header["counters"]["seconds"] for header in headers if header["stage"] == stage)


def create_context(study: dict[str, Any], table: pd.DataFrame | None = None) -> Any:
    from sweep.config.study import parse_study
    from sweep.storage.snapshot import read_context

    return read_context(parse_study(study), Path(study["data"]["path"]) if table is None else table)
