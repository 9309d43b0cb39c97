"""The earlier runs that a run reused, and the bias from revising a study after seeing its test results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sweep.formatting import format_count, format_list
from sweep.results.reader import ResultsFile
from sweep.storage.reuse import ReusedRun


@dataclass(frozen=True)
class ReuseHistory:
    """`runs` pairs each reused run with the (old, new) values of its changed settings, by dotted key."""

    runs: list[tuple[ReusedRun, dict[str, tuple[Any, Any]]]]

    def get_summary(self) -> list[dict[str, Any]]:
        """Return the `reused_runs` field of `summary.json`."""
        return [
            {
                "run": run.name,
                "finished": run.was_finished,
                "changes": {key: {"old": old, "new": new} for key, (old, new) in changes.items()},
            }
            for run, changes in self.runs
        ]

    def get_conclusions(self) -> list[str]:
        """Return a warning if the study was changed after a reused run had finished."""
        revised = [(run.name, changes) for run, changes in self.runs if run.was_finished and changes]
        if not revised:
            return []
        names = format_list([name for name, _ in revised])
        keys = format_list(sorted({key for _, changes in revised for key in changes}))
        return [
            f"Warning: this study revises {format_count(len(revised), 'finished run')} ({names}), whose test results "
            f"could be seen, in {keys}. If those results guided the changes, the test AUC is optimistically biased: "
            "report every version, and confirm the result on new patients."
        ]

    def tabulate_changes(self) -> pd.DataFrame:
        """Return `run`, `finished`, `setting`, and its `old` and `new` value as JSON. An unchanged run has one row."""
        records = []
        for run, changes in self.runs:
            rows = [(key, _format_setting(old), _format_setting(new)) for key, (old, new) in changes.items()]
            records += [(run.name, run.was_finished, *row) for row in rows or [("", "", "")]]
        return pd.DataFrame(records, columns=["run", "finished", "setting", "old", "new"])


def compare_reused_runs(results: ResultsFile, reused_runs: Sequence[ReusedRun]) -> ReuseHistory:
    """Compare the study and data of each of `reused_runs` with those of `results`."""
    return ReuseHistory([(run, run.list_changes(results.study, results.data_sha256)) for run in reused_runs])


def _format_setting(value: Any) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
