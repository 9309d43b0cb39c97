"""Reads runs of format 1. Their files are never changed.

The input snapshot has the same layout in both formats. Results were stored by position: `NNNN-<hash>.seal` lists the
results of one batch, and an unfinished batch is a directory with a manifest and parts. A seal does not name its
tasks, so this module describes the order in which format 1 laid them out.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched, chain, count
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from sweep.networks.layout import Layout
from sweep.preprocessing.imputation import MAX_DIRECT_TARGETS
from sweep.records import to_dict
from sweep.stages.baselines.registry import FITTERS
from sweep.stages.baselines.tuning import BaselineArguments, score_baseline
from sweep.stages.feature_selection import screening
from sweep.stages.scores import Scores
from sweep.stages.search.race import plan_rounds, select_promoted
from sweep.stages.search.scoring import SearchArguments, SearchScores, list_member_counts, score_candidates
from sweep.storage.checkpoints import read_checkpoint, read_header
from sweep.storage.outputs import OutputManifest
from sweep.storage.progress import ProgressCounters, StoredProgress
from sweep.storage.result_store import MIGRATED, EntryGroup, ResultStore, read_commit_headers
from sweep.storage.run_directory import MAIN_OUTPUTS, REPORT_DIRECTORIES, RunDirectory
from sweep.workflow.context import Context
from sweep.workflow.grid import Grid, count_trained_members
from sweep.workflow.keys import KeyBuilder
from sweep.workflow.result_index import Entry
from sweep.workflow.serialization import deserialize, serialize
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import TaskType

VERSIONS = {"ann-sweep": "0.1.0"}  # format 1 recorded no others per result
BATCH_PATTERN = "[0-9]" * 4 + "-" + "[0-9a-f]" * 24
SCORE_NAMES = ("auc", "log_loss", "objective", "iterations")

type Results = list[dict[str, Any] | None]  # None for a task that had not finished

logger = logging.getLogger(__name__)


def convert_output_manifest(run: RunDirectory) -> OutputManifest | None:
    """Return a manifest for a run that has outputs but no valid manifest, or None if it cannot have written them."""
    is_format_1 = any(run.checkpoints.glob(f"{BATCH_PATTERN}.seal")) or (run.checkpoints / "complete.json").exists()
    if not is_format_1 and not run.output_manifest.exists():
        return None
    # Format 1 recorded no checksums of figures and tables, and a corrupt manifest gives none at all.
    paths = [path for name in REPORT_DIRECTORIES for path in (run.path / name).rglob("*") if path.is_file()]
    names = [*MAIN_OUTPUTS, "figures", "tables", *(path.relative_to(run.path).as_posix() for path in paths)]
    manifest = OutputManifest(checksums={name: [] for name in names})
    with suppress(OSError, ValueError):
        checksums = json.loads((run.checkpoints / "complete.json").read_bytes())
        manifest.checksums |= {name: [checksums[name]] for name in MAIN_OUTPUTS}
        manifest.is_complete = True
        if header := run.read_header():
            manifest.metadata = {"report": header["study"]["report"]}
    return manifest


def read_progress(run: RunDirectory, *, is_migrated: bool) -> StoredProgress:
    """Return the progress that format 1 recorded. Once the run `is_migrated`, its unfinished tasks are void."""
    counters, manifest = ProgressCounters(), None
    for path in _list_batch_paths(run):
        if not path.is_dir():
            header = read_header(path)
            counters += ProgressCounters.from_header(header["tally"]) if header else ProgressCounters()
            continue
        manifest = None if is_migrated else read_header(path / "manifest")
        counters += ProgressCounters.from_parts(manifest, list(filter(None, map(read_header, path.glob("*.part")))))
    return (
        StoredProgress(counters, manifest["stage"], manifest["expected_cost"]) if manifest else StoredProgress(counters)
    )


def migrate_run(run: RunDirectory, context: Context) -> None:
    """Commit the results that are still valid in format 2, unless the run is finished or already migrated."""
    if run.has_intact_results() or any(header["origin"] == MIGRATED for header in read_commit_headers(run)):
        return
    ResultStore(run).import_entries([convert_results(run, context)], MIGRATED)
    logger.warning(
        "This run has format 1. Its inputs, folds, search scores and baseline tuning are kept. The later stages "
        "(variable selection, refits and intervals) are recomputed, because their methods have changed."
    )


def convert_results(run: RunDirectory, context: Context) -> EntryGroup:
    """Return the screening, search and baseline tuning results of `run`, whose snapshot is `context`."""
    converter, batches = _Converter(context), _read_batches(run)
    first_batch = next(batches, {})
    converter.convert_tuning(first_batch.get("tune_rival", []))
    variables = [context.all_variables] * (context.final + 1)
    if "screen" in first_batch:
        variables = converter.convert_screening(first_batch["screen"])
        first_batch = next(batches, {})
    converter.convert_search(variables, (batch.get("search", []) for batch in chain([first_batch], batches)))
    return EntryGroup(VERSIONS, converter.entries)


def _list_batch_paths(run: RunDirectory) -> list[Path]:
    """Return each batch's seal or, if it has none, its directory."""
    seals = set(run.checkpoints.glob(f"{BATCH_PATTERN}.seal"))
    return sorted(
        seals | {path for path in run.checkpoints.glob(BATCH_PATTERN) if path.with_suffix(".seal") not in seals}
    )


