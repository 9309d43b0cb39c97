"""A search of 42,500 candidates, extended by a tenth with --reuse; then status, resume and the report's size."""

import time
from pathlib import Path

from benchmarks.harness import SEARCH_ONLY, SWEEP, read_stage_seconds, run_study, time_command, write_small_table
from sweep.api.outputs import create_coordinator
from sweep.config.study import parse_study
from sweep.storage.reuse import import_runs
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import start_or_resume

DECAYS = [round(0.1 * 1.08**step, 4) for step in range(94)]


def create_study(data: dict, decay_count: int) -> dict:
    """Return an exhaustive search. Two iterations keep it short, and make reuse's own overhead weigh more."""
    grid = {"hidden": {"from": 1, "to": 25}, "weight_decay": DECAYS[:decay_count], "ensemble": {"from": 1, "to": 20}}
    return {"data": data, "grid": grid, "training": {"iterations": 2}} | SEARCH_ONLY


def main(directory: Path) -> None:
    data = write_small_table(directory)
    first, extended, unfinished = directory / "first", directory / "extended", RunDirectory(directory / "unfinished")
    fresh = run_study(first, create_study(data, 85))
    reusing = run_study(extended, create_study(data, 94), "--reuse", first)
    search_ratio = read_stage_seconds(extended, "search") / read_stage_seconds(first, "search")
    print(
        f"42,500 candidates: {fresh.seconds:.0f} s. With 4,500 more and --reuse: {reusing.seconds:.0f} s to the report"
    )
    print(f"The extension's search takes {search_ratio:.2f}× the core-seconds of the first")

    start = time.perf_counter()
    context = start_or_resume(unfinished, parse_study(create_study(data, 94)))
    import_runs(unfinished, context, [first])
    next(iter(create_coordinator(unfinished, context)))
    print(f"From reading the table to the first task of a reusing run: {time.perf_counter() - start:.1f} s")
    for name, run in (("unfinished", unfinished.path), ("finished", first)):
        print(f"Status with leaders, {name}: {time_command([*SWEEP, 'status', run]).seconds:.2f} s")
    print(f"Resume of the finished run: {run_study(first, create_study(data, 85)).seconds:.1f} s")
    print(f"report.html: {(first / 'report.html').stat().st_size / 1e6:.1f} MB")
