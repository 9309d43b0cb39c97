"""The calculator's `predict` against the model's, on rows with many missing values."""

from dataclasses import replace

import numpy as np
import pytest
from final_folds import run_final_fold
from support import make_context, make_table

from sweep.model.final_model import Model
from sweep.preprocessing import conditional
from sweep.report.calculator import render_calculator

STUDIES = {
    "posterior": {},
    "percentile": {"bootstrap": {"method": "percentile"}},
    "flags": {"data": {"missing_flags": True, "impute": "regression", "log": ["lab"]}},
}


@pytest.mark.parametrize("name", STUDIES)
def test_calculator_integrates_missing_values_as_the_model_does(page, tmp_path, monkeypatch, name):
    monkeypatch.setattr(conditional, "MAX_BLOCK_SCORES", 8)
    random = np.random.default_rng(0)
    table = make_table(500).assign(site=[f"site {index}" for index in random.integers(22, size=500)])
    study = {"grid": {"hidden": [3], "weight_decay": [1], "ensemble": [2]}, "bootstrap": {"samples": 70}}
    model = run_final_fold(table, study, STUDIES[name]).get(Model)
    skip_weights = random.normal(scale=0.3, size=model.encoder.input_count)
    model = replace(
        model,
        ensemble=replace(model.ensemble, skip_weights=skip_weights),
        bootstrap=model.bootstrap and replace(model.bootstrap, skip_weights=skip_weights),
    )
    values = make_context(table).cohort.values[:30]
    values[random.random(values.shape) < np.linspace(0, 1, 30)[:, None]] = np.nan
    (tmp_path / "calculator.html").write_text(render_calculator(model), encoding="utf-8")
    page.goto((tmp_path / "calculator.html").as_uri())
    actual = page.evaluate("rows => rows.map(row => Object.values(predict(row)))", values.tolist())
    np.testing.assert_allclose(actual, np.array([*model.predict_with_interval(values).values()]).T, atol=1e-5)
