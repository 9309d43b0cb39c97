"""`results.h5` as arrays and tidy tables."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from sweep.config.models import NETWORK
from sweep.config.study import parse_study
from sweep.errors import InputError, RunError, require_known_format
from sweep.results.partial import serialize_partial_results
from sweep.results.schema import FORMAT_VERSION, UNDECIDED, ScoreStatus
from sweep.storage.run_directory import RunDirectory


class ResultsFile:
    """The `results.h5` at `path`, or in the run directory `path`. `content` replaces the file's.

    For an unfinished run `is_partial` is true, and only the grid, the rows and the search so far are present.
    In the tables, `fold` is one of `folds`.
    """

    def __init__(self, path: str | Path, content: bytes | None = None) -> None:
        self.path = Path(path) / "results.h5" if Path(path).is_dir() else Path(path)
        self._content = _verify_or_build_partial(self.path) if content is None else content
        try:
            with self._open() as file:
                require_known_format(self.path, int(file.attrs["format_version"]), FORMAT_VERSION)
                self.study = parse_study(json.loads(file.attrs["study"]))
                self.data_sha256: str = file.attrs["data_sha256"]
                self.versions: dict[str, str] = json.loads(file.attrs["versions"])
                self.is_partial: bool = "consensus" not in file
        except (OSError, KeyError) as error:
            raise _create_damage_error(self.path) from error
        self._outer, self._tests = ("splits/", "splits") if self.study.folds.splits else ("", "test")

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        with h5py.File(self.path if self._content is None else io.BytesIO(self._content), "r", locking=False) as file:
            yield file

    def __contains__(self, name: str) -> bool:
        with self._open() as file:
            return name in file

    def __getitem__(self, name: str) -> np.ndarray:
        """Return any dataset, such as "search/auc"."""
        with self._open() as file:
            if name not in file:
                self.require_finished(f"/{name.lstrip('/')}")
            return _read_dataset(file[name])

    def require_finished(self, subject: str) -> None:
        """Raise RunError if these results are partial, and so lack `subject`."""
        if self.is_partial:
            raise RunError(
                f"{self.path.parent} is unfinished, so its partial results have no {subject}. They hold the "
                "search so far: `grid`, `search` and `chosen`."
            )

    def get(self, name: str) -> np.ndarray | None:
        """Return a dataset, or None if it is absent."""
        return self[name] if name in self else None  # noqa: SIM401

    def _read_group(self, group: str) -> dict[str, np.ndarray]:
        with self._open() as file:
            if group not in file:
                self.require_finished(f"/{group}")
            datasets = file[group].items() if group in file else ()
            return {dataset.attrs.get("name", name): _read_dataset(dataset) for name, dataset in datasets}

    def by_fold(self, name: str) -> np.ndarray:
        """Return a dataset of the outer folds, with the final model's appended on the first axis."""
        return np.concatenate([self[self._outer + name], self[f"final/{name}"][None]])

    @cached_property
    def folds(self) -> list[str]:
        """Each outer fold's number as text or, with `folds.by`, its value in that column; then "final"."""
        labels = self.get("test/fold_label")
        if labels is None:
            return [*map(str, range(len(self[self._outer + "search/chosen"]))), "final"]
        prefix = f"{self.study.folds.by} = " if "final" in labels else ""
        return [*(prefix + label for label in labels), "final"]

    @cached_property
    def _outer_index(self) -> pd.Index:
        """The outer folds' numbers or, with `folds.by`, their labels."""
        labels = self.folds[:-1]
        return pd.Index(labels if "test/fold_label" in self else range(len(labels)), name="fold")

    @cached_property
    def models(self) -> list[str]:
        """The names of the network, the baselines and the existing scores, in that order."""
        trained = [NETWORK, *self.study.rivals.models]
        return trained + [name for name in self._read_group(f"{self._tests}/auc") if name not in trained]

    @property
    def scores(self) -> list[str]:
        return self.models[1 + len(self.study.rivals.models) :]

    @cached_property
    def grid(self) -> pd.DataFrame:
        columns = self._read_group("grid")
        names = [name for name in ("hidden", "weight_decay", "ensemble", "step_size", "passes") if name in columns]
        return pd.DataFrame(columns)[names].rename_axis("combination")

    @cached_property
    def search(self) -> pd.DataFrame:
        """Each candidate in each fold, with means over the inner folds: NaN unless it was scored on them all.

        In partial results the means are over the `inner_folds` scored so far, and NaN if the candidate diverged.
        """
        table = pd.merge(pd.DataFrame({"fold": self.folds}), self.grid.reset_index(), how="cross")
        status = self.by_fold("search/status")
        is_included = (status == ScoreStatus.SCORED) | (status == ScoreStatus.FAILED) | (not self.is_partial)
        counts = is_included.sum(axis=(1, 2)).ravel()
        for name in ("auc", "log_loss", "objective", "iterations"):
            sums = np.where(is_included, self.by_fold(f"search/{name}"), 0).sum(axis=(1, 2)).ravel()
            table[name] = sums / np.where(counts, counts, np.nan).astype(sums.dtype)
        return table.assign(inner_folds=counts) if self.is_partial else table

    @cached_property
    def chosen(self) -> pd.DataFrame:
        """Each fold's best candidate. Partial results have the folds whose search has finished, and no test AUC."""
        chosen = self.by_fold("search/chosen")
        fold_indices = np.flatnonzero(chosen != UNDECIDED)
        table = self.grid.iloc[chosen[fold_indices]].reset_index()
        table.insert(0, "fold", [self.folds[index] for index in fold_indices])
        for metric in dict.fromkeys(["auc", self.study.grid.metric]):
            scores = self.by_fold(f"search/{metric}")[fold_indices, ..., chosen[fold_indices]]
            table[f"validation_{metric}"] = scores.mean(axis=(1, 2))
        if self.is_partial:
            return table
        return table.assign(
            variables_kept=self.by_fold("variables/kept").sum(axis=1), test_auc=[*self.test_areas[NETWORK], np.nan]
        )

    @cached_property
    def test_areas(self) -> pd.DataFrame:
        """Test AUCs, with a row per outer fold and a column per model."""
        return pd.DataFrame(self._read_group(f"{self._tests}/auc"), self._outer_index)[self.models]

    @cached_property
    def test_risks(self) -> pd.DataFrame:
        """Each row's test risk by model. Under repeated splits, the mean over the splits that tested it, if any did."""
        risks = self._read_group(f"{self._tests}/risk")
        if self.study.folds.splits:
            risks = {name: pd.DataFrame(by_split).mean().to_numpy() for name, by_split in risks.items()}
        return pd.DataFrame(risks)[self.models].rename_axis("row")

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each row's `source`, `outcome` and, if the study has them, `weight` and `outer_fold` as in `test_areas`."""
        names = [name for name in ("source", "outcome", "weight", "outer_fold") if f"rows/{name}" in self]
        table = pd.DataFrame({name: self[f"rows/{name}"] for name in names}).rename_axis("row")
        if "outer_fold" in table:
            table["outer_fold"] = self._outer_index[table["outer_fold"].to_numpy()]
        return table

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The consensus of the outer folds, best first, beside the final model's own choice."""
        table = pd.DataFrame(self._read_group("consensus"))[
            ["rank", "name", "mean_rank", "best_rank", "worst_rank", "kept_share"]
        ]
        table = table.assign(final_rank=self["final/variables/rank"], final_kept=self["final/variables/kept"] == 1)
        return table.rename(columns={"name": "variable"}).sort_values("rank", ignore_index=True)

    @cached_property
    def elimination(self) -> pd.DataFrame:
        """Validation AUC by number of variables, with the standard error of its mean over a repeat's folds."""
        auc = self.by_fold("variables/auc")
        sizes = pd.DataFrame({"size": np.arange(auc.shape[-1]) + 1})
        table = pd.merge(pd.DataFrame({"fold": self.folds}), sizes, how="cross")
        standard_error = np.sqrt(auc.var(axis=2, ddof=1).mean(axis=1) / auc.shape[2])
        return table.assign(auc=auc.mean(axis=(1, 2)).ravel(), se=standard_error.ravel()).dropna(ignore_index=True)

    @cached_property
    def odds_ratios(self) -> pd.DataFrame:
        """Of the final model and of baselines on its variables. `…_spread` is the geometric SD over patients."""
        table = pd.DataFrame(self._read_group("final/odds_ratios")).rename(
            columns={"name": "variable", NETWORK: "odds_ratio", f"{NETWORK}_spread": "spread"}
        )
        order = ["variable", "change", "odds_ratio", "low", "high", "spread", "logistic_kept", "naive_bayes", "tied_to"]
        order += ["patients", "events", "reference_patients", "reference_events"]
        return table[[name for name in order if name in table]]


def _verify_or_build_partial(path: Path) -> bytes | None:
    """Return the partial results of an unfinished run, or None if `path` can be read. Raises InputError otherwise."""
    run = RunDirectory(path.parent.absolute())
    is_of_run = path.name == "results.h5" and run.checkpoints.is_dir()
    manifest = run.read_output_manifest() if is_of_run else None
    if not path.is_file():
        if is_of_run and run.is_unfinished():
            return serialize_partial_results(run)
        raise InputError(f"There are no results at {path}. `sweep status` shows how far a run has come.")
    if manifest is not None and manifest.checksums.get(path.name) and not manifest.is_intact(run.path, path.name):
        raise _create_damage_error(path)
    return None


def _create_damage_error(path: Path) -> InputError:
    return InputError(f"{path} holds no results of sweep, or is damaged. Running the study again rebuilds it.")


def _read_dataset(dataset: Any) -> np.ndarray:
    return dataset.asstr()[...] if h5py.check_string_dtype(dataset.dtype) else dataset[...]
