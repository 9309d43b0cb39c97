import numpy as np
import pytest
from stored_runs import StoredRun, read_tree
from support import make_table

from sweep.results.leaders import list_leading_candidates
from sweep.results.reader import ResultsFile
from sweep.results.schema import ScoreStatus
from sweep.storage.run_directory import RunDirectory


@pytest.mark.parametrize("task_count", [1, 5, 25])
def test_partial_results_hold_the_final_scores_and_no_test_score(tmp_path, task_count):
    StoredRun(tmp_path, make_table()).execute(max_tasks=task_count)
    before = read_tree(tmp_path)
    partial = ResultsFile(tmp_path)
    assert read_tree(tmp_path) == before
    assert partial.is_partial
    assert "test/risk" not in partial and "test/auc" not in partial
    scores, is_scored = (
        partial["final/search/auc"].ravel(),
        partial["final/search/status"].ravel() == ScoreStatus.SCORED,
    )
    expected = np.frombuffer(StoredRun(tmp_path, make_table()).execute()["final/search/auc"])
    assert is_scored.any()
    np.testing.assert_array_equal(scores, np.where(is_scored, expected, np.nan))


def test_leaders_are_empty_before_the_first_score(tmp_path):
    assert list_leading_candidates(StoredRun(tmp_path, make_table(), {"variables": {"screen": 0.5}}).run) == []


def test_leaders_of_an_unfinished_search_share_their_splits(tmp_path):
    run = StoredRun(tmp_path, make_table())
    run.execute(max_tasks=3)  # both architectures on the first split, and one on the second
    leaders = list_leading_candidates(run.run)
    first_split = ResultsFile(tmp_path)["final/search/auc"][0, 0]
    assert [leader["auc"] for leader in leaders] == sorted(first_split, reverse=True)[:5]
    assert {leader["inner_splits"] for leader in leaders} == {1}


def test_leader_of_a_finished_run_is_the_final_models_candidate(reference):
    leader, expected = (
        list_leading_candidates(RunDirectory(reference.run))[0],
        ResultsFile(reference.run).chosen.iloc[-1],
    )
    assert [leader[name] for name in ("fold", "hidden", "weight_decay", "ensemble")] == list(
        expected[["fold", "hidden", "weight_decay", "ensemble"]]
    )
    assert leader["auc"] == pytest.approx(expected["validation_auc"])
