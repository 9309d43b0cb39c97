"""Copied rows and repeated patients never cross a split, and chance matches are not copies."""

import numpy as np
import pandas as pd
import pytest
from cohort_tables import draft_and_load, get_variable_names, load_frame, make_patients

from benchmarks.false_alarms import find_false_alarm
from sweep.config.folds import FoldSettings
from sweep.data.folds import draw_folds
from sweep.errors import InputError


def make_visits(patient_count=100, repeated_count=100, seed=0):
    """Generate three consecutive visits for the first `repeated_count` patients. The index is the patient."""
    patients = make_patients(patient_count, seed)
    visits = patients.loc[patients.index.repeat(np.where(patients.index < repeated_count, 3, 1))]
    return visits.assign(lvef=visits["lvef"] + np.random.default_rng(seed).integers(-3, 4, len(visits)))


def assert_same_partition(actual, expected):
    assert len(set(zip(actual, expected, strict=True))) == len(set(actual)) == len(set(expected))


@pytest.mark.parametrize("copy_count", [5, 160, 480])
@pytest.mark.parametrize("identifier", [None, "counter", "random"])
def test_copies_form_groups(copy_count, identifier):
    patients = make_patients()
    frame = pd.concat([patients, patients.iloc[np.arange(copy_count) % 160]]).sample(frac=1, random_state=0)
    if identifier:
        numbers = np.random.default_rng(0).choice(10**6, len(frame), replace=False)
        frame["nummer"] = np.arange(len(frame)) if identifier == "counter" else numbers
    cohort = load_frame(frame)
    assert_same_partition(cohort.group, frame.index)
    assert f"{copy_count} row(s) are copies" in cohort.notes[0]


def test_copies_share_every_fold():
    frame = pd.concat([make_patients()] * 3)
    for assignment in draw_folds(load_frame(frame), FoldSettings(), 1).inner[:, 0]:
        assert (assignment.reshape(3, -1) == assignment[:160]).all()


def test_copies_merge_with_declared_groups():
    frame = pd.concat([make_patients()] * 2).assign(patient=np.arange(320))
    assert_same_partition(load_frame(frame, "patient").group, frame.index)


def test_identifier_of_copied_rows_is_not_a_variable():
    frame = pd.concat([make_patients().assign(nummer=np.arange(160))] * 2)
    assert "nummer" not in get_variable_names(load_frame(frame))


def test_copies_cannot_cross_the_folds_of_by():
    frame = pd.concat([make_patients().assign(centre=centre) for centre in "AB"])
    with pytest.raises(InputError, match="copied rows.*data rows 1 and 161"):
        draw_folds(load_frame(frame, by="centre"), FoldSettings(by="centre"), 1)


@pytest.mark.parametrize("row_count", [160, 5_000])
@pytest.mark.parametrize("names", [["age", "sex", "diabetes"], ["age", "creatinine", "lvef"], ["age", "year", "old"]])
def test_chance_matches_are_not_grouped(row_count, names):
    frame = make_patients(row_count).eval("year = 2020 - age").eval("old = age > 70")
    assert load_frame(frame[[*names, "died"]]).group is None


def test_holdout_loses_copies_of_training_rows():
    patients = make_patients(300).assign(year=np.where(np.arange(300) < 200, 2019, 2020))
    cohort = load_frame(pd.concat([patients, patients[:30].assign(year=2020)]), holdout="year == 2020")
    np.testing.assert_array_equal(cohort.holdout.source, np.arange(200, 300))
    assert [count for _, count in cohort.flow] == [30, 100]


def test_holdout_loses_patients_of_the_training_rows():
    visits = make_visits()
    frame = visits.assign(nummer=visits.index, late=(visits.index >= 60) | (np.arange(300) % 3 == 2))
    cohort = load_frame(frame, "nummer", holdout="late == true")
    np.testing.assert_array_equal(cohort.holdout.source, np.arange(180, 300))


def test_holdout_may_share_centres_with_the_training_rows():
    frame = make_patients(600).assign(centre=np.arange(600) % 30, year=np.arange(600) // 400)
    assert len(load_frame(frame, "centre", holdout="year == 1").holdout.outcome) == 200


@pytest.mark.parametrize("repeated_count", [15, 100])
@pytest.mark.parametrize("template", ["{}", "70{}31", "NL-{}"])
@pytest.mark.parametrize("keys", [{}, {"exclude": ["nummer"]}])
def test_repeated_patients_require_a_group(repeated_count, template, keys):
    visits = make_visits(repeated_count=repeated_count)
    frame = visits.assign(nummer=[template.format(index) for index in visits.index]).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match='folds.group = "nummer".*data.allow'):
        load_frame(frame, **keys)


