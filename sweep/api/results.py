"""The results of a run, for Python programs and notebooks."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from sweep.config.models import NETWORK
from sweep.errors import InputError, RunError
from sweep.evaluation.labels import assign_column_names
from sweep.model.final_model import Model
from sweep.results.reader import ResultsFile
from sweep.storage.reuse import list_reused_runs
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import load_context

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sweep.report.page import Page


class Results(ResultsFile):
    """`Results(path)` opens a run or its `results.h5`.

    `model`, `summary`, `tables`, `figures` and the identifiers in `predictions` need the run directory. For an
    unfinished run `is_partial` is true: it has the search so far, and whatever needs more raises RunError.
    """

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The study's `id` column, `rows` and `test_risks`. A name that collides gets the suffix `_id` or `_score`."""
        risks = self.test_risks.rename(columns=assign_column_names(self.models, list(self.rows.columns)))
        table = pd.concat([self.rows, risks], axis=1)
        if (name := self.study.data.id) and (ids := self._load_ids()):
            table.insert(0, assign_column_names([name], list(table.columns), "_id")[name], list(ids))
        return table

    def _load_ids(self) -> tuple[str, ...] | None:
        """Return the identifiers from the run's snapshot, if it is there. `results.h5` holds none, as it is shared."""
        with suppress(InputError, RunError):
            header = self._run.read_header()
            if self.path.name == "results.h5" and header and header["data_sha256"] == self.data_sha256:
                return load_context(self._run).cohort.ids
        return None

    @cached_property
    def model(self) -> Model:
        """The final model."""
        self.require_finished("final model")
        return Model.load(self.path.parent)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`. For an unfinished run: `partial`, `answer`, `search` and `reused_runs`."""
        if self.is_partial:
            return self._page.summary
        path = self.path.with_name("summary.json")
        if not path.is_file():
            raise InputError(f"There is no {path}. `sweep report` rebuilds it from the run.")
        return json.loads(path.read_bytes())

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the report, by the name of its CSV file."""
        return self._page.tables

    @property
    def figures(self) -> dict[str, Figure]:
        """Every figure of the report, by the name of its files."""
        return self._page.figures

    @cached_property
    def _run(self) -> RunDirectory:
        return RunDirectory.open_existing(self.path.parent)

    @cached_property
    def _page(self) -> Page:
        from sweep.evaluation.partial import evaluate_partial_run
        from sweep.evaluation.run import evaluate_run
        from sweep.report.build import compose_run_page
        from sweep.report.partial import compose_partial_page

        reused_runs = list_reused_runs(self._run)
        if self.is_partial:
            return compose_partial_page(evaluate_partial_run(self, reused_runs))
        return compose_run_page(evaluate_run(self, self.model, load_context(self._run).cohort, reused_runs))

    def __repr__(self) -> str:
        state = "partial" if self.is_partial else f"test_auc={self.test_areas[NETWORK].mean():.3f}"
        return f"Results({str(self.path)!r}, outcome={self.study.data.outcome!r}, candidates={len(self.grid)}, {state})"

    def _repr_html_(self) -> str:
        """Return the notebook display: the conclusions, if the run directory is there, and the best candidates."""
        from sweep.report.notebook import render_notebook_display

        conclusions = []
        with suppress(InputError):
            conclusions = self.summary["answer"]
        return render_notebook_display(repr(self), conclusions, self.chosen)
