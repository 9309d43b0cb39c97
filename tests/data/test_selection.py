"""Column kinds, the keys of `[data]`, and the schema summary."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from cohort_tables import draft_and_load, get_variable_names, load_frame

from sweep.config.data import DataSettings
from sweep.data.loading import load_cohort
from sweep.data.summary import summarize_schema
from sweep.errors import InputError

ROW_COUNT = 200
random = np.random.default_rng(0)
DIED = (np.arange(ROW_COUNT) % 4 == 0).astype(int)
AGE = random.integers(10, 90, ROW_COUNT)
NOISE = random.normal(size=ROW_COUNT)


def make_frame(**columns):
    cycled = {name: np.resize(np.array(cells, dtype=object), ROW_COUNT) for name, cells in columns.items()}
    return pd.DataFrame({"age": AGE, "died": DIED} | cycled)


def test_settings_import_no_table_library():
    code = "import sys, sweep.config.data; sys.exit('pandas' in sys.modules or 'pyarrow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("cells", "levels", "values"),
    [
        ([1, 2, 2], (), [1, 2, 2]),
        (["Y", " no", "TRUE"], (), [1, 0, 1]),
        (["male", "Female", " MALE ", "male", "male"], ("Female", "male"), [1, 0, 1]),
        (["None", "mild", "NA"], ("mild", "None"), [1, 0, np.nan]),
        (["1.5", "None", "-"] + ["2"] * 4, (), [1.5, np.nan, np.nan]),
        (["<40", "40-60", ">60"], ("40-60", "<40", ">60"), [1, 0, 2]),
    ],
)
def test_column_kind_is_inferred(cells, levels, values):
    cohort = load_frame(make_frame(x=cells))
    assert cohort.variables[1].levels == levels
    np.testing.assert_array_equal(cohort.values[:3, 1], values)


def test_not_missing_keeps_a_level_called_na():
    frame = make_frame(region=["NA", "EU", "AS"])
    assert "data.not_missing" in load_frame(frame).notes[0]
    assert load_frame(frame, not_missing=["NA"]).variables[1].levels == ("AS", "EU", "NA")


def test_mixed_column_requires_a_decision():
    frame = make_frame(troponin=["<0.1", "0.5", "2", "-99", "10"])
    with pytest.raises(InputError, match=r"'troponin' holds numbers, but also '<0.1'"):
        load_frame(frame)
    values = load_frame(frame, missing=["<0.1", -99]).values[:5, 1]
    np.testing.assert_array_equal(values, [np.nan, 0.5, 2, np.nan, 10])
    assert load_frame(frame, categorical=["troponin"]).variables[1].levels == ("-99", "0.5", "2", "10", "<0.1")


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", [7], "constant"),
        ("x", [None], "missing"),
        ("x", ["2020-01-31", "2021-02-01 10:30:00", None], "dates"),
        ("x", ["31.01.2020", "1/2/21", "3 Feb 2020"], "dates"),
        ("x", [f"seen in clinic {index} times" for index in range(ROW_COUNT)], "free text"),
        ("x", random.permutation(ROW_COUNT) + 5000, "identifier"),
        ("PatientID", random.integers(10**6, size=ROW_COUNT), "identifier"),
    ],
)
def test_unusable_column_is_excluded(name, cells, reason):
    cohort = load_frame(make_frame(**{name: cells}))
    assert get_variable_names(cohort) == ["age"]
    assert reason in cohort.left_out[name]


def test_measurements_are_not_identifiers():
    platelets = np.sort(random.choice(300_000, ROW_COUNT, replace=False)) + 150_000
    frame = make_frame(age=np.sort(AGE), platelets=platelets, lipid=NOISE, PT=AGE)
    assert get_variable_names(load_frame(frame)) == ["age", "platelets", "lipid", "PT"]


def test_identifier_is_kept_on_request():
    frame = make_frame(n=range(ROW_COUNT))
    assert (
        get_variable_names(load_frame(frame, allow=["n"]))
        == get_variable_names(load_frame(frame, predictors=["N", " Age"]))
        == ["age", "n"]
    )


@pytest.mark.parametrize(("event", "other"), [(1, 2), ("Dead", "Alive")])
def test_ambiguous_outcome_requires_positive(event, other):
    frame = make_frame(died=[event, other, other, other])
    with pytest.raises(InputError, match="data.positive"):
        load_frame(frame)
    np.testing.assert_array_equal(load_frame(frame, positive=event).outcome, DIED)
    with pytest.raises(InputError, match="one class"):
        load_frame(frame, positive=[event, other])


def test_labelled_column_matches_codes_or_labels(tmp_path):
    path = tmp_path / "t.dta"
    frame = pd.DataFrame({"age": AGE, "died": 2 - DIED, "arm": np.arange(ROW_COUNT) % 3 + 1})
    labels = {"died": {1: "yes", 2: "no"}, "arm": {1: "placebo", 2: "low", 3: "high"}}
    pyreadstat.write_dta(frame, path, variable_value_labels=labels)
    for positive, rows in [(1, "arm != 1"), ("Yes", "arm in ['low', 'HIGH']"), (True, "arm > 1")]:
        data = DataSettings(path=str(path), outcome="died", positive=positive, rows=rows, categorical=["arm"])
        cohort = load_cohort(data)
        np.testing.assert_array_equal(cohort.outcome, DIED[frame.arm > 1])
        assert cohort.variables[1].levels == ("high", "low")
    with pytest.raises(InputError, match="1 = yes.*data.positive"):
        load_cohort(DataSettings(path=str(path), outcome="died"))


def test_flow_counts_every_excluded_row():
    frame = make_frame(died=[1, 0, None, 0, 0], year=[2019, 2020, 2019], sex=["m"] * 3 + ["f"] * 3 + [None])
    cohort = load_frame(frame, rows="age >= 18", required=["sex"], holdout="year >= 2020")
    adults = frame[frame.age >= 18]
    known = adults.dropna(subset="died")
    complete = known.dropna(subset="sex")
    assert [count for _, count in cohort.flow] == [
        ROW_COUNT - len(adults),
        len(adults) - len(known),
        len(known) - len(complete),
        (complete.year == 2020).sum(),
    ]
    for subset, year in ((cohort, 2019), (cohort.holdout, 2020)):
        np.testing.assert_array_equal(subset.source, complete.index[complete.year == year])
        np.testing.assert_array_equal(subset.values[:, 0], AGE[subset.source])
        assert get_variable_names(subset) == ["age", "sex"]


def test_columns_take_their_declared_roles():
    frame = make_frame(surv=NOISE, who=np.arange(ROW_COUNT) // 2, centre=[10, 9, 100], sex=["m", "f", None])
    cohort = load_frame(frame, "who", "centre", id="who", scores=["-surv"], subgroups=["sex"])
    assert get_variable_names(cohort) == ["age", "sex"]
    np.testing.assert_array_equal(cohort.scores["surv"], -NOISE)
    np.testing.assert_array_equal(cohort.group, np.arange(ROW_COUNT) // 2)
    assert (cohort.by.levels, cohort.by.codes[:3].tolist()) == (("9", "10", "100"), [1, 0, 2])
    assert cohort.subgroups["sex"].codes[:3].tolist() == [1, 0, -1]
    assert get_variable_names(load_frame(frame, scores=["-surv"], predictors=["surv"])) == ["surv"]
    with pytest.raises(InputError, match='folds.group = "who"'):
        load_frame(frame, id="who")
    with pytest.raises(InputError, match="data.exclude names 'center'.*Did you mean 'centre'"):
        load_frame(frame, exclude=["center"])


def test_long_identifiers_stay_distinct():
    frame = make_frame(who=[str(10**19 + index) for index in range(ROW_COUNT)])
    assert len(set(load_frame(frame, "who", id="who").group)) == ROW_COUNT


def test_horizon_defines_the_outcome():
    frame = make_frame(died=[1, 1, 0, 0, 0], months=[12, 13, 11, 12, None])
    cohort = load_frame(frame, time="months", horizon=12)
    assert get_variable_names(cohort) == ["age"]
    assert cohort.outcome[:4].tolist() == [1, 0, 0, 0]
    assert cohort.event[:4].tolist() == [1, 1, 0, 0]
    assert cohort.time[:4].tolist() == [12, 13, 11, 12]
    with pytest.raises(InputError, match="cannot be an input"):
        load_frame(frame, time="months", horizon=12, predictors=["months"])
    with pytest.raises(InputError, match="target leakage"):
        load_frame(frame.assign(later=np.resize([1, 0, 1, 0, 0], ROW_COUNT)), time="months", horizon=12)


def test_summary_settles_every_rejection(tmp_path):
    frame = make_frame(
        patient_id=np.arange(ROW_COUNT) // 2, visit_id=range(ROW_COUNT), later=DIED, lab=["<1", "2", "3"]
    )
    study, cohort = draft_and_load(tmp_path, frame)
    assert (study.data.id, study.folds.group, study.data.exclude) == ("patient_id", "patient_id", ["later", "lab"])
    assert get_variable_names(cohort) == ["age"]


def test_summary_describes_columns(tmp_path):
    make_frame(sex=["m", "f", "f", None, "m"]).to_csv(tmp_path / "t.csv")
    summary = summarize_schema(DataSettings(path=str(tmp_path / "t.csv"), outcome="died"))
    columns = {column.name: column for column in summary.columns}
    assert (summary.row_count, summary.event_count) == (ROW_COUNT, 50)
    assert columns["age"].range == (AGE.min(), AGE.max())
    assert (columns["sex"].levels, columns["sex"].missing_fraction) == (("f", "m"), 0.2)


def test_cohort_keeps_identifiers_as_typed():
    ids = [f"{index:04}" for index in range(ROW_COUNT)]
    assert load_frame(make_frame(who=ids), id="who").ids == tuple(ids)
