"""The evaluation of an unfinished run: its search so far, and no test score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sweep.evaluation.labels import get_column_label
from sweep.evaluation.reuse import ReuseHistory, compare_reused_runs
from sweep.evaluation.search.metrics import SearchMetrics, evaluate_search
from sweep.evaluation.search.scores import load_fold_scores
from sweep.evaluation.summary import to_json_value
from sweep.formatting import format_hyperparameter, format_list
from sweep.results.reader import ResultsFile
from sweep.storage.reuse import ReusedRun


@dataclass(frozen=True)
class PartialEvaluation:
    """The search of an unfinished run.

    Attributes:
        progress: For each `fold`, its `scores` (candidate and inner fold pairs attempted) and whether its search has
            `finished`.
        search: None until a candidate has a score.
    """

    results: ResultsFile
    progress: pd.DataFrame
    search: SearchMetrics | None
    reuse: ReuseHistory

    @property
    def conclusions(self) -> list[str]:
        """The sentences that open the report."""
        return [
            "Partial results: the run is unfinished. They hold validation scores only, and may still change.",
            f"The search has finished in {self.progress['finished'].sum()} of {len(self.progress)} folds, counting "
            "the final model's.",
            _describe_leader(self.search) if self.search else "No candidate has a score yet.",
            *self.reuse.get_conclusions(),
        ]

    def build_summary(self) -> dict[str, Any]:
        """Return `Results.summary` of an unfinished run."""
        return to_json_value(
            {
                "partial": True,
                "answer": self.conclusions,
                "search": self.search.get_summary() if self.search else None,
                "reused_runs": self.reuse.get_summary(),
            }
        )


def evaluate_partial_run(results: ResultsFile, reused_runs: Sequence[ReusedRun]) -> PartialEvaluation:
    """Evaluate the search so far in the partial `results` of a run that reused `reused_runs`."""
    progress = pd.DataFrame(
        [
            (fold.label, int(fold.is_attempted.sum()), fold.chosen_index is not None)
            for fold in load_fold_scores(results)
        ],
        columns=["fold", "scores", "finished"],
    )
    return PartialEvaluation(results, progress, evaluate_search(results), compare_reused_runs(results, reused_runs))


def _describe_leader(search: SearchMetrics) -> str:
    leader = search.leaders.iloc[0]
    settings = format_list(
        [f"{get_column_label(name)} {format_hyperparameter(leader[name])}" for name in search.grid.columns]
    )
    return (
        f"The leading candidate in {search.name} has {settings}: its validation {get_column_label(search.metric)} is "
        f"{leader['score']:.3f} on {search.ranking_fold_count} of {search.inner_fold_count} inner folds."
    )
