"""The target leakage check."""

import numpy as np
import pytest
from cohort_tables import get_variable_names, load_frame, make_patients

from sweep.data.checks.leakage import LeakageCheck
from sweep.data.schema.columns import Column
from sweep.errors import InputError

PATIENTS = make_patients(400)
DIED = PATIENTS["died"].to_numpy() == 1
random = np.random.default_rng(0)
NOISE, UNIFORM = random.normal(size=400), random.random(400)


@pytest.mark.parametrize(
    ("cells", "evidence"),
    [
        (NOISE - 10 * DIED, "by its values"),
        (np.where(DIED, 2, random.choice([1, 3], 400)), "by its values"),
        (np.where(DIED, "morgue", random.choice(["home", "ward"], 400)), "by its values"),
        (np.where(DIED ^ (UNIFORM < 0.03), "morgue", "home"), "by its values"),
        (np.where(UNIFORM < 0.5, np.nan, NOISE + 10 * DIED), "by its values"),
        (np.where(DIED, np.nan, NOISE), "by being missing"),
        (DIED & (UNIFORM < 0.8), "where it is 1 are events"),
        (DIED & (UNIFORM < 0.25), "where it is 1 are events"),
        (np.where(DIED & (UNIFORM < 0.6), random.choice(list("abcdefghijkl"), 400), "none"), "not 'none' are events"),
        (np.where(DIED & (UNIFORM < 0.6), NOISE, np.nan), "not missing are events"),
        (~DIED & (UNIFORM < 0.7), "are non-events"),
    ],
)
def test_leakage_is_rejected(cells, evidence):
    with pytest.raises(InputError, match=f"'later' looks like target leakage: .*{evidence}.*data.allow"):
        load_frame(PATIENTS.assign(later=cells))


def test_leakage_is_found_with_events_after_the_horizon():
    frame = PATIENTS.assign(months=NOISE.argsort() % 24, later=DIED & (UNIFORM < 0.7))
    with pytest.raises(InputError, match="'later' looks like target leakage"):
        load_frame(frame, time="months", horizon=12)


def test_allow_keeps_a_leaking_column():
    assert "later" in get_variable_names(load_frame(PATIENTS.assign(later=DIED), allow=["later"]))


@pytest.mark.parametrize(
    "cells", [[9, 1, 2, 3] + [None] * 396, np.where(DIED, 0.5, 0.04) > UNIFORM, DIED & (UNIFORM < 0.05)]
)
def test_sparse_or_strong_predictor_is_accepted(cells):
    assert "sign" in get_variable_names(load_frame(PATIENTS.assign(sign=cells)))


def test_random_column_with_many_levels_is_accepted():
    check = LeakageCheck(np.arange(1000), np.arange(1000) < 10)
    for seed in range(100):
        codes = np.random.default_rng(seed).integers(100, size=1000).astype(float)
        assert check.describe_leakage(Column("ward", "category", codes, tuple(map(str, range(100))))) is None
