"""`report` and `Results` on an unfinished run."""

import pytest
from stored_runs import TINY, StoredRun, read_tree
from support import make_table

import sweep
from sweep.api import outputs
from sweep.report import partial
from sweep.results.schema import ScoreStatus

pytestmark = pytest.mark.usefixtures("skip_figure_rendering")
SEARCH_TASK_COUNT = 12  # two architectures on two inner folds, in two outer folds and the final model's search


def start_run(path, task_count):
    run = StoredRun(path, make_table())
    if task_count:
        run.execute(max_tasks=task_count)
    return run


def finish_run(run):
    return sweep.run(TINY, run.run.path, data=make_table(), workers=1, progress=False)


@pytest.mark.parametrize("task_count", [0, 1, 3, 10_000])
def test_report_of_unfinished_run_writes_only_a_partial_page(run_cli, tmp_path, task_count):
    start_run(tmp_path, task_count)
    expected = read_tree(tmp_path)
    assert "Partial results" in run_cli("report", tmp_path).out
    files = read_tree(tmp_path)
    page = files.pop("report.html").decode()
    assert files == expected
    assert "Partial report" in page
    assert ("Hyperparameter search" in page) == (task_count > 0)
    assert "test auc" not in page.lower()


def test_report_replaces_its_own_partial_page(run_cli, tmp_path):
    run = start_run(tmp_path, 1)
    run_cli("report", tmp_path)
    run.execute(max_tasks=2 * SEARCH_TASK_COUNT)
    run_cli("report", tmp_path)
    assert "finished in 3 of 3 folds" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("edit", [lambda page: "the user's", lambda page: page.replace("Partial", "My")])
def test_report_keeps_foreign_page_in_unfinished_run(run_cli, tmp_path, edit):
    start_run(tmp_path, 0)
    run_cli("report", tmp_path)
    path = tmp_path / "report.html"
    path.write_text(expected := edit(path.read_text()))
    run_cli("report", tmp_path, expect=2)
    assert path.read_text() == expected


def test_finished_run_replaces_partial_page(run_cli, tmp_path):
    run = start_run(tmp_path, 10_000)
    run_cli("report", tmp_path)
    finish_run(run)
    assert [path.name for path in tmp_path.glob("report*")] == ["report.html"]
    assert "Partial" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("module", "name"), [(partial, "compose_partial_page"), (outputs, "write_partial_report")])
def test_report_leaves_full_page_when_run_finishes_meanwhile(run_cli, tmp_path, monkeypatch, module, name):
    run, function = start_run(tmp_path, 10_000), getattr(module, name)

    def finish_then_call(*arguments):
        finish_run(run)
        if module is outputs:  # as if the run had finished after the ownership check, just before the write
            (tmp_path / "report.html").unlink()
        return function(*arguments)

    monkeypatch.setattr(module, name, finish_then_call)
    run_cli("report", tmp_path)
    assert "Discrimination" in (tmp_path / "report.html").read_text()


def test_partial_search_averages_the_scored_folds(tmp_path):
    start_run(tmp_path, 3)
    results = sweep.Results(tmp_path)
    search = results.search.query("fold == 'final'")
    is_scored = results["final/search/status"][0] == ScoreStatus.SCORED
    assert set(search["inner_folds"]) == {1, 2}
    assert search["auc"].tolist() == pytest.approx(results["final/search/auc"][0].mean(axis=0, where=is_scored))
    assert results.summary["partial"] is True


@pytest.mark.parametrize("name", ["test_areas", "predictions", "ranking", "elimination", "odds_ratios", "model"])
def test_partial_results_reject_later_stages(tmp_path, name):
    start_run(tmp_path, 1)
    with pytest.raises(sweep.RunError, match="is unfinished"):
        getattr(sweep.Results(tmp_path), name)


def test_partial_results_display_no_test_score(tmp_path):
    start_run(tmp_path, 10_000)
    results = sweep.Results(tmp_path)
    assert results.chosen["fold"].tolist() == ["0", "1", "final"]
    assert repr(results).endswith("partial)")
    assert "test auc" not in results._repr_html_().lower()
