"""Scores the grid on an outer fold's inner splits, and ranks the candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sweep.errors import RunError
from sweep.networks.layout import format_hidden
from sweep.stages.scores import average_splits
from sweep.stages.search.race import Round, plan_rounds, select_promoted
from sweep.stages.search.scoring import SearchArguments, SearchScores, list_member_counts, score_candidates
from sweep.stages.training import DIVERGENCE_HINT
from sweep.workflow.combinators import Request, Workflow, await_requests
from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate, Grid, compute_decay_unit, count_trained_members
from sweep.workflow.replay import Replay
from sweep.workflow.stage import Dataset, DatasetValue, FoldResults, Stage

MAX_DECAY_PER_ROW = 100  # beyond this, every weight decays to almost zero

SCORE_AXES = "repeat inner combination"
SCORE_DATASETS = {
    "auc": Dataset("search/auc", SCORE_AXES),
    "log_loss": Dataset("search/log_loss", SCORE_AXES),
    "objective": Dataset("search/objective", SCORE_AXES),
    "iterations": Dataset("search/iterations", SCORE_AXES),
}
STATUS = Dataset("search/status", SCORE_AXES)
BEST_CANDIDATE = Dataset("search/chosen")
RELATIVE_DECAY_UNITS = "multiples of sqrt(rows * p * (1 - p)) of each training set (auto)"
GRID_AXIS = Dataset("grid/{name}", "combination")


class ScoreStatus(IntEnum):
    """The state of one candidate on one inner split. The lower-case names are stored as `flag_meanings`."""

    SCORED = 0
    FAILED = 1
    RACED_OUT = 2  # pruned
    PENDING = 3  # only in an unfinished search


@dataclass(frozen=True)
class SearchResult:
    """`scores` and `status` are (inner split, candidate). `ranking` lists the fully scored candidates, best first."""

    scores: SearchScores
    status: np.ndarray
    ranking: np.ndarray
    is_finished: bool

    @property
    def best_index(self) -> int:
        return int(self.ranking[0])


class _Cells(NamedTuple):
    """The grid cells that a request fills, and for each ensemble size its column in the request's result."""

    split_index: int
    architecture: int
    hyperparameters: np.ndarray
    ensembles: np.ndarray
    result_columns: np.ndarray


class Search:
    """The search of one outer fold on `variables`. Its arrays are (inner split, *grid shape)."""

    def __init__(self, costs: CostModel, variables: list[int]) -> None:
        self._costs, self._variables = costs, variables
        self._grid = Grid.from_study(costs.context.study)
        self._splits = costs.context.list_inner_splits(costs.outer)
        shape = (len(self._splits), *self._grid.shape)
        self._scores = SearchScores(np.full(shape, np.nan), *np.full((3, *shape), np.nan, np.float32))
        self._status = np.full(shape, ScoreStatus.RACED_OUT, np.int8)
        self._active = np.ones(self._grid.shape[:2], bool)
        self._result: SearchResult | None = None
        self._requests: dict[Request[SearchArguments, SearchScores], _Cells] = {}

    def run(self) -> Workflow[SearchResult]:
        """Run every round. Raises RunError if no candidate could be scored on every split."""
        for search_round in plan_rounds(self._costs.context.study, self._grid):
            self._requests = dict(self._create_requests(search_round, self._active))
            results = yield from await_requests(list(self._requests))
            for cells, result in zip(self._requests.values(), results, strict=True):
                self._store_scores(cells, result)
            self._requests = {}
            if search_round.max_promoted:
                largest = (
                    slice(search_round.stop_split),
                    ...,
                    self._grid.ensemble_sizes.index(search_round.member_count),
                )
                auc, log_loss = self._scores.auc[largest], self._scores.log_loss[largest]
                self._active = select_promoted(auc, log_loss, self._active, search_round.max_promoted)
        self._result = search = self._build_result(self._status, is_finished=True)
        if not len(search.ranking):
            raise RunError(f"All {len(self._grid):,} candidates diverged on some inner split. {DIVERGENCE_HINT}")
        return search

    def get_partial_result(self, replay: Replay[object]) -> SearchResult:
        """Return the scores so far, with those of the current round that `replay` can look up."""
        if self._result is not None:
            return self._result
        for request, cells in self._requests.items():
            if request.result is not None:
                self._store_scores(cells, request.result)
                continue
            indices, result = replay.resolve_partially(request)
            if result is not None:
                self._store_scores(cells._replace(hyperparameters=cells.hyperparameters[indices]), result)
        is_pending = (self._status == ScoreStatus.RACED_OUT) & self._active[..., None]
        return self._build_result(np.where(is_pending, np.int8(ScoreStatus.PENDING), self._status), is_finished=False)

    def _create_requests(
        self, search_round: Round, active: np.ndarray
    ) -> Iterator[tuple[Request[SearchArguments, SearchScores], _Cells]]:
        grid, costs = self._grid, self._costs
        ensembles = np.flatnonzero(np.array(grid.ensemble_sizes) <= search_round.member_count)
        sizes = [grid.ensemble_sizes[index] for index in ensembles]
        all_items = np.array(grid.hyperparameters, float)
        templates = []
        for architecture in np.flatnonzero(active.any(axis=1)).tolist():
            hidden, selected = grid.architectures[architecture], np.flatnonzero(active[architecture])
            member_counts = list_member_counts(hidden, sizes)
            columns = np.searchsorted(member_counts, [count_trained_members(hidden, size) for size in sizes])
            batching = costs.plan_batching(costs.estimate_layout(hidden, self._variables), member_counts[-1])
            templates.append((hidden, member_counts, batching, _Cells(0, architecture, selected, ensembles, columns)))
        # With the short tasks last, no worker idles for long at the end of the batch.
        templates.sort(key=lambda template: -template[2].estimate_cost(len(template[3].hyperparameters)))
        for split_index in range(search_round.first_split, search_round.stop_split):
            for hidden, member_counts, batching, cells in templates:
                split_id = self._splits[split_index]
                arguments = SearchArguments(split_id, self._variables, hidden, member_counts, grid.relative_decay)
                request = Request(score_candidates, arguments, batching, all_items[cells.hyperparameters])
                yield request, cells._replace(split_index=split_index)

    def _store_scores(self, cells: _Cells, result: SearchScores) -> None:
        index = (cells.split_index, cells.architecture, cells.hyperparameters[:, None], cells.ensembles)
        for field in fields(SearchScores):
            getattr(self._scores, field.name)[index] = getattr(result, field.name)[:, cells.result_columns]
        self._status[index] = np.where(np.isnan(self._scores.auc[index]), ScoreStatus.FAILED, ScoreStatus.SCORED)

    def _build_result(self, status: np.ndarray, *, is_finished: bool) -> SearchResult:
        split_count = len(self._splits)
        scores = SearchScores(*(array.reshape(split_count, -1) for array in vars(self._scores).values()))
        layouts = [self._costs.estimate_layout(hidden, self._variables) for hidden in self._grid.architectures]
        merits = scores.auc if self._costs.context.study.grid.metric == "auc" else -scores.log_loss
        ranking = rank_candidates(self._grid, [layout.weight_count for layout in layouts], merits)
        # A constant model has an AUC of 0.5 or of rounding noise, so on a weak signal it could outscore real models.
        decays = np.array(self._grid.hyperparameters)[self._grid.get_axis_indices()[1], 0]
        unit = compute_decay_unit(self._costs.row_count, 0.5) if self._grid.relative_decay else 1.0
        is_constant = decays * unit > MAX_DECAY_PER_ROW * self._costs.row_count
        ranking = ranking[np.argsort(is_constant[ranking], kind="stable")]
        return SearchResult(scores, status.reshape(split_count, -1), ranking, is_finished)


