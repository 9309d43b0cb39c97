"""The parts of a finished run's report and `Results` that depend on the study's settings."""

import shutil
import tomllib

import pandas as pd
import pytest
from stored_runs import StoredRun
from support import SEARCH_ONLY, make_table

import sweep
from sweep.api.outputs import create_coordinator, finalize_outputs

pytestmark = pytest.mark.usefixtures("skip_figure_rendering")


@pytest.fixture
def run_study(tmp_path):
    """Return a function that runs `TINY` with overrides in this process, and returns its `Results`."""

    def run_and_report(name, *studies, table=None, reuse=()):
        run = StoredRun(tmp_path / name, make_table() if table is None else table, *studies, reuse=reuse)
        run.execute()
        coordinator = create_coordinator(run.run, run.context)
        assert list(coordinator) == []
        finalize_outputs(run.run, run.context, coordinator.result)
        return sweep.Results(run.run.path)

    return run_and_report


def read_page(results):
    return results.path.with_name("report.html").read_text()


def test_report_warns_of_revision_after_finished_run(run_study, tmp_path):
    run_study("first", SEARCH_ONLY)
    results = run_study("second", SEARCH_ONLY, {"grid": {"weight_decay": [1, 3, 9]}}, reuse=tmp_path / "first")
    changes = {"grid.weight_decay": {"old": [1, 3], "new": [1, 3, 9]}}
    assert results.summary["reused_runs"] == [{"run": "first", "finished": True, "changes": changes}]
    assert "Warning: this study revises 1 finished run (first)" in read_page(results)


def test_report_lists_unfinished_source_without_warning(run_study, tmp_path):
    StoredRun(tmp_path / "first", make_table()).execute(max_tasks=2)
    results = run_study("second", SEARCH_ONLY, reuse=tmp_path / "first")
    assert "variables.method" in results.tables["reused_runs"]["setting"].tolist()
    assert "this study revises" not in read_page(results)


def test_wider_grid_can_be_pasted_and_keeps_every_candidate(run_study):
    grid = {"hidden": [0], "ensemble": [1], "metric": "log_loss", "weight_decay": {"multiples": [10, 30, 90]}}
    results = run_study("first", SEARCH_ONLY, {"grid": grid, "folds": {"inner": 4}})
    wider = tomllib.loads(results.summary["search"]["wider_grid"])
    assert wider["grid"] == grid | {"weight_decay": {"multiples": [1.25, 2.5, 5, 10, 30, 90]}}
    assert results.summary["search"]["wider_grid"] in read_page(results).replace("&#34;", '"')
    assert run_study("second", SEARCH_ONLY, wider).chosen["weight_decay"].iloc[-1] < 10


@pytest.mark.parametrize(("method", "dataset"), [("backward", "auc_loss"), ("sensitivity", "importance")])
def test_variable_importance_table_holds_stored_values(run_study, method, dataset):
    results = run_study("run", SEARCH_ONLY, {"variables": {"method": method}})
    table = results.tables["variable_importance"].set_index("variable").loc[results["variables/name"]]
    assert table["mean"].tolist() == pytest.approx(results[f"variables/{dataset}"].mean(axis=0))
    assert table["final"].tolist() == pytest.approx(results[f"final/variables/{dataset}"])


@pytest.mark.parametrize(
    ("renamed", "expected"),
    [({}, ["east", "north", "west"]), ({"north": "final"}, ["ward = east", "ward = final", "ward = west"])],
)
def test_folds_are_labelled_by_their_value(run_study, renamed, expected):
    table = make_table().replace({"ward": renamed})
    results = run_study("run", SEARCH_ONLY, {"folds": {"by": "ward"}}, table=table)
    assert results.chosen["fold"].tolist() == [*expected, "final"]
    assert results.test_areas.index.tolist() == expected
    assert results.predictions["outer_fold"].str.removeprefix("ward = ").tolist() == table["ward"].tolist()


def test_predictions_have_ids_of_included_rows(run_study):
    table = make_table()
    predictions = run_study("run", SEARCH_ONLY, {"data": {"rows": "age > 55"}}, table=table).predictions
    assert predictions["patient"].tolist() == table.query("age > 55")["patient"].tolist()


def test_predictions_rename_colliding_columns(run_study):
    table = make_table().rename(columns={"patient": "source", "noise": "outcome"})
    predictions = run_study(
        "run", SEARCH_ONLY, {"data": {"id": "source", "scores": ["outcome"]}}, table=table
    ).predictions
    assert list(predictions.columns) == ["source_id", "source", "outcome", "outer_fold", "ann", "outcome_score"]
    assert predictions["outcome"].tolist() == table["died"].tolist()


def test_results_file_alone_has_no_ids(reference, tmp_path):
    results = sweep.Results(shutil.copy(reference.run / "results.h5", tmp_path))
    pd.testing.assert_frame_equal(results.predictions, sweep.Results(reference.run).predictions.drop(columns="patient"))
    assert "<table" in results._repr_html_()


def test_notebook_display_escapes_users_text(run_study):
    table = make_table().rename(columns={"died": "<b>died"})
    results = run_study("run", SEARCH_ONLY, {"data": {"outcome": "<b>died"}}, table=table)
    assert "&lt;b&gt;died" in results._repr_html_()
    assert f"{results.summary['models']['ann']['auc']:.3f}" in repr(results)