def _read_batches(run: RunDirectory) -> Iterator[dict[str, Results]]:
    """Yield each batch's results by task kind, up to the first batch that is missing or corrupt."""
    paths = {int(path.name[:4]): path for path in _list_batch_paths(run)}
    for path in map(paths.get, count()):
        checkpoint = path and read_checkpoint(path / "manifest" if path.is_dir() else path)
        if path is None or not checkpoint:
            return
        results: dict[int, dict[str, Any]] = {}
        if path.is_dir():
            kinds = [task[0] for task in checkpoint.payload]
            for header, payload in filter(None, map(read_checkpoint, sorted(path.glob("*.part")))):
                results.update(zip(header["tasks"], map(deserialize, payload), strict=True))
        else:
            results = dict(enumerate(map(deserialize, checkpoint.payload)))
            # These fields identify a result's kind in the batches up to the end of the search.
            markers = {"objective": "search", "twins": "screen", "auc": "tune_rival"}
            kinds = [next((markers[name] for name in markers if name in result), "") for result in results.values()]
        by_kind: dict[str, Results] = {}
        for index, kind in enumerate(kinds):
            by_kind.setdefault(kind, []).append(results.get(index))
        yield by_kind


class _Converter:
    """Gives keys to results. A batch lists them by outer fold, with the final model last."""

    def __init__(self, context: Context) -> None:
        self.entries: list[Entry] = []
        self._context, self._keys, self._grid = context, KeyBuilder(context), Grid.from_study(context.study)
        # Censoring weights and the solver of wide regression imputation have changed. Such results resume their own
        # run, but get an empty scope so that no other run reuses them.
        data = context.study.data
        is_wide_regression = data.impute == "regression" and len(context.all_variables) > MAX_DIRECT_TARGETS
        self._is_reusable = not data.horizon and not is_wide_regression

    def convert_screening(self, results: Results) -> list[list[int]]:
        """Add the results, and return each outer fold's variables."""
        variables = []
        for outer, result in enumerate(results):
            screened = None if result is None else screening.Screening(result["p"], result["twins"])
            if screened is not None:
                self._add(screening.screen_variables, screening.ScreeningArguments(SplitId(outer)), screened)
            variables.append(screening.select_screened_variables(self._context, screened))
        return variables

    def convert_tuning(self, results: Results) -> None:
        context, inner_count = self._context, self._context.study.folds.inner
        arguments = []
        for outer in range(context.final):
            split_count = min(inner_count, ceil(4000 * (inner_count - 1) / _TaskSizes(context, outer).row_count))
            for name in filter(FITTERS.__contains__, context.study.rivals.models):
                splits = context.list_inner_splits(outer)[:split_count]
                arguments += [BaselineArguments(split, context.all_variables, name, 1, None) for split in splits]
        if len(arguments) == len(results):
            for record, result in zip(arguments, results, strict=True):
                if result is not None:
                    self._add(score_baseline, record, Scores(result["auc"], result["log_loss"]))

    def convert_search(self, variables: list[list[int]], rounds: Iterator[Results]) -> None:
        """Each round is one batch, ordered by outer fold, inner split and descending task cost."""
        context, grid = self._context, self._grid
        active = np.ones((context.final + 1, *grid.shape[:2]), bool)
        auc, log_loss = np.full((2, len(active), len(context.list_inner_splits(0)), *grid.shape[:2]), np.nan)
        for search_round, results in zip(plan_rounds(context.study, grid), rounds, strict=False):
            sizes = [size for size in grid.ensemble_sizes if size <= search_round.member_count]
            tasks = []
            for outer, fold_active in enumerate(active):
                layout = _TaskSizes(context, outer).list_tasks(grid, variables[outer], fold_active, max(sizes))
                split_indices = range(search_round.first_split, search_round.stop_split)
                tasks += [(outer, split_index, *task) for split_index in split_indices for task in layout]
            if len(tasks) != len(results):
                return
            for (outer, split_index, architecture, indices), result in zip(tasks, results, strict=True):
                if result is not None:
                    split_id = context.list_inner_splits(outer)[split_index]
                    self._add_scores(
                        split_id, variables[outer], grid.architectures[architecture], indices, sizes, result
                    )
                    cells = (outer, split_index, architecture, indices)
                    auc[cells], log_loss[cells] = (result[name][:, np.argmax(sizes)] for name in SCORE_NAMES[:2])
            for outer in range(len(active)):
                scores = auc[outer, : search_round.stop_split], log_loss[outer, : search_round.stop_split]
                active[outer] = select_promoted(*scores, active[outer], search_round.max_promoted)

    def _add_scores(
        self,
        split_id: SplitId,
        variables: list[int],
        hidden: tuple[int, ...],
        indices: list[int],
        sizes: list[int],
        result: dict[str, Any],
    ) -> None:
        member_counts = list_member_counts(hidden, sizes)
        columns = [[count_trained_members(hidden, size) for size in sizes].index(members) for members in member_counts]
        arguments = SearchArguments(split_id, variables, hidden, member_counts, self._grid.relative_decay)
        scores = SearchScores(*(result[name][:, columns] for name in SCORE_NAMES))
        self._add(
            score_candidates, arguments, scores, np.array([self._grid.hyperparameters[i] for i in indices], float)
        )

    def _add(self, task_type: TaskType[Any, Any], arguments: Any, result: Any, items: np.ndarray | None = None) -> None:
        if task_type.version == 1:
            key, scope, _ = self._keys.compute_key(task_type, arguments)
            scope = scope if self._is_reusable else b""
            self.entries.append(Entry(key, scope, items, serialize(to_dict(result))))


