import numpy as np
import pandas as pd
import pytest
from support import SEARCH_ONLY, make_context, make_table

from sweep.config.variables import VariableSettings
from sweep.stages.feature_selection.ranking import Ranking
from sweep.stages.feature_selection.schedule import LazySchedule, list_subset_sizes
from sweep.stages.pipeline import Pipeline
from sweep.workflow.replay import run_serially

TRUE_COUNT, NOISE_COUNT = 4, 9


def make_known_truth(seed, row_count=1500, noise_count=NOISE_COUNT):
    """x0 is linear, x1 is U-shaped, and x2 and x3 matter only together."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(row_count, TRUE_COUNT + noise_count))
    logit = x[:, 0] + 0.8 * (x[:, 1] ** 2 - 1) + 1.2 * x[:, 2] * x[:, 3] - 0.5
    return pd.DataFrame(x.round(3)).add_prefix("x").assign(died=generator.random(row_count) < 1 / (1 + np.exp(-logit)))


def rank_variables(table, grid=None, **variables):
    study = {"variables": {"method": "backward"} | variables, "grid": grid or {}}
    context = make_context(table, SEARCH_ONLY, study)
    return [fold.get(Ranking) for fold in run_serially(context, Pipeline(context).run())]


def test_default_elimination_selects_the_true_variables():
    rankings = [ranking for seed in range(3) for ranking in rank_variables(make_known_truth(seed))]
    assert [sorted(ranking.order[:TRUE_COUNT]) for ranking in rankings] == [[0, 1, 2, 3]] * 15
    assert min(ranking.selected_count for ranking in rankings) >= TRUE_COUNT
    assert np.mean([ranking.selected_count - TRUE_COUNT for ranking in rankings]) <= NOISE_COUNT / 3


ONE_CANDIDATE = {"hidden": [6], "weight_decay": [5], "ensemble": [2]}


@pytest.mark.parametrize("method", ["drop_one", "permutation", "sensitivity"])
def test_one_step_rankings_find_the_true_variables(method):
    for ranking in rank_variables(make_known_truth(7), ONE_CANDIDATE, method=method, step=2):
        assert sorted(ranking.order[:TRUE_COUNT]) == [0, 1, 2, 3]
        measured = ranking.auc_loss if method == "drop_one" else ranking.importance
        assert measured[:TRUE_COUNT].min() > max(0, measured[TRUE_COUNT:].max())
        assert np.isfinite(ranking.auc).all(axis=0).tolist() == [True, False] * 6 + [True]


@pytest.mark.parametrize("step", [1, 0.5])
def test_elimination_keeps_one_of_two_copies(step):
    table = make_known_truth(8)
    for ranking in rank_variables(table.assign(x4=table["x0"]), ONE_CANDIDATE, step=step):
        assert len({0, 4} & set(ranking.order[:TRUE_COUNT])) == 1


@pytest.mark.parametrize("method", ["backward", "univariate"])
def test_forced_variables_rank_first(method):
    for ranking in rank_variables(make_table(), ONE_CANDIDATE, method=method, keep=["Noise"], screen=0.01):
        assert ranking.order[0] == 2
        assert 2 in ranking.selected


def test_list_subset_sizes_includes_one_and_the_forced_count():
    assert list_subset_sizes(10, 0, 4) == [10, 6, 2, 1]
    assert list_subset_sizes(10, 3, 0.5) == [10, 5, 3, 2, 1]


def test_lazy_schedule_evaluates_all_after_a_third_are_removed():
    schedule = LazySchedule(VariableSettings())
    counts = {size: schedule.count_evaluated(size, 1) for size in range(45, 13, -1)}
    assert [size for size, count in counts.items() if count == size] == [45, 30, 20, 15, 14]
    assert counts[44] == counts[16] == 7


def test_lazy_elimination_selects_as_well_as_exhaustive():
    table = make_known_truth(9, noise_count=26)
    context_by_form = {
        form: make_context(
            table, SEARCH_ONLY, {"grid": ONE_CANDIDATE, "variables": {"method": "backward", "candidates": form}}
        )
        for form in (7, "all")
    }
    lazy, exhaustive = (
        run_serially(context, Pipeline(context).run_fold(0)).get(Ranking) for context in context_by_form.values()
    )
    assert sorted(lazy.order[:TRUE_COUNT]) == sorted(exhaustive.order[:TRUE_COUNT]) == [0, 1, 2, 3]
    np.testing.assert_array_equal(lazy.auc_loss, exhaustive.auc_loss)
    assert lazy.auc.mean(axis=0).max() == pytest.approx(exhaustive.auc.mean(axis=0).max(), abs=0.005)
