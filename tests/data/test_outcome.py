"""Every value of the outcome is an event, a declared non-event, or missing."""

import numpy as np
import pytest
from cohort_tables import draft_and_load, get_variable_names, load_frame, make_patients

from sweep.errors import InputError


def make_outcome_table(counts):
    values = np.random.default_rng(0).permutation(np.repeat(np.array(list(counts), object), list(counts.values())))
    return make_patients(len(values)).assign(died=values)


VITAL_STATUS = make_outcome_table({"Alive": 83, "Dead": 45, "Unknown": 16, "Lost to follow-up": 16})
FOLLOW_UP = make_outcome_table({0: 80, 1: 50, 2: 30}).assign(months=np.arange(160) % 24 + 0.5)
HORIZON = {"positive": 1, "time": "months", "horizon": 12}


@pytest.mark.parametrize("keys", [{}, {"negative": "Alive"}, {"missing": ["Unknown"]}])
def test_outcome_rejects_an_undeclared_value(keys):
    with pytest.raises(InputError, match=r"'died'.*'Lost to follow-up' \(16 rows\).*data.negative"):
        load_frame(VITAL_STATUS, positive="Dead", **keys)


@pytest.mark.parametrize(
    ("keys", "row_count"),
    [
        ({"missing": ["Unknown", "Lost to follow-up"]}, 128),
        ({"columns": {"Died": {"missing": ["unknown", "lost to follow-up"]}}}, 128),
        ({"rows": "died in ['Alive', 'Dead']"}, 128),
        ({"negative": ["alive", "Lost to follow-up"], "missing": ["Unknown"]}, 144),
    ],
)
def test_outcome_accepts_declared_values(keys, row_count):
    cohort = load_frame(VITAL_STATUS, positive="Dead", **keys)
    assert (len(cohort.outcome), cohort.outcome.sum()) == (row_count, 45)


def test_outcome_rejects_a_value_in_both_classes():
    with pytest.raises(InputError, match="data.negative lists 'Dead'"):
        load_frame(VITAL_STATUS, positive="Dead", negative=["Alive", "Dead"])


def test_cohort_records_the_non_event_values():
    assert load_frame(make_patients()).negative_values == ("0",)


@pytest.mark.parametrize(
    ("counts", "positive", "row_count"),
    [
        ({"Alive": 83, "Dead": 45, "Unknown": 16, "Lost to follow-up": 16}, "Dead", 128),
        ({"Unknown": 70, "Dead": 45, "Well": 40}, "Dead", 85),
        ({"Levend": 80, "Overleden": 45, "Verhuisd": 20}, "Overleden", 125),
        ({"Alive at home": 60, "Alive in care": 30, "Dead": 45, "Transferred": 9}, "Dead", 135),
        ({0: 80, 1: 45, 9: 20}, 1, 125),
        ({1: 45, 2: 10, 3: 20, 4: 30, 5: 40, 99: 7}, 1, 145),
    ],
)
def test_init_excludes_rows_of_unknown_outcome(tmp_path, counts, positive, row_count):
    _, cohort = draft_and_load(tmp_path, make_outcome_table(counts), positive=positive)
    assert (len(cohort.outcome), cohort.outcome.sum()) == (row_count, 45)


@pytest.mark.parametrize("keys", [{}, {"negative": 0}])
def test_horizon_rejects_an_undeclared_value(keys):
    with pytest.raises(InputError, match=r"'2' \(30 rows\).*data.negative.*data.competing"):
        load_frame(FOLLOW_UP, **HORIZON, **keys)


def test_competing_marks_its_rows():
    cohort = load_frame(FOLLOW_UP, **HORIZON, competing="died == 2")
    np.testing.assert_array_equal(cohort.competing, FOLLOW_UP["died"] == 2)


def test_competing_column_is_not_a_variable():
    frame = FOLLOW_UP.assign(died=FOLLOW_UP["died"] == 1, ended=np.where(FOLLOW_UP["died"] == 2, "transplant", None))
    cohort = load_frame(frame, time="months", horizon=12, competing="ended == 'transplant'")
    assert cohort.competing.sum() == 30
    assert "ended" not in get_variable_names(cohort)


def test_competing_rejects_rows_with_the_event():
    with pytest.raises(InputError, match="data.competing.*50 row"):
        load_frame(FOLLOW_UP, **HORIZON, competing="died > 0")


def test_init_declares_a_competing_event(tmp_path):
    study, cohort = draft_and_load(tmp_path, FOLLOW_UP, **HORIZON)
    assert (study.data.negative, cohort.competing.sum(), len(cohort.outcome)) == ([0], 30, 160)


def test_init_prefers_a_known_non_event_to_a_more_frequent_value(tmp_path):
    study, _ = draft_and_load(tmp_path, make_outcome_table({"tot": 45, "lebt": 50, "verzogen": 65}), positive="tot")
    assert study.data.negative == ["lebt"]


def test_absent_non_event_suggests_another_coding():
    with pytest.raises(InputError, match="No row has the non-event '0'.*data.positive"):
        load_frame(make_outcome_table({1: 115, 2: 45}), positive=1, negative=0)