def rank_candidates(grid: Grid, weight_counts: list[int], scores: np.ndarray) -> np.ndarray:
    """Return the indices of the candidates with no NaN in `scores` (split, candidate), highest mean first.

    Ties go to fewer weights (`weight_counts`, by architecture), then fewer members, then more weight decay.
    """
    architectures, hyperparameters, ensembles = grid.get_axis_indices()
    means = average_splits(scores)
    decays = np.array(grid.hyperparameters)[hyperparameters, 0]
    order = np.lexsort(
        (-decays, np.array(grid.ensemble_sizes)[ensembles], np.array(weight_counts)[architectures], -means)
    )
    return order[~np.isnan(means[order])]


def estimate_cost(costs: CostModel, _: Candidate) -> float:
    """Return the core-seconds of one outer fold's search."""
    grid = Grid.from_study(costs.context.study)
    total, active_fraction = 0.0, 1.0
    for search_round in plan_rounds(costs.context.study, grid):
        split_count = search_round.stop_split - search_round.first_split
        for hidden in grid.architectures:
            member_count = count_trained_members(hidden, search_round.member_count)
            network_count = round(active_fraction * len(grid.hyperparameters) * member_count)
            total += split_count * costs.estimate_task(costs.estimate_layout(hidden), network_count)
        active_fraction = search_round.max_promoted / (len(grid.architectures) * len(grid.hyperparameters))
    return total


def list_grid_columns(context: Context) -> dict[str, np.ndarray]:
    """Return the (candidate,) values of each hyperparameter, by the name of its dataset."""
    grid = Grid.from_study(context.study)
    architectures, hyperparameters, ensembles = grid.get_axis_indices()
    decays, step_sizes, epochs = np.array(grid.hyperparameters, float)[hyperparameters].T
    columns = {
        "hidden": np.array([format_hidden(hidden) for hidden in grid.architectures])[architectures],
        "weight_decay": decays,
        "ensemble": np.array(grid.ensemble_sizes)[ensembles],
    }
    if context.study.training.optimizer == "sgd":
        columns |= {"step_size": step_sizes, "passes": epochs.astype(int)}
    return columns


def export_scores(context: Context, searches: list[SearchResult]) -> Iterator[DatasetValue]:
    """Yield the grid and every outer fold's scores. An unfinished search has these datasets too."""
    decay_units = RELATIVE_DECAY_UNITS if context.study.grid.has_relative_decay else "absolute"
    for name, values in list_grid_columns(context).items():
        yield GRID_AXIS.fill(values, name, **({"units": decay_units} if name == "weight_decay" else {}))
    shape = (context.study.folds.repeats, context.study.folds.inner, -1)
    for name, dataset in SCORE_DATASETS.items():
        yield from dataset.fill_by_fold(context, [getattr(search.scores, name).reshape(shape) for search in searches])
    yield from STATUS.fill_by_fold(
        context,
        [search.status.reshape(shape) for search in searches],
        flag_values=np.array(list(ScoreStatus), np.int8),
        flag_meanings=" ".join(status.name.lower() for status in ScoreStatus),
    )


def export_datasets(context: Context, folds: list[FoldResults]) -> Iterator[DatasetValue]:
    """Yield the grid, the scores and each outer fold's best candidate."""
    searches = [fold.get(SearchResult) for fold in folds]
    yield from export_scores(context, searches)
    yield from BEST_CANDIDATE.fill_by_fold(context, [search.best_index for search in searches])


STAGE = Stage("search", estimate_cost, export_datasets)
