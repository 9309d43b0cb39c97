import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sweep.config.folds import FoldSettings
from sweep.data import simulate
from sweep.data.cohort import Cohort, Labels
from sweep.data.folds import TEST, draw_folds
from sweep.errors import InputError


def make_cohort(outcome, **columns):
    row_count = len(outcome)
    return Cohort((), np.empty((row_count, 0)), np.asarray(outcome, np.int8), np.arange(row_count), **columns)


@pytest.mark.parametrize("seed", range(5))
def test_draw_folds_makes_a_stratified_partition(seed):
    outcome = np.random.default_rng(seed).random(503) < 0.15
    folds = draw_folds(make_cohort(outcome), FoldSettings(repeats=2), seed)
    assert (folds.test.sum(axis=0) == 1).all()
    assert np.ptp(folds.test @ outcome.astype(int)) <= 1
    assert (folds.inner[-1] != TEST).all()
    for assignment in folds.inner:
        assert (assignment[0] != assignment[1]).any()
        assert np.ptp(np.bincount(assignment[1][outcome & (assignment[1] != TEST)])) <= 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("splits", [None, 5])
def test_draw_folds_never_splits_a_group(seed, splits):
    random = np.random.default_rng(seed)
    group = random.integers(300, size=900)
    settings = FoldSettings(repeats=2, group="patient", splits=splits)
    for labels in draw_folds(make_cohort(random.random(900) < 0.2, group=group), settings, seed).inner.reshape(-1, 900):
        assert len(set(zip(group, labels, strict=True))) == len(set(group))


def test_random_splits_test_a_fraction_of_each_class():
    outcome = np.arange(2000) % 5 == 0
    test = draw_folds(make_cohort(outcome), FoldSettings(splits=20, test_share=0.25), 0).test
    assert test.sum(axis=1).tolist() == [500] * 20
    assert test[:, outcome].sum(axis=1).tolist() == [100] * 20
    assert len(np.unique(test, axis=0)) == 20


def test_draw_folds_names_a_fold_without_events():
    with pytest.raises(InputError, match=r"fold \d.* hold no events.*3 events.*fewer folds"):
        draw_folds(make_cohort(np.arange(200) < 3), FoldSettings(), 0)
    centres = Labels(("east", "west"), np.arange(200) // 100)
    with pytest.raises(InputError, match="centre = east"):
        draw_folds(make_cohort(np.arange(200) < 50, by=centres), FoldSettings(by="centre"), 0)


def test_simulated_registry_matches_its_specification():
    table, risk = simulate.simulate_registry()
    assert table.shape == (18_362, 73)
    assert table["died"].mean() == pytest.approx(0.049, abs=1e-4)
    assert table["died"][risk > 0.2].mean() == pytest.approx(risk[risk > 0.2].mean(), abs=0.04)
    assert 0.75 < roc_auc_score(table["died"], risk) < 0.9