class _TaskSizes:
    """The formula by which format 1 divided and ordered search tasks. It is part of that format, not a cost model."""

    def __init__(self, context: Context, outer: int) -> None:
        self._study, rows = context.study, context.folds.get_rows(outer)[0]
        self.row_count = len(rows) - len(rows) // context.study.folds.inner
        sample = context.cohort.values[rows[:: 1 + len(rows) // 5000]]
        ordered = np.sort(sample, axis=0)
        distinct = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
        is_category = np.array([bool(variable.levels) for variable in context.cohort.variables])
        is_rich = context.study.data.encoding == "rich"
        numeric_inputs = 2 + 2 * (distinct >= 9) if is_rich else 1
        self._inputs = np.where(distinct <= 2, distinct - 1, np.where(is_category, distinct, numeric_inputs))
        modal = np.maximum(*((sample == extreme.reduce(sample)).mean(axis=0) for extreme in (np.fmin, np.fmax)))
        nonzeros = np.where(distinct <= 2, 1 - modal, np.where(is_category, 1, 1 + 0.1 * self._inputs * is_rich))
        self._density = float(nonzeros @ (self._inputs > 0)) / max(self._inputs.sum(), 1)

    def list_tasks(
        self, grid: Grid, variables: list[int], active: np.ndarray, ensemble_size: int
    ) -> list[tuple[int, list[int]]]:
        """Return one inner split's tasks in order, each as an architecture index and hyperparameter indices."""
        tasks = []
        for architecture, hidden in enumerate(grid.architectures):
            layout, members = (
                Layout(int(self._inputs[variables].sum()), hidden),
                count_trained_members(hidden, ensemble_size),
            )
            network_cost, overhead = (
                self._compute_network_cost(layout),
                2e-3 + 1.5e-8 * self.row_count * layout.input_count,
            )
            indices = np.flatnonzero(active[architecture]).tolist()
            for batch in batched(indices, self._count_per_task(layout, members), strict=False):
                tasks.append(
                    (16 * ceil(len(batch) * members / 16) * network_cost + overhead, architecture, list(batch))
                )
        return [task[1:] for task in sorted(tasks, key=lambda task: -task[0])]

    def _compute_network_cost(self, layout: Layout) -> float:
        training = self._study.training
        products = layout.weight_count - (1 - self._density) * layout.input_count * layout.widths[1]
        gradient = self.row_count * (3e-11 * products + 4e-10 * sum(layout.hidden) + 1.2e-9)
        update = 6e-9 * layout.weight_count
        if training.optimizer == "sgd":
            step, step_count = (
                gradient + update / 10 * self.row_count / training.batch_rows,
                max(self._study.grid.passes),
            )
        else:
            step = 2 * gradient if training.optimizer == "cg" else gradient + update
            step_count = training.iterations if layout.hidden else min(training.iterations, 40)
        return step * (step_count * (training.restarts if layout.hidden else 1))

    def _count_per_task(self, layout: Layout, members: int) -> int:
        seconds, cells, networks = (
            (2.0, 10**7, 4096) if self._study.training.device == "cpu" else (200.0, 2 * 10**8, 16_384)
        )
        affordable = min(
            seconds / self._compute_network_cost(layout),
            cells / (self.row_count / 4 + layout.weight_count),
            20_000_000 / layout.weight_count,
            networks,
        )
        maximum = max(1, int(max(affordable, 16 * (1 + (members > 1))) // members))
        return max(range(1, maximum + 1), key=lambda size: (size / ceil(size * members / 16), size))
