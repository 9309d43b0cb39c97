"""Missing codes, plausible ranges and the other keys of `[data.columns.NAME]`."""

import numpy as np
import pytest
from cohort_tables import draft_and_load, get_variable_names, load_frame, make_patients

from sweep.config.study import parse_study
from sweep.data.checks.missing_codes import find_missing_codes
from sweep.errors import InputError

random = np.random.default_rng(0)
AGES = random.integers(35, 90, 300)
SKEWED = np.exp(random.normal(2.5, 1, 300)).round()
CODED = make_patients().assign(lvef=lambda frame: frame["lvef"].mask(frame.index % 10 == 0, 999))
SPARSE = make_patients().assign(stage=np.resize(["I", "II", "II"] + [None] * 11, 160))


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (AGES, [999]),
        (AGES, [997, 998, 999, 999]),
        (AGES, [-1]),
        (AGES, [-99, 9999]),
        (AGES, [99] * 12),
        (AGES / 30, [99.9] * 2),
        (AGES % 2, [9]),
        (AGES % 2, [-1] * 9),
        (AGES % 5 + 1, [8, 9] * 10),
        (AGES % 4 + 1, [-1] * 20),
        (SKEWED, [-9] * 3),
        (SKEWED, [9999]),
        (AGES - 60, [-999]),
    ],
)
def test_find_missing_codes_returns_isolated_codes(values, codes):
    assert find_missing_codes(np.append(values, [*codes, np.nan])) == sorted(set(codes))


@pytest.mark.parametrize(
    ("values", "extra"),
    [
        (AGES, [99]),
        (AGES, [140]),
        (SKEWED, [4200]),
        (SKEWED * 5, [999]),
        (AGES / 30, [9.9]),
        (AGES % 12 + 87, [99] * 80),
        (AGES % 3 - 1, []),
        (AGES % 2 * 2 - 1, []),
        (AGES, [0] * 50),
        (AGES % 5, [9]),
        (AGES % 2 + 1, [-2, -1] * 50),
        ([3, 5, 5], [8] * 6 + [9] * 21),
        (np.arange(45, 95), [99] * 8),
        (np.arange(100, 9000, 200), [9999] * 12),
    ],
)
def test_find_missing_codes_accepts_real_values(values, extra):
    assert find_missing_codes(np.append(values, extra).astype(float)) == []


@pytest.mark.parametrize("keys", [{}, {"scores": ["lvef"]}, {"time": "lvef", "horizon": 40}])
def test_missing_code_requires_a_decision(keys):
    with pytest.raises(InputError, match="'lvef' holds 999 in 16 row.*data.columns.lvef.missing"):
        load_frame(CODED, **keys)


@pytest.mark.parametrize("keys", [{"columns": {"lvef": {"missing": []}}}, {"columns": {"lvef": {"range": [0, 1000]}}}])
def test_missing_code_can_be_declared_real(keys):
    assert load_frame(CODED, **keys).values[:, 3].max() == 999


def test_column_missing_applies_to_that_column_only():
    cohort = load_frame(CODED, columns={"LVEF": {"missing": [999, 50]}})
    np.testing.assert_array_equal(np.isnan(cohort.values[:, 3]), CODED["lvef"].isin([999, 50]))
    np.testing.assert_array_equal(cohort.values[:, 0], CODED["age"])


def test_init_declares_missing_codes(tmp_path):
    study, cohort = draft_and_load(tmp_path, CODED.rename(columns={"lvef": 'EF "%".1'}))
    assert study.data.columns['EF "%".1'].missing == [999]
    assert np.nanmax(cohort.values[:, 3]) == 69


def test_range_rejects_a_value_outside_it():
    with pytest.raises(InputError, match=r"data.columns.lvef.range \(5 to 90\) in 16 row.*data row 1 with 999"):
        load_frame(CODED, columns={"lvef": {"range": [5, 90]}})


def test_range_ignores_excluded_rows():
    assert len(load_frame(CODED, rows="lvef < 100", columns={"lvef": {"range": [5, 90]}}).outcome) == 144


def test_variable_carries_its_label_and_unit():
    variable = load_frame(make_patients(), columns={"age": {"label": "Age at surgery", "unit": "years"}}).variables[0]
    assert (variable.label, variable.unit) == ("Age at surgery", "years")


def test_columns_rejects_an_unknown_name():
    with pytest.raises(InputError, match="data.columns names 'agee'.*Did you mean 'age'"):
        load_frame(make_patients(), columns={"agee": {"unit": "years"}})


def test_study_error_names_the_column_key():
    with pytest.raises(InputError, match="data.columns.age.range: should be"):
        parse_study({"data": {"path": "t.csv", "outcome": "died", "columns": {"age": {"range": [110, 18]}}}})


def test_study_keeps_the_path_of_an_unknown_user(tmp_path):
    study = parse_study({"data": {"path": "~nouser/t.csv", "outcome": "died"}}, tmp_path)
    assert study.data.path == str(tmp_path / "~nouser" / "t.csv")


def test_mostly_missing_category_requires_a_decision():
    with pytest.raises(InputError, match="'stage' is 78% missing.*data.columns.stage.missing_flag"):
        load_frame(SPARSE)


@pytest.mark.parametrize("missing_flag", [True, False])
def test_missing_flag_keeps_a_mostly_missing_category(missing_flag):
    assert "stage" in get_variable_names(load_frame(SPARSE, columns={"stage": {"missing_flag": missing_flag}}))


def test_init_excludes_a_mostly_missing_category(tmp_path):
    assert draft_and_load(tmp_path, SPARSE)[0].data.exclude == ["stage"]


def test_mostly_missing_yes_no_column_requires_a_decision():
    with pytest.raises(InputError, match="'stage' is 78% missing.*missing_flag"):
        load_frame(SPARSE.replace({"stage": {"I": "yes", "II": "no"}}))
