"""The comparison of two finished runs."""

from pathlib import Path
from typing import Any

from sweep.errors import InputError
from sweep.evaluation.comparison import ComparedRun, compare_runs
from sweep.results.reader import ResultsFile
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import load_context


def compare(run_a: str | Path | ResultsFile, run_b: str | Path | ResultsFile) -> dict[str, Any]:
    """Compare the networks of two runs on their shared test rows, and return the output of `sweep compare --json`.

    Args:
        run_a: A finished run: its directory, or its `Results`. Every difference is `run_a` minus `run_b`.
        run_b: The other run. Neither run is modified.

    Raises:
        InputError: If a run is unfinished, the outcomes differ, or the rows cannot be paired.
    """
    return compare_runs(_load_run(run_a), _load_run(run_b))


def _load_run(run: str | Path | ResultsFile) -> ComparedRun:
    results = ResultsFile(run.path if isinstance(run, ResultsFile) else run)
    directory = RunDirectory.open_existing(results.path.parent)
    if results.is_partial:
        raise InputError(f"{directory.path} has not finished, so it has no test predictions to compare.")
    return ComparedRun(results, load_context(directory).cohort)
