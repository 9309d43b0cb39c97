"""The leading candidates by validation score, for `status`."""

import json
from typing import Any

import numpy as np

from sweep.errors import RunError
from sweep.storage.run_directory import RunDirectory

LEADER_COUNT = 5
GRID_AXES = ("hidden", "weight_decay", "ensemble", "step_size", "passes")


def list_leading_candidates(run: RunDirectory) -> list[dict[str, Any]]:
    """Return the best candidates so far, or none before the first score is saved.

    Each has its `fold`, `combination` index and hyperparameters, and its mean `auc` and `log_loss` over the
    `inner_splits` on which all of them were scored. The fold is the final model's unless another is further ahead.
    """
    try:
        return _read_finished(run) if run.is_complete() else _read_unfinished(run)
    except RunError, OSError, KeyError, ValueError:  # the status of a damaged run must still be shown
        return []


def _read_finished(run: RunDirectory) -> list[dict[str, Any]]:
    import h5py

    if not run.read_output_manifest().is_intact(run.path, "results.h5"):
        return []
    with h5py.File(run.path / "results.h5", "r", locking=False) as file:
        metric = json.loads(file.attrs["study"])["grid"].get("metric", "auc")
        grid = {name: dataset.asstr() if name == "hidden" else dataset for name, dataset in file["grid"].items()}
        search = file["final/search"]
        auc, log_loss = (search[name][...].reshape(-1, len(file["grid/hidden"])) for name in ("auc", "log_loss"))
        return _describe_leaders("final", grid, auc, log_loss, metric, int(search["chosen"][()]))


def _read_unfinished(run: RunDirectory) -> list[dict[str, Any]]:
    from sweep.results.partial import read_searches
    from sweep.stages.search.selection import list_grid_columns
    from sweep.storage.snapshot import load_context

    context = load_context(run)
    searches = read_searches(run, context)
    progress = [np.inf if search.is_finished else np.isfinite(search.scores.auc).sum() for search in searches]
    outer = max(reversed(range(len(searches))), key=progress.__getitem__)
    search, fold = searches[outer], "final" if outer == context.final else str(outer)
    best = search.best_index if search.is_finished else None
    metric = context.study.grid.metric
    return _describe_leaders(fold, list_grid_columns(context), search.scores.auc, search.scores.log_loss, metric, best)


def _describe_leaders(
    fold: str, grid: dict[str, Any], auc: np.ndarray, log_loss: np.ndarray, metric: str, best: int | None
) -> list[dict[str, Any]]:
    """`auc` and `log_loss` are (inner split, candidate). Candidates are compared on the same splits only."""
    is_scored = np.isfinite(auc)
    counts = is_scored.sum(axis=1)
    if not counts.any():
        return []
    # While a split is in progress, including it would leave only the candidates that happen to be done.
    splits = np.ones(len(auc), bool) if best is not None else counts == counts.max()
    candidates = np.flatnonzero(is_scored[splits].all(axis=0))
    if not len(candidates):
        splits = np.arange(len(auc)) == counts.argmax()
        candidates = np.flatnonzero(is_scored[counts.argmax()])
    mean_auc, mean_loss = (scores[splits][:, candidates].mean(axis=0, dtype=float) for scores in (auc, log_loss))
    order = np.lexsort((-mean_auc if metric == "auc" else mean_loss, candidates != best))[:LEADER_COUNT]
    return [
        {
            "fold": fold,
            "combination": int(candidates[index]),
            **{name: np.asarray(grid[name][candidates[index]]).item() for name in GRID_AXES if name in grid},
            "auc": float(mean_auc[index]),
            "log_loss": float(mean_loss[index]),
            "inner_splits": int(splits.sum()),
        }
        for index in order
    ]