def test_repeated_patients_cannot_cross_declared_groups():
    visits = make_visits()
    with pytest.raises(InputError, match="folds.group = \"nummer\" in place of 'visit'"):
        load_frame(visits.assign(nummer=visits.index, visit=np.arange(300)), "visit")


def test_repeated_patients_are_found_among_many_varying_columns():
    visits = make_visits()
    signals = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 100)), visits.index).add_prefix("signal_")
    with pytest.raises(InputError, match='folds.group = "nummer"'):
        load_frame(pd.concat([signals, visits.assign(nummer=visits.index)], axis=1))


def test_allow_keeps_a_repeating_column():
    visits = make_visits()
    assert "nummer" in get_variable_names(load_frame(visits.assign(nummer=visits.index), allow=["nummer"]))


def test_init_groups_repeated_patients(tmp_path):
    visits = make_visits()
    study, cohort = draft_and_load(tmp_path, visits.assign(nummer=visits.index + 1))
    assert study.folds.group == "nummer"
    assert_same_partition(cohort.group, visits.index)


def test_consecutive_visits_without_an_identifier_form_groups():
    visits = make_visits().assign(pulse=np.random.default_rng(1).integers(50, 120, 300))
    assert_same_partition(load_frame(visits).group, visits.index)


def test_rows_that_differ_in_one_column_form_groups():
    frame = pd.concat([make_patients().assign(export=name) for name in ("old", "new")]).sample(frac=1, random_state=0)
    assert_same_partition(load_frame(frame).group, frame.index)


def test_patients_with_many_rows_require_a_group():
    frame = pd.concat([make_patients(40).assign(nummer=np.arange(40))] * 60)
    with pytest.raises(InputError, match='folds.group = "nummer"'):
        load_frame(frame.assign(pulse=np.random.default_rng(1).normal(80, 10, 2400)))


def test_centre_with_its_own_attributes_is_a_variable():
    centre = np.arange(1200) % 30
    frame = make_patients(1200).assign(centre=centre, beds=centre * 37 % 101, teaching=centre * 7 % 3 == 0)
    assert "centre" in get_variable_names(load_frame(frame))


def test_repeats_of_a_named_identifier_form_groups():
    patient_ids = np.append(np.arange(159), 0)
    assert_same_partition(load_frame(make_patients().assign(patient_id=patient_ids)).group, patient_ids)


@pytest.mark.parametrize("is_outcome_repeated", [False, True])
def test_event_rows_are_rejected(is_outcome_repeated):
    patients = make_patients().assign(nummer=np.arange(160))
    baseline = patients.assign(age=patients["age"].mask(patients.index % 5 == 0))
    baseline = baseline if is_outcome_repeated else baseline.drop(columns="died")
    frame = pd.concat([baseline, patients[["nummer", "lvef", "died"]]]).sort_index()
    with pytest.raises(InputError, match="'nummer'.*'age', 'sex'.*one row per patient"):
        load_frame(frame)


def test_clean_tables_raise_no_alarm():
    assert [alarm for seed in range(40) if (alarm := find_false_alarm(seed))] == []


def test_small_centres_with_their_own_attributes_are_variables():
    centre = np.arange(1200) % 80
    frame = make_patients(1200).assign(centre=centre, beds=centre * 37 % 101, teaching=centre * 7 % 3 == 0)
    assert "centre" in get_variable_names(load_frame(frame))


@pytest.mark.parametrize("seed", range(5))
def test_identifier_has_priority_over_a_constant_measurement(seed):
    visits = make_visits(25, seed=seed)
    with pytest.raises(InputError, match='folds.group = "nummer"'):
        load_frame(visits.assign(nummer=visits.index))


def test_few_repeated_patients_require_a_group():
    patients = make_patients(100).assign(nummer=[f"K{index}" for index in range(100)])
    readmissions = patients.head(12).eval("lvef = lvef + 1").eval("creatinine = creatinine + 0.02")
    with pytest.raises(InputError, match='folds.group = "nummer"'):
        load_frame(pd.concat([patients, readmissions]))


def test_identifier_of_the_selected_visits_is_not_a_variable():
    visits = make_visits(40)
    frame = visits.assign(nummer=[f"K{index}" for index in visits.index], visit=np.arange(120) % 3)
    assert "nummer" not in get_variable_names(load_frame(frame, rows="visit == 0"))


@pytest.mark.filterwarnings("error")
def test_infinite_value_is_rejected_without_a_warning():
    with pytest.raises(InputError, match="'bmi' contains an infinite value"):
        load_frame(make_patients().assign(bmi=np.append(np.arange(159) % 40, np.inf)))
