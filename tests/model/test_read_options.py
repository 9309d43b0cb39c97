import numpy as np
import pandas as pd
import pytest
from untrained_models import make_clinical_table, make_untrained_model

TABLE = make_clinical_table(120)


def assert_same_risks(model, path, table):
    """Assert that the file `path`, a plain export of `table` and `table` itself give equal risks."""
    expected = model.predict_risk(np.column_stack([encode_column(table, variable) for variable in model.variables]))
    plain_path = path.with_name("plain.csv")
    table[table.columns[::-1]].to_csv(plain_path, index=False)
    for source in (path, plain_path, table):
        np.testing.assert_allclose(model.predict(source)["risk"], expected, rtol=1e-12)


def encode_column(table, variable):
    return table[variable.name].map(variable.levels.index) if variable.levels else table[variable.name]


def test_predict_inherits_decimal_mark(tmp_path):
    table = pd.DataFrame({"cost": np.random.default_rng(0).integers(1000, 9000, 120) | 1, "died": TABLE["died"]})
    table.assign(cost=table["cost"].map("{:,}".format).str.replace(",", ".")).to_csv(
        tmp_path / "costs.tsv", sep="\t", index=False
    )
    assert_same_risks(make_untrained_model(tmp_path / "costs.tsv", decimal=","), tmp_path / "costs.tsv", table)


def test_predict_prefers_decimal_mark_of_file(tmp_path):
    table = TABLE.assign(creatinine=(TABLE["creatinine"] + 0.001).round(3))
    table.to_csv(tmp_path / "table.csv", sep=";", decimal=",", index=False)
    assert_same_risks(make_untrained_model(tmp_path / "table.csv", decimal=","), tmp_path / "table.csv", table)


@pytest.mark.parametrize("name", ["sex", "пол"])
def test_predict_inherits_text_encoding(tmp_path, name):
    table = TABLE.replace({"Male": "муж", "Female": "жен"}).rename(columns={"sex": name})
    table.to_csv(tmp_path / "table.csv", index=False, encoding="cp1251")
    model = make_untrained_model(tmp_path / "table.csv", text_encoding="cp1251")
    assert_same_risks(model, tmp_path / "table.csv", table)


def test_predict_inherits_names_for_file_without_header(tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False, header=False)
    assert_same_risks(make_untrained_model(tmp_path / "table.csv", names=list(TABLE)), tmp_path / "table.csv", TABLE)


def test_predict_inherits_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as writer:
        TABLE.head(20).to_excel(writer, sheet_name="raw", index=False)
        TABLE.to_excel(writer, sheet_name="clean", index=False)
    assert_same_risks(make_untrained_model(tmp_path / "table.xlsx", sheet="clean"), tmp_path / "table.xlsx", TABLE)
    notes = make_untrained_model(TABLE).predict(tmp_path / "table.xlsx").attrs["notes"]
    assert any("clean" in note and "raw" in note for note in notes)


@pytest.mark.parametrize("header", ["Patient Id", "patient-id", "PatientID"])
def test_predict_finds_identifier_under_other_spelling(header):
    identifiers = [f"P{index}" for index in range(len(TABLE))]
    model = make_untrained_model(TABLE.assign(patient_id=identifiers), id="patient_id")
    assert model.predict(TABLE.assign(**{header: identifiers}))["patient_id"].tolist() == identifiers
