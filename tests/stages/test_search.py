import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from support import SEARCH_ONLY, make_context, make_table

from sweep.errors import RunError
from sweep.networks import forward
from sweep.stages.scores import compute_scores
from sweep.stages.search import race
from sweep.stages.search.selection import ScoreStatus, Search, rank_candidates
from sweep.stages.training import train_ensembles
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Grid, Hyperparameters
from sweep.workflow.replay import run_serially
from sweep.workflow.splits import SplitId

GRID = Grid([(8,), (2,)], [Hyperparameters(1, 0, 0), Hyperparameters(5, 0, 0)], [4, 2])
SGD = {"training": {"optimizer": "sgd"}}


def run_search(table, *studies):
    context = make_context(table, SEARCH_ONLY, *studies)
    return context, run_serially(context, Search(CostModel.from_context(context, 0), list(range(5))).run())


def make_noise_table(seed):
    table = make_table(160, seed)
    return table.assign(died=np.random.default_rng(seed).permutation(table["died"].to_numpy()))


def test_rank_candidates_breaks_ties_by_weights_members_and_decay():
    candidates = [GRID[index] for index in rank_candidates(GRID, [80, 20], np.full((3, 8), 0.8))[:5]]
    assert [
        (candidate.hidden, candidate.member_count, candidate.hyperparameters.decay) for candidate in candidates
    ] == [
        ((2,), 2, 5),
        ((2,), 2, 1),
        ((2,), 4, 5),
        ((2,), 4, 1),
        ((8,), 2, 5),
    ]


def test_rank_candidates_omits_a_candidate_that_failed_once():
    auc = np.full((3, 8), 0.6)
    auc[:, 0], auc[:, 1] = [1, 1, np.nan], 0.7
    order = rank_candidates(GRID, [80, 20], auc)
    assert order[0] == 1
    assert 0 not in order


@pytest.mark.parametrize("step_size", [50, 1e30])
@pytest.mark.parametrize("hidden", [0, 3])
def test_search_marks_a_diverged_candidate_as_failed(hidden, step_size):
    grid = {"hidden": [hidden], "weight_decay": [3], "ensemble": [1], "step_size": [step_size, 0.03]}
    _, search = run_search(make_noise_table(0), SGD, {"grid": grid})
    assert search.status.T.tolist() == [[ScoreStatus.FAILED] * 6, [ScoreStatus.SCORED] * 6]
    assert search.best_index == 1


@pytest.mark.parametrize("optimizer", ["lbfgs", "cg", "sgd"])
@pytest.mark.parametrize("seed", range(4))
def test_search_never_selects_an_overwhelming_decay(optimizer, seed):
    grid = {"hidden": [0, 4], "weight_decay": [1e12, 1], "ensemble": [1]}
    context, search = run_search(make_noise_table(seed), {"grid": grid, "training": {"optimizer": optimizer}})
    assert Grid.from_study(context.study)[search.best_index].hyperparameters.decay == 1


def test_search_advises_less_decay_when_every_candidate_diverges():
    with pytest.raises(RunError, match="All 3 candidates diverged.*Remove the largest.*weight_decay"):
        run_search(make_table(), SGD, {"grid": {"hidden": [3], "weight_decay": [1e12]}})


def test_search_selects_by_the_grids_metric():
    grid = {"hidden": [0], "weight_decay": [1, 30, 3000], "ensemble": [1]}
    by_auc, by_loss = (run_search(make_table(), {"grid": grid | {"metric": name}})[1] for name in ("auc", "log_loss"))
    assert by_auc.ranking.tolist() == np.argsort(-by_auc.scores.auc.mean(axis=0)).tolist()
    assert by_loss.ranking.tolist() == np.argsort(by_loss.scores.log_loss.mean(axis=0)).tolist() == [0, 1, 2]


def test_ensemble_prefixes_score_as_candidates_trained_alone():
    context, search = run_search(make_table(), {"grid": {"hidden": [0, 3, [3, 2]], "ensemble": [3, 1, 2]}})
    split, grid = context.get_split(SplitId(0, 0, 4), range(5)), Grid.from_study(context.study)
    for index in range(len(grid)):
        candidate = grid[index]
        layout, result = train_ensembles(
            split, candidate.hidden, [candidate.hyperparameters], candidate.member_count, candidate.relative_decay
        )
        weights = result.weights
        risk = forward.sigmoid(
            forward.compute_logits(layout, weights.astype(float), split.held_out.inputs, "tanh")
        ).mean(axis=0)
        assert search.scores.log_loss[4, index] == pytest.approx(log_loss(split.held_out.outcome, risk), rel=1e-5)
        if np.ptp(risk) > 0.01:  # a constant network ranks rows by rounding noise
            assert search.scores.auc[4, index] == pytest.approx(roc_auc_score(split.held_out.outcome, risk))


@pytest.mark.parametrize("seed", range(3))
def test_compute_scores_matches_scikit_learn_with_ties(seed):
    subset = make_context(make_table(seed=seed)).get_split(SplitId(0, 0, 0), []).held_out
    risks = np.random.default_rng(seed).integers(0, 5, (20, len(subset.rows))) / 4
    risks[0], risks[1] = 1 - subset.outcome, 0.3
    auc = compute_scores(subset, risks).auc
    np.testing.assert_allclose(auc, [roc_auc_score(subset.outcome, risk) for risk in risks])
    assert auc[:2].tolist() == [0, 0.5]


def test_restarts_keep_the_lowest_objective():
    study = {"grid": {"hidden": [3], "weight_decay": [0.01], "ensemble": [1]}}
    single, best = (
        run_search(make_table(), study, {"training": {"restarts": count}})[1].scores.objective for count in (1, 10)
    )
    assert (best <= single).all()
    assert best.mean() < 0.97 * single.mean()


@pytest.fixture(scope="module")
def exhaustive_and_raced():
    grid = {"hidden": [1, 2, 4, 6], "weight_decay": {"from": 0.01, "to": 100, "steps": 20}, "ensemble": [1, 2, 4]}
    return [run_search(make_table(600), {"grid": grid | {"strategy": name}})[1] for name in ("exhaustive", "race")]


def test_race_scores_a_bitwise_identical_subset(exhaustive_and_raced):
    exhaustive, raced = exhaustive_and_raced
    is_scored = raced.status == ScoreStatus.SCORED
    assert is_scored.mean() < 0.3
    np.testing.assert_array_equal(raced.scores.auc, np.where(is_scored, exhaustive.scores.auc, np.nan))


def test_race_selects_an_equally_good_candidate(exhaustive_and_raced):
    exhaustive, raced = exhaustive_and_raced
    mean_auc = exhaustive.scores.auc.mean(axis=0)
    assert (raced.status[:, raced.best_index] == ScoreStatus.SCORED).all()
    assert mean_auc[raced.best_index] > mean_auc.max() - 0.01


def test_select_promoted_uses_paired_differences():
    split_difficulty = np.array([0.6, 0.9, 0.7, 0.8])[:, None, None]
    auc = split_difficulty - 0.001 * np.arange(30)[None, None]
    promoted = race.select_promoted(auc, 1 - auc, np.ones((1, 30), bool), 25)
    assert np.flatnonzero(promoted).tolist() == list(range(race.MIN_PROMOTED))
