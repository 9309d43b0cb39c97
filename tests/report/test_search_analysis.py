"""The analysis of a search, on score surfaces whose answers are known."""

import tomllib
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from statsmodels.formula.api import ols

from sweep.config.study import parse_study
from sweep.evaluation.search.edges import find_grid_edges, format_wider_grid
from sweep.evaluation.search.effects import compute_effects, compute_importance, compute_surface
from sweep.evaluation.search.scores import FoldScores

SCORED, FAILED, PRUNED = 0, 1, 2
FOLD_COUNT = 6
AXES = {"hidden": ["2", "4", "16"], "weight_decay": [0.4, 0.6, 0.9, 1.4], "ensemble": [1, 2, 4]}


def make_scores(true_score, noise=0.0005, sign=1, get_status=None, is_finished=True, **axes):
    """Return a search whose scores are `true_score(grid)`, plus an effect of each inner fold, plus noise."""
    axes = AXES | axes
    grid = pd.DataFrame(product(*axes.values()), columns=list(axes)).rename_axis("combination")
    random = np.random.default_rng(0)
    values = np.asarray(true_score(grid)) + random.normal(0, noise, (FOLD_COUNT, len(grid)))
    values += np.linspace(-0.05, 0.05, FOLD_COUNT)[:, None]
    status = np.broadcast_to(get_status(grid, np.arange(FOLD_COUNT)[:, None]) if get_status else SCORED, values.shape)
    values[status != SCORED] = np.nan
    chosen_index = int(np.nanargmax(sign * values.mean(axis=0))) if is_finished else None
    return FoldScores("final", grid, values, status, sign, FOLD_COUNT, chosen_index)


def peak_at(decay, slope=0.02):
    return lambda grid: 0.8 - slope * np.abs(np.log(grid["weight_decay"] / decay))


def prune_all_but_largest_decay(grid, fold):
    is_screened = (grid["ensemble"] == 1).to_numpy() & (fold < 2)
    return np.where((grid["weight_decay"] == 1.4).to_numpy() | is_screened, SCORED, PRUNED)


def make_study(**grid):
    return parse_study({"data": {"path": "table.csv", "outcome": "died"}, "grid": {"hidden": [2, 4, 16], **grid}})


def get_improving_edges(scores):
    return {(edge.hyperparameter, edge.is_upper) for edge in find_grid_edges(scores) if edge.is_improving}


def test_compare_candidates_matches_paired_t_statistic():
    scores = make_scores(peak_at(0.9), noise=0.01)
    differences, margins = scores.compare_candidates(0, np.arange(1, len(scores.grid)), scores.ranking_folds)
    expected = ttest_rel(scores.values[:, :1], scores.values[:, 1:]).statistic
    assert 2 * differences / margins == pytest.approx(expected)


