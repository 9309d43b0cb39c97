"""Assigns rows to the training, validation and test subsets of nested cross-validation."""

from dataclasses import dataclass

import numpy as np

from sweep.config.folds import MAX_FOLDS, FoldSettings
from sweep.data.censoring import get_follow_up
from sweep.data.cohort import Cohort
from sweep.errors import InputError

TEST = -1

_NON_EVENT, _EVENT, _CENSORED = 0, 1, 2  # strata


@dataclass(frozen=True)
class Folds:
    """The fold assignment. The last outer index is that of the final model, which has no test rows."""

    inner: np.ndarray  # (outer + 1, repeat, row) int8: the inner fold that validates on the row, or TEST

    @property
    def outer_count(self) -> int:
        """The number of outer folds, without the final model."""
        return len(self.inner) - 1

    @property
    def test(self) -> np.ndarray:
        """Whether each row is a test row, shape (outer, row)."""
        return self.inner[:-1, 0] == TEST

    def get_rows(self, outer: int, repeat: int = 0, inner: int = TEST) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the training rows and of the validation rows of fold `inner`, or the test rows."""
        assignment = self.inner[outer, repeat]
        return np.flatnonzero((assignment != TEST) & (assignment != inner)), np.flatnonzero(assignment == inner)


def draw_folds(cohort: Cohort, settings: FoldSettings, seed: int, horizon: float | None = None) -> Folds:
    """Draw folds stratified by outcome, and by censoring before `horizon`. No group of `cohort` is split.

    The inner folds of an outer fold depend on its training rows alone.
    """
    strata = cohort.outcome.astype(np.int8)
    if (follow_up := get_follow_up(cohort, horizon)) is not None:
        strata[follow_up.is_censored] = _CENSORED
    test_masks = _draw_test_masks(cohort, strata, settings, np.random.default_rng([seed, 0]))
    inner = np.full((len(test_masks) + 1, settings.repeats, len(strata)), TEST, np.int8)
    for outer, is_test in enumerate([*test_masks, np.zeros(len(strata), bool)]):
        name = _format_outer_fold(outer, len(test_masks), cohort, settings)
        if outer < len(test_masks):
            _require_both_classes(strata, is_test, f"The test rows of {name}", settings)
        rows = np.flatnonzero(~is_test)
        group = None if cohort.group is None else cohort.group[rows]
        for repeat in range(settings.repeats):
            random = np.random.default_rng([seed, 1, outer, repeat])
            inner[outer, repeat, rows] = _assign_folds(strata[rows], group, settings.inner, random)
            for fold in range(settings.inner):
                description = f"The validation rows of inner fold {fold} of {name}"
                _require_both_classes(strata, inner[outer, repeat] == fold, description, settings)
    return Folds(inner)


def _draw_test_masks(
    cohort: Cohort, strata: np.ndarray, settings: FoldSettings, random: np.random.Generator
) -> list[np.ndarray]:
    if settings.splits:
        # A subset of 100 folds gives any test fraction and keeps groups whole.
        assignments = (_assign_folds(strata, cohort.group, 100, random) for _ in range(settings.splits))
        test_folds = np.linspace(0, 100, round(100 * settings.test_share), endpoint=False).astype(int)
        return [np.isin(assignment, test_folds) for assignment in assignments]
    if cohort.by is None:
        assignment = _assign_folds(strata, cohort.group, settings.outer, random)
        return [assignment == fold for fold in range(settings.outer)]

    codes = np.unique(cohort.by.codes)
    if not 2 <= len(codes) <= MAX_FOLDS:
        raise InputError(
            f"folds.by = '{settings.by}' has {len(codes)} value(s), and each is an outer fold. "
            f"Name a column with 2 to {MAX_FOLDS} values."
        )
    if cohort.group is not None:
        _reject_split_groups(cohort.group, cohort.by.codes, cohort.source, settings)
    return [cohort.by.codes == code for code in codes]


def _reject_split_groups(group: np.ndarray, by_codes: np.ndarray, source: np.ndarray, settings: FoldSettings) -> None:
    _, first_rows, codes = np.unique(group, return_index=True, return_inverse=True)
    if len(split_rows := np.flatnonzero(by_codes != by_codes[first_rows[codes]])):
        first, second = source[[first_rows[codes[split_rows[0]]], split_rows[0]]] + 1
        subject = f"groups of '{settings.group}'" if settings.group else "copied rows"
        raise InputError(
            f"Some {subject} fall under several values of '{settings.by}', such as data rows {first:,} and "
            f"{second:,}, so they would be both trained and tested on. Remove folds.by, or exclude those rows with "
            "data.rows."
        )


def _assign_folds(
    strata: np.ndarray, group: np.ndarray | None, fold_count: int, random: np.random.Generator
) -> np.ndarray:
    """Return a fold index per row. scikit-learn's StratifiedGroupKFold takes minutes on a registry."""
    if group is None:
        assignment = np.empty(len(strata), np.int8)
        assignment[np.lexsort((random.random(len(strata)), strata))] = np.arange(len(strata)) % fold_count
        return assignment
    # Groups are numbered by first appearance, so that the groups of other rows cannot change the draw.
    _, first_rows, codes = np.unique(group, return_index=True, return_inverse=True)
    codes = np.argsort(np.argsort(first_rows))[codes]
    event_counts, other_counts = np.bincount(codes, strata == _EVENT), np.bincount(codes, strata != _EVENT)
    fold_of_group = np.empty(len(event_counts), np.int8)
    fold_events, fold_others = [0.0] * fold_count, [0.0] * fold_count
    event_weight = (other_counts.sum() / max(event_counts.sum(), 1)) ** 2
    # Largest first, each group goes to the fold where it least raises the squared fractions of both classes.
    sizes = event_counts * np.sqrt(event_weight) + other_counts
    for code in np.lexsort((random.random(len(sizes)), -sizes)).tolist():
        event_count, other_count = float(event_counts[code]), float(other_counts[code])
        weighted_count = event_weight * event_count
        costs = [
            weighted_count * events + other_count * others
            for events, others in zip(fold_events, fold_others, strict=True)
        ]
        fold_of_group[code] = fold = costs.index(min(costs))
        fold_events[fold] += event_count
        fold_others[fold] += other_count
    return fold_of_group[codes]


def _format_outer_fold(outer: int, outer_count: int, cohort: Cohort, settings: FoldSettings) -> str:
    if outer == outer_count:
        return "the final model"
    if cohort.by is not None:
        return f"outer fold {outer} ({settings.by} = {cohort.by.levels[np.unique(cohort.by.codes)[outer]]})"
    return f"split {outer}" if settings.splits else f"outer fold {outer}"


def _require_both_classes(strata: np.ndarray, mask: np.ndarray, description: str, settings: FoldSettings) -> None:
    for stratum, name in ((_EVENT, "events"), (_NON_EVENT, "non-events")):
        if not (strata[mask] == stratum).any():
            hint = "Use fewer folds (folds.outer, folds.inner) or more rows"
            if settings.by or settings.group:
                hint += f", or merge or exclude values of '{settings.by or settings.group}' that have no {name}"
            raise InputError(
                f"{description} hold no {name}, so their AUC is undefined: the table's "
                f"{np.count_nonzero(strata == stratum)} {name} are too few or too clustered for the folds. {hint}."
            )
