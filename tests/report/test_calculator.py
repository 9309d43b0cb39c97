"""The calculator in Chromium."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import SEARCH_ONLY, make_context, make_table, run_in_process
from untrained_models import make_clinical_table, make_untrained_model

from sweep.model.final_model import Model
from sweep.model.performance import ModelPerformance
from sweep.report.calculator import format_event_name, render_calculator

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 560}
TABLE = make_clinical_table()
ENCODINGS = {
    "rich": {},
    "plain with flags": {"data": {"encoding": "plain", "missing_flags": True}, "grid": {"hidden": [0]}},
    "range": {
        "data": {"encoding": "range", "impute": "regression", "log": ["lab"], "rare_levels": 95},
        "grid": {"hidden": [[3, 2]]},
        "training": {"activation": "logistic"},
    },
}


@pytest.fixture(scope="module")
def model():
    columns = {"creatinine": {"label": "Serum creatinine", "unit": "mg/dL"}, "lvef": {"range": [5, 90]}}
    return make_untrained_model(TABLE, columns=columns)


@pytest.fixture
def open_calculator(page, tmp_path):
    def open_page(model, patient=None):
        (tmp_path / "calculator.html").write_text(render_calculator(model), encoding="utf-8")
        page.goto((tmp_path / "calculator.html").as_uri())
        if patient is not None:
            enter_patient(page, model, patient)

    return open_page


def enter_patient(page, model, patient):
    for index, variable in enumerate(model.variables):
        field, value = page.locator(f"#variable-{index}"), patient[variable.name]
        if variable.measured:
            field.fill("" if pd.isna(value) else str(value))
        elif variable.levels:
            field.select_option(label="unknown" if pd.isna(value) else value)
        else:
            field.select_option("" if pd.isna(value) else f"{value:g}")


def read_result(page, name="risk"):
    return float(page.get_attribute("#result", f"data-{name}") or "nan")


@pytest.mark.parametrize("name", ENCODINGS)
def test_calculator_equals_predict(page, open_calculator, name):
    study = {"grid": {"hidden": [4], "weight_decay": [0.2], "ensemble": [3]}, "bootstrap": {"samples": 30}}
    model = run_in_process(make_context(make_table(), SEARCH_ONLY, study, ENCODINGS[name]))[-1].get(Model)
    table = make_table(8, seed=2).assign(smoker=[0, 1, 1, 0, 1, 0, None, 1])
    table.loc[0, ["age", "lab"]], table.loc[1, ["age", "lab"]] = (110, 1), (2, 900)
    table.loc[2, ["age", "lab", "ward"]] = np.nan, 5, np.nan
    open_calculator(model)
    for (_, patient), expected in zip(table.iterrows(), model.predict(table).itertuples(), strict=True):
        enter_patient(page, model, patient)
        shown = [read_result(page, name) for name in ("risk", "low", "high")]
        assert shown == pytest.approx([expected.risk, expected.risk_low, expected.risk_high], abs=1e-5, nan_ok=True)
        assert f"{expected.risk:.1%}" in page.inner_text("#risk") or not 0.001 < expected.risk < 0.999


def test_calculator_classifies_values_as_predict_does(page, open_calculator, model):
    open_calculator(model, TABLE.iloc[0])
    for name, value, state in [
        *[("age", value, "invalid") for value in (-137, 999, "sixty")],
        ("creatinine", 88, "invalid"),
        ("creatinine", 4, "warning"),
        ("lvef", 90, "warning"),
        ("lvef", 91, "invalid"),
        ("lvef", 50, "known"),
    ]:
        table = TABLE.head(20).astype(object)
        table.loc[0, name] = value
        field = page.locator(f"#variable-{TABLE.columns.get_loc(name)}")
        field.fill(str(value))
        assert read_result(page) == pytest.approx(model.predict(table).at[0, "risk"], abs=1e-5, nan_ok=True)
        assert field.get_attribute("data-state") == state
        assert (name in page.inner_text("#warning")) == (state != "known")
        assert ("%" in page.inner_text("#result")) == (state != "invalid")
        field.fill(str(TABLE.at[0, name]))


def test_calculator_parses_decimal_commas(page, open_calculator, model):
    open_calculator(model, TABLE.iloc[0])
    for text, value in [("0,014", 0.014), (",05", 0.05), ("1,5", 1.5), (" 12. ", 12), ("1,234", None), ("1,2,3", None)]:
        page.fill("#variable-2", text)
        expected = np.nan if value is None else model.predict(TABLE.head(1).assign(crp=value)).at[0, "risk"]
        assert read_result(page) == pytest.approx(expected, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize(("unknown_count", "has_risk"), [(4, True), (5, False)])
def test_calculator_gives_no_risk_while_most_values_are_unknown(page, open_calculator, model, unknown_count, has_risk):
    open_calculator(model, TABLE.iloc[0].to_dict() | dict.fromkeys(TABLE.columns[:unknown_count]))
    assert ("%" in page.inner_text("#result")) == has_risk
    assert "Unknown: age, Serum creatinine, crp, lvef" in page.inner_text("#notes")


def test_reset_clears_fields_and_result(page, open_calculator, model):
    open_calculator(model, TABLE.iloc[0])
    page.focus("button")
    page.keyboard.press("Enter")
    assert set(page.eval_on_selector_all("input, select", "fields => fields.map(field => field.value)")) == {""}
    assert page.inner_text("#result") == "Enter a patient"


def test_form_has_labels_units_and_choices_for_codes(page, open_calculator):
    table = TABLE.assign(sex=TABLE["sex"].map({"Male": 1, "Female": 2}))
    open_calculator(make_untrained_model(table, columns={"creatinine": {"label": "Creatinine", "unit": "mg/dL"}}))
    assert page.get_by_label("Creatinine (mg/dL)").get_attribute("name") == "variable-1"
    assert page.get_by_label("sex").locator("option").all_inner_texts() == ["unknown", "1", "2"]


@pytest.mark.parametrize("auc_low", [0.49, 0.55])
def test_calculator_states_test_performance(page, open_calculator, model, auc_low):
    performance = ModelPerformance(300, 90, auc=0.6, auc_low=auc_low, auc_high=0.7, calibration_slope=0.83)
    open_calculator(replace(model, test_performance=performance))
    text = page.inner_text("#about")
    assert all(part in text for part in ("300 rows", f"0.60 (95% confidence interval {auc_low} to 0.70)", "0.83"))
    assert ("better than chance" in text) == (auc_low < 0.5)


def test_event_name_has_unit_of_horizon():
    table = TABLE.assign(followup=np.arange(300) % 97 + 1.0)
    model = make_untrained_model(table, time="followup", horizon=30, columns={"followup": {"unit": "days"}})
    assert format_event_name(model) == "died within 30 days"


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_result_neither_covers_focused_field_nor_moves_form(page, open_calculator, model, viewport):
    get_layout = "fields => fields.map(field => [field.offsetLeft, field.offsetTop])"
    is_focus_visible = """() => {
        const { left, top, bottom } = document.activeElement.getBoundingClientRect();
        return [top + 3, bottom - 3].every(y => document.elementFromPoint(left + 20, y) === document.activeElement);
    }"""
    page.set_viewport_size(viewport)
    open_calculator(model)
    layout = page.eval_on_selector_all("input, select", get_layout)
    page.focus("#variable-0")
    for key in ["Tab"] * 8 + ["Shift+Tab"] * 8:
        page.keyboard.type("999")
        page.keyboard.press(key)
        assert page.evaluate(is_focus_visible)
        assert page.eval_on_selector_all("input, select", get_layout) == layout
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
