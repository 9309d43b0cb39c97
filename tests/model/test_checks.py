import numpy as np
import pandas as pd
import pytest
from untrained_models import make_clinical_table, make_untrained_model

from sweep import InputError


@pytest.fixture(scope="module")
def model():
    return make_untrained_model(make_clinical_table())


@pytest.fixture
def table():
    return make_clinical_table().head(100).astype(object)


def test_predict_has_empty_warning_for_clean_rows(model, table):
    predictions = model.predict(table)
    assert list(predictions) == ["risk", "warning"]
    assert set(predictions["warning"]) == {""}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("age", value) for value in (-5, 999, 250, "old", np.inf)],
        *[("creatinine", value) for value in (88, -1, "<0.2")],
        ("lvef", 0.55),
        ("diabetes", 2),
        ("diabetes", 0.5),
        ("sex", 2),
    ],
)
def test_predict_gives_no_risk_for_invalid_value(model, table, name, value):
    expected = model.predict(table)
    table.loc[3, name] = value
    predictions = model.predict(table)
    assert np.isnan(predictions.at[3, "risk"])
    assert predictions.at[3, "warning"].startswith(f"{name} = {value} is invalid")
    pd.testing.assert_frame_equal(predictions.drop(3), expected.drop(3))
    assert np.isnan(model.encode(table)).any(axis=1).nonzero()[0].tolist() == [3]


@pytest.mark.parametrize(("name", "value"), [("age", 110), ("creatinine", 7.5), ("crp", 900), ("crp", 0), ("lvef", 8)])
@pytest.mark.parametrize("row_count", [1, 100])
def test_predict_warns_about_true_outlier(model, table, name, value, row_count):
    table.loc[0, name] = value
    prediction = model.predict(table.head(row_count)).iloc[0]
    assert 0 < prediction["risk"] < 1
    assert prediction["warning"].startswith(f"{name} = {value} is outside the training range")


def test_warning_names_missing_values_and_new_levels(model, table):
    table.loc[0, ["age", "sex", "ward"]] = None, None, "south"
    predictions = model.predict(table)
    assert predictions.at[0, "warning"] == "ward = south is a new level, read as missing; missing: age, sex"
    table.loc[0, "ward"] = None
    assert predictions.at[0, "risk"] == model.predict(table).at[0, "risk"]


UNIT_FACTORS = [("creatinine", 88.4), ("lvef", 0.01), ("age", 12), ("age", 365)]


@pytest.mark.parametrize(("name", "factor"), [*UNIT_FACTORS, ("weight", 2.2), ("crp", 100), ("crp", 0.01)])
def test_predict_rejects_other_unit(model, table, name, factor):
    with pytest.raises(InputError, match=f"'{name}'.*another unit.*data.columns.{name}.range"):
        model.predict(table.assign(**{name: table[name] * factor}))


@pytest.mark.parametrize(("name", "factor"), UNIT_FACTORS)
def test_predict_rejects_other_unit_in_one_row(model, table, name, factor):
    with pytest.raises(InputError, match=f"'{name}'"):
        model.predict(table.assign(**{name: table[name] * factor}).head(1))


def test_predict_rejects_fractions_within_range_of_percentages():
    table = make_clinical_table().assign(stenosis=np.random.default_rng(1).integers(0, 100, 300))
    with pytest.raises(InputError, match="'stenosis'"):
        make_untrained_model(table).predict(table.assign(stenosis=table["stenosis"] / 100))


@pytest.mark.parametrize(
    ("name", "recoding"),
    [
        ("diabetes", {0: 2}),
        ("diabetes", {0: 1, 1: 2}),  # few rows are invalid, but every other row would be misread
        ("sex", {"Male": 1, "Female": 2}),
        ("sex", {"Female": "Woman"}),
        ("nyha", {1: 0, 2: 1, 3: 2, 4: 3}),
        ("nyha", {1: 2, 2: 3, 3: 4, 4: 5}),
    ],
)
def test_predict_rejects_other_coding(model, table, name, recoding):
    with pytest.raises(InputError, match=f"'{name}'.*coding"):
        model.predict(table.replace({name: recoding}))


def test_predict_rejects_shifted_category_codes(table):
    model = make_untrained_model(make_clinical_table(), categorical=["nyha"])
    with pytest.raises(InputError, match=r"'nyha'.*coding"):
        model.predict(table.assign(nyha=table["nyha"] - 1))


def test_predict_reads_checked_and_unchecked_as_one_and_zero(model, table):
    checkboxes = table.replace({"diabetes": {0: "Unchecked", 1: "Checked"}})
    pd.testing.assert_frame_equal(model.predict(checkboxes), model.predict(table))


@pytest.mark.parametrize("severity", [-1.5, 0, 1, 2])
def test_predict_accepts_shifted_case_mix(severity):
    for seed in range(5):
        model = make_untrained_model(make_clinical_table(150, seed))
        for row_count in (12, 300):
            assert model.predict(make_clinical_table(row_count, seed + 100, severity))["risk"].notna().mean() > 0.9


def test_stated_range_narrows_valid_values(table):
    model = make_untrained_model(make_clinical_table(), columns={"Age": {"range": [18, 105]}})
    table.loc[:1, "age"] = 105, 106
    assert model.predict(table)["risk"][:2].isna().tolist() == [False, True]


def test_stated_range_accepts_extreme_cohort(model, table):
    dialysis = table.assign(creatinine=table["creatinine"] * 8)
    with pytest.raises(InputError):
        model.predict(dialysis)
    assert model.predict(dialysis, columns={"creatinine": {"range": [0.1, 30]}})["risk"].notna().all()


def test_column_missing_code_applies_to_new_table(table):
    model = make_untrained_model(make_clinical_table(), columns={"age": {"missing": [999]}})
    table.loc[0, "age"] = 999
    assert model.predict(table).at[0, "warning"] == "missing: age"


def test_column_is_judged_over_all_chunks(model, table, tmp_path, monkeypatch):
    monkeypatch.setattr("sweep.data.readers.delimited.BLOCK_BYTES", 512)
    table.loc[:29, "creatinine"] *= 88.4
    table.to_csv(tmp_path / "new.csv", index=False)
    assert model.predict(tmp_path / "new.csv")["risk"].isna().tolist() == [True] * 30 + [False] * 70


def test_predict_rejects_other_unit_in_mostly_zero_column():
    table = make_clinical_table()
    table = table.assign(dose=table["weight"].where(table.index % 4 == 0, 0))
    with pytest.raises(InputError, match="'dose'"):
        make_untrained_model(table).predict(table.assign(dose=table["dose"] * 1000))


def test_predict_rejects_other_unit_in_a_few_rows(model, table):
    with pytest.raises(InputError, match="'creatinine'.*another unit"):
        model.predict(table.head(4).assign(creatinine=[9.2, 9.5, 9.8, 9.4]))


def test_predict_gives_a_risk_to_one_row_with_a_new_level(model, table):
    prediction = model.predict(table.head(1).assign(ward="south")).iloc[0]
    assert 0 < prediction["risk"] < 1
    assert prediction["warning"] == "ward = south is a new level, read as missing"


def test_predict_rejects_one_row_with_another_spelling_of_two_levels(model, table):
    with pytest.raises(InputError, match="'sex'.*coding"):
        model.predict(table.head(1).assign(sex="M"))
