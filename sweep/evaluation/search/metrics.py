"""The analysis of a whole search: its leaders, what was pruned, and the agreement between folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sweep.evaluation.search.edges import GridEdge, find_grid_edges, format_wider_grid
from sweep.evaluation.search.effects import compute_effects, compute_importance, compute_surface
from sweep.evaluation.search.scores import FoldScores, get_sorted_values, load_fold_scores
from sweep.results.reader import ResultsFile

MAX_LEADERS = 100
MIN_CORRELATED_CANDIDATES = 3


@dataclass(frozen=True)
class SearchMetrics:
    """The analysis of one fold's search: the final model's, or in an unfinished run the most advanced one.

    Attributes:
        metric: `grid.metric`. Every score here is a mean of it over inner folds.
        fold: The label of the analysed fold.
        inner_fold_count: The inner folds of a fold's search, over all repeats.
        screening_fold_count: Those of them on which the whole grid is compared in `effects` and `surface`.
        ranking_fold_count: Those of them on which `leaders` are compared.
        leaders: The best `MAX_LEADERS` candidates: `combination`, their hyperparameters, `score`, `difference` from
            the best, `noise_margin` and `within_noise`.
        within_noise: The rows of `ResultsFile.grid` that are within the noise margin of the best, itself included.
        effects: `compute_effects` of every fold that has scores.
        importance: `compute_importance`.
        surface: `compute_surface`.
        promoted_cells: The `hidden` and `weight_decay` of the candidates in a race's last round; otherwise empty.
        states: `state`, `inner_folds` attempted, `candidates`, and each hyperparameter's `_min` and `_max`.
        agreement: For each other fold whose search has finished: `fold`, its best `combination`, the
            `rank_correlation` of its scores with the analysed fold's, and whether the analysed fold's best candidate
            is `within_noise` of its own.
        wider_grid: `format_wider_grid`.
    """

    metric: str
    has_relative_decay: bool
    grid: pd.DataFrame
    fold: str
    inner_fold_count: int
    screening_fold_count: int
    ranking_fold_count: int
    leaders: pd.DataFrame
    within_noise: pd.DataFrame
    effects: pd.DataFrame
    importance: pd.DataFrame
    surface: pd.DataFrame
    promoted_cells: pd.DataFrame
    states: pd.DataFrame
    agreement: pd.DataFrame
    edges: list[GridEdge]
    wider_grid: str | None

    @property
    def name(self) -> str:
        """The analysed search, as a noun phrase."""
        return "the final model's search" if self.fold == "final" else f"the search of outer fold {self.fold}"

    def get_summary(self) -> dict[str, Any]:
        """Return the `search` field of `summary.json`."""
        return {
            "metric": self.metric,
            "fold": self.fold,
            "candidates": len(self.grid),
            "within_noise": len(self.within_noise),
            "importance": self.importance.to_dict("records"),
            "wider_grid": self.wider_grid,
        }


def evaluate_search(results: ResultsFile) -> SearchMetrics | None:
    """Analyse the search of `results`, or return None if no candidate has a score yet."""
    folds = [scores for scores in load_fold_scores(results) if len(scores.ranking)]
    if not folds:
        return None
    # The last of equally advanced folds is the final model's.
    scores = max(reversed(folds), key=lambda fold: fold.is_attempted.sum() if fold.chosen_index is None else np.inf)
    effects = {fold.label: compute_effects(fold) for fold in folds}
    ranked, edges = _rank_candidates(scores), find_grid_edges(scores)
    is_largest = scores.grid["ensemble"] == scores.grid["ensemble"].max()
    promoted = scores.grid[is_largest & ~scores.is_pruned & scores.is_pruned.any()]
    return SearchMetrics(
        metric=results.study.grid.metric,
        has_relative_decay=results.study.grid.has_relative_decay,
        grid=scores.grid,
        fold=scores.label,
        inner_fold_count=len(scores.values),
        screening_fold_count=int(scores.screening_folds.sum()),
        ranking_fold_count=int(scores.ranking_folds.sum()),
        leaders=ranked.head(MAX_LEADERS).reset_index(),
        within_noise=ranked.loc[ranked["within_noise"], scores.grid.columns],
        effects=pd.concat(effects.values(), ignore_index=True),
        importance=compute_importance(scores, effects[scores.label]),
        surface=compute_surface(scores),
        promoted_cells=promoted[["hidden", "weight_decay"]].drop_duplicates(),
        states=_count_states(scores),
        agreement=_compare_folds(scores, folds),
        edges=edges,
        wider_grid=format_wider_grid(results.study, scores, edges),
    )


def _rank_candidates(scores: FoldScores) -> pd.DataFrame:
    ranking = scores.ranking
    differences, margins = scores.compare_candidates(ranking[0], ranking, scores.ranking_folds)
    return scores.grid.iloc[ranking].assign(
        score=scores.compute_means(scores.ranking_folds)[ranking],
        difference=differences,
        noise_margin=margins,
        within_noise=differences <= margins,
    )


def _count_states(scores: FoldScores) -> pd.DataFrame:
    conditions = {
        "diverged": scores.has_diverged,
        "pruned": scores.is_pruned,
        "incomplete": ~scores.is_attempted.all(axis=0),
    }
    states = np.select(list(conditions.values()), list(conditions), "complete")
    records = []
    for (fold_count, state), candidates in scores.grid.groupby([scores.is_attempted.sum(axis=0), states]):
        record = {"state": state, "inner_folds": fold_count, "candidates": len(candidates)}
        for name in candidates.columns:
            values = get_sorted_values(candidates, name)
            record |= {f"{name}_min": values[0], f"{name}_max": values[-1]}
        records.append(record)
    return pd.DataFrame(records[::-1])


def _compare_folds(reference: FoldScores, folds: list[FoldScores]) -> pd.DataFrame:
    records = [
        (
            fold.label,
            fold.chosen_index,
            _correlate_ranks(fold.screening_means, reference.screening_means),
            not fold.is_clearly_worse(int(reference.ranking[0]), fold.chosen_index),
        )
        for fold in folds
        if fold is not reference and fold.chosen_index is not None
    ]
    return pd.DataFrame(records, columns=["fold", "combination", "rank_correlation", "within_noise"])


def _correlate_ranks(first: np.ndarray, second: np.ndarray) -> float:
    table = pd.DataFrame({"first": first, "second": second})
    return float(table.corr("spearman", min_periods=MIN_CORRELATED_CANDIDATES).to_numpy()[0, 1])
