"""The validation scores of one fold's search, and paired comparisons between its candidates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sweep.results.reader import ResultsFile
from sweep.results.schema import UNDECIDED, ScoreStatus

STANDARD_ERRORS = 2
# Nearly identical networks differ consistently, but by amounts of no practical importance.
MIN_DIFFERENCE = 0.001


@dataclass(frozen=True)
class FoldScores:
    """The search of one outer fold, or of the final model.

    Attributes:
        label: The fold's entry in `ResultsFile.folds`.
        grid: `ResultsFile.grid`, one row per candidate.
        values: (inner fold, candidate) values of `grid.metric`, repeat after repeat. NaN where there is none.
        status: (inner fold, candidate) `ScoreStatus`.
        sign: 1 if a higher value is better (AUC), -1 if a lower one is (log loss).
        inner_count: `folds.inner`.
        chosen_index: The selected candidate, or None while the search is unfinished.
    """

    label: str
    grid: pd.DataFrame
    values: np.ndarray
    status: np.ndarray
    sign: int
    inner_count: int
    chosen_index: int | None

    @cached_property
    def is_attempted(self) -> np.ndarray:
        """(inner fold, candidate) mask of what was trained, whether or not it diverged."""
        return (self.status == ScoreStatus.SCORED) | (self.status == ScoreStatus.FAILED)

    @cached_property
    def has_diverged(self) -> np.ndarray:
        """(candidate,) mask of candidates that diverged on any inner fold."""
        return (self.status == ScoreStatus.FAILED).any(axis=0)

    @cached_property
    def is_pruned(self) -> np.ndarray:
        """(candidate,) mask of candidates that a finished search did not attempt on every inner fold."""
        return ~self.is_attempted.all(axis=0) & (self.chosen_index is not None)

    def find_common_folds(self, candidate_mask: np.ndarray) -> np.ndarray:
        """Return the (inner fold,) mask of folds that have attempted as much of `candidate_mask` as any fold has."""
        is_attempted = self.is_attempted[:, candidate_mask]
        most_attempted = is_attempted[is_attempted.sum(axis=1).argmax()]
        return is_attempted[:, most_attempted].all(axis=1)

    def compute_means(self, fold_mask: np.ndarray) -> np.ndarray:
        """Return (candidate,) means over `fold_mask`. NaN if a candidate lacks one of those folds, or diverged."""
        return np.where(self.has_diverged, np.nan, self.values[fold_mask].mean(axis=0))

    @cached_property
    def screening_folds(self) -> np.ndarray:
        """(inner fold,) mask of the folds before any pruning, on which the whole grid is comparable."""
        ensemble = self.grid["ensemble"].to_numpy()
        return self.find_common_folds(ensemble == ensemble.min())

    @cached_property
    def screening_means(self) -> np.ndarray:
        """(candidate,) means over `screening_folds`."""
        return self.compute_means(self.screening_folds)

    @cached_property
    def ranking_folds(self) -> np.ndarray:
        """(inner fold,) mask of the folds that rank the leaders: all of them once the search has finished."""
        return self.screening_folds if self.chosen_index is None else np.ones(len(self.values), bool)

    @cached_property
    def ranking(self) -> np.ndarray:
        """The indices of the candidates that were scored on all `ranking_folds`, best first."""
        means = self.compute_means(self.ranking_folds)
        is_other = np.arange(len(means)) != self.chosen_index
        order = np.lexsort((-self.sign * means, is_other))
        return order[np.isfinite(means[order])]

    def compare_candidates(
        self, reference_index: int, indices: np.ndarray, fold_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return how much worse each of `indices` is than `reference_index` on `fold_mask`, and the noise margin.

        The margin is `STANDARD_ERRORS` standard errors of the paired difference, and at least `MIN_DIFFERENCE`. It
        is infinite with one fold. Repeats validate the same rows again, so they do not reduce the standard error.
        """
        values = self.values[fold_mask]
        differences = self.sign * (values[:, [reference_index]] - values[:, indices])
        if len(values) < 2:
            return differences.mean(axis=0), np.full(len(indices), np.inf)
        standard_errors = differences.std(axis=0, ddof=1) / np.sqrt(min(len(values), self.inner_count))
        return differences.mean(axis=0), np.maximum(STANDARD_ERRORS * standard_errors, MIN_DIFFERENCE)

    def is_clearly_worse(self, index: int, reference_index: int) -> bool:
        """Return whether candidate `index` diverged, or is worse than `reference_index` beyond the noise margin.

        A pruned candidate was trained only at the smallest ensemble size, so both are then compared at that size.
        """
        pair = np.array([index, reference_index])
        if not self.is_attempted[:, index].any():
            pair = np.array([self.find_variant(item, "ensemble", self.grid["ensemble"].min()) for item in pair])
        if self.has_diverged[pair[0]]:
            return True
        shared_folds = np.isfinite(self.values[:, pair]).all(axis=1)
        if not shared_folds.any():
            return False
        difference, margin = self.compare_candidates(pair[1], pair[:1], shared_folds)
        return bool(difference[0] > margin[0])

    def find_variant(self, index: int, hyperparameter: str, value: object) -> int:
        """Return the index of the candidate that equals candidate `index`, except that `hyperparameter` is `value`."""
        expected = self.grid.iloc[index].to_dict() | {hyperparameter: value}
        return int((self.grid == pd.Series(expected)).all(axis=1).to_numpy().argmax())


def load_fold_scores(results: ResultsFile) -> list[FoldScores]:
    """Return the search of each outer fold, then that of the final model."""
    metric, grid = results.study.grid.metric, results.grid
    shape = (len(results.folds), -1, len(grid))
    by_fold = zip(
        results.folds,
        results.by_fold(f"search/{metric}").reshape(shape),
        results.by_fold("search/status").reshape(shape),
        results.by_fold("search/chosen").tolist(),
        strict=True,
    )
    sign, inner_count = 1 if metric == "auc" else -1, results.study.folds.inner
    return [
        FoldScores(label, grid, values, status, sign, inner_count, None if chosen == UNDECIDED else chosen)
        for label, values, status, chosen in by_fold
    ]


def parse_architecture(hidden: str) -> list[int]:
    """Return the units of each hidden layer, from "0", "14" or "8-4"."""
    return [int(units) for units in hidden.split("-") if units != "0"]


def get_sorted_values(grid: pd.DataFrame, hyperparameter: str) -> list:
    """Return the distinct values of a column of `grid` in ascending order, architectures by their total units."""
    return sorted(grid[hyperparameter].unique().tolist(), key=get_magnitude)


def get_magnitude(value: str | float) -> float:
    """Return a hyperparameter's value as a number: for an architecture, its total number of hidden units."""
    return sum(parse_architecture(value)) if isinstance(value, str) else value


def get_varied_hyperparameters(grid: pd.DataFrame) -> list[str]:
    """Return the columns of `grid` that have more than one value."""
    return [name for name in grid.columns if grid[name].nunique() > 1]