def test_compute_importance_matches_analysis_of_variance():
    scores = make_scores(lambda grid: peak_at(0.9)(grid) + 0.002 * grid["ensemble"], noise=0.005)
    importance = compute_importance(scores, compute_effects(scores)).set_index("hyperparameter")
    table = scores.grid.assign(score=scores.values.mean(axis=0))
    expected = {name: ols(f"score ~ C({name})", table).fit().rsquared for name in AXES}
    assert importance["variance_fraction"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_compute_importance_recovers_score_range(sign):
    scores = make_scores(lambda grid: sign * peak_at(0.9)(grid), noise=0, sign=sign)
    first = compute_importance(scores, compute_effects(scores)).iloc[0]
    assert first[["hyperparameter", "best_value", "worst_value"]].tolist() == ["weight_decay", 0.9, 0.4]
    assert first["score_range"] == pytest.approx(0.02 * np.log(0.9 / 0.4))


def test_compute_importance_is_not_confounded_by_pruning():
    scores = make_scores(lambda grid: 0.8 + 0.01 * grid["ensemble"], noise=0, get_status=prune_all_but_largest_decay)
    importance = compute_importance(scores, compute_effects(scores)).set_index("hyperparameter")
    assert importance["score_range"].to_dict() == pytest.approx({"ensemble": 0.03, "hidden": 0, "weight_decay": 0})


def test_compute_surface_has_every_cell_after_pruning():
    surface = compute_surface(make_scores(peak_at(5), get_status=prune_all_but_largest_decay))
    assert surface.notna().all(axis=None)
    assert surface.index.tolist() == AXES["hidden"]


def test_ranking_of_unfinished_search_ignores_partly_scored_fold():
    def get_status(grid, fold):
        return np.where((fold < 2) | ((fold == 5) & (grid["weight_decay"] == 0.4).to_numpy()), SCORED, PRUNED)

    scores = make_scores(peak_at(0.9), get_status=get_status, is_finished=False)
    assert len(scores.ranking) == len(scores.grid)
    assert scores.grid["weight_decay"][scores.ranking[0]] == 0.9


def test_ranking_excludes_candidate_that_diverged_on_another_fold():
    def get_status(grid, fold):
        return np.where(fold < 2, SCORED, np.where((grid["weight_decay"] == 0.9).to_numpy(), FAILED, PRUNED))

    scores = make_scores(peak_at(0.9), get_status=get_status, is_finished=False)
    assert 0.9 not in scores.grid["weight_decay"][scores.ranking].to_numpy()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"true_score": peak_at(5)}, {("weight_decay", True)}),
        ({"true_score": peak_at(0.01)}, {("weight_decay", False)}),
        ({"true_score": peak_at(0.9)}, set()),
        ({"true_score": peak_at(5, slope=0.001), "noise": 0}, set()),
        ({"true_score": peak_at(5, slope=-0.02), "sign": -1}, {("weight_decay", True)}),
        ({"true_score": peak_at(5), "get_status": prune_all_but_largest_decay}, {("weight_decay", True)}),
        ({"true_score": peak_at(5), "noise": 0, "weight_decay": np.geomspace(1, 2, 50)}, {("weight_decay", True)}),
        ({"true_score": lambda grid: 0.8 - grid["weight_decay"] / 50, "weight_decay": [0.0, 1.0]}, set()),
        ({"true_score": lambda grid: 0.8 + grid["hidden"].astype(int) / 500, "noise": 0}, {("hidden", True)}),
        ({"true_score": lambda grid: 0.8 + grid["ensemble"] / 100, "noise": 0}, {("ensemble", True)}),
    ],
    ids=["upper", "lower", "interior", "flat", "log loss", "pruned", "fine grid", "zero", "hidden", "ensemble"],
)
def test_find_grid_edges_requires_clearly_worse_neighbor(options, expected):
    assert get_improving_edges(make_scores(**options)) == expected


def test_format_wider_grid_only_adds_values():
    study, scores = make_study(weight_decay=AXES["weight_decay"], strategy="race"), make_scores(peak_at(5))
    wider = tomllib.loads(format_wider_grid(study, scores, find_grid_edges(scores)))["grid"]
    expected = make_study(weight_decay=[*AXES["weight_decay"], 2.8, 5.6, 11.2], strategy="race")
    assert make_study(**wider) == expected


def test_format_wider_grid_writes_multiples_for_automatic_decay():
    scores = make_scores(peak_at(0.01))
    text = format_wider_grid(make_study(), scores, find_grid_edges(scores))
    assert "weight_decay = {multiples = [0.05, 0.1, 0.2, 0.4, 0.6, 0.9, 1.4]}" in text


def test_format_wider_grid_scales_both_layers():
    scores = make_scores(lambda grid: 0.8 + (grid["hidden"] == "8-4") / 50, noise=0, hidden=["0", "8-4"])
    wider = tomllib.loads(format_wider_grid(make_study(hidden=[0, [8, 4]]), scores, find_grid_edges(scores)))["grid"]
    assert (wider["hidden"], wider["weight_decay"]) == ([0, [8, 4], [16, 8], [32, 16]], "auto")
