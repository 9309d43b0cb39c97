import numpy as np
import pandas as pd
import pytest
from final_folds import run_final_fold
from scipy.special import expit
from support import make_context, make_table

from sweep.model.final_model import Model
from sweep.model.missing import encode_draws
from sweep.workflow.splits import SplitId

LOGISTIC = {"grid": {"hidden": [0]}, "bootstrap": {"samples": 100}}
MULTIPLE = {"data": {"impute": "multiple"}}


def make_correlated_table(row_count=2000):
    """`male` has no effect of its own, but shifts `marker` and `smoker`, which have."""
    random = np.random.default_rng(0)
    male = random.random(row_count) < 0.5
    marker = np.exp(0.5 * (random.normal(size=row_count) + male))
    smoker = random.random(row_count) < 0.15 + 0.4 * male
    died = random.random(row_count) < expit(-2 + 2.5 * np.log(marker) + smoker)
    return pd.DataFrame(
        {"male": male.astype(int), "marker": marker, "smoker": smoker.astype(int), "died": died.astype(int)}
    )


@pytest.fixture(scope="module", params=["posterior", "percentile"])
def model(request):
    return run_final_fold(make_correlated_table(), LOGISTIC, {"bootstrap": {"method": request.param}}).get(Model)


def test_risk_given_only_sex_is_that_sex_event_rate(model):
    risks = model.predict_risk(np.array([[0, np.nan, np.nan], [1, np.nan, np.nan]]))
    np.testing.assert_allclose(risks, make_correlated_table().groupby("male")["died"].mean(), atol=0.03)


def test_missing_value_widens_the_interval(model):
    bounds = model.predict_with_interval(np.array([[1, 1.3, 0], [1, np.nan, 0]]))
    complete_width, incomplete_width = bounds["risk_high"] - bounds["risk_low"]
    assert incomplete_width > 3 * complete_width


def test_posterior_covers_true_risk_when_strongest_predictor_is_missing():
    model, table = run_final_fold(make_correlated_table(), LOGISTIC).get(Model), make_correlated_table()[:500]
    predictions = model.predict(table.assign(marker=np.nan))
    risks = expit(-2 + 2.5 * np.log(table["marker"]) + table["smoker"])
    assert 0.92 < risks.between(predictions["risk_low"], predictions["risk_high"]).mean() < 0.99


def test_encode_draws_equals_transform_of_each_draw():
    table = make_table()
    model = run_final_fold(table, {"grid": {"hidden": [0]}}).get(Model)
    values = make_context(table).cohort.values[:30]
    values[np.random.default_rng(0).random(values.shape) < 0.3] = np.nan
    draws = model.sampler.draw_values(values)
    expected = model.encoder.transform(np.concatenate(draws), np.float64)
    np.testing.assert_array_equal(np.concatenate(encode_draws(model.encoder, values, draws)), expected)


@pytest.mark.parametrize("impute", ["typical", "multiple"])
def test_missingness_does_not_predict_the_outcome(impute):
    random = np.random.default_rng(0)
    died = random.random(3000) < 0.2
    marker = np.where(died & (random.random(3000) < 0.6), np.nan, random.integers(5, size=3000))
    table = pd.DataFrame({"marker": marker, "age": random.normal(size=3000), "died": died.astype(int)})
    model = run_final_fold(
        table[:2000], {"grid": {"hidden": [4]}, "data": {"impute": impute, "allow": ["marker"]}}
    ).get(Model)
    risks = model.predict(table[2000:].assign(marker=np.nan))["risk"]
    # Every training row without `marker` had the event.
    assert risks.mean() == pytest.approx(table["died"].mean(), abs=0.03)


def test_multiple_imputation_weights_add_up_to_one_for_each_row():
    training = make_context(make_table(), MULTIPLE).get_split(SplitId(0), range(5)).training
    assert len(training.rows) > len(set(training.rows))
    np.testing.assert_allclose(pd.Series(training.sample_weights).groupby(training.rows).sum(), 1)


def test_multiple_imputation_fills_only_missing_cells():
    context = make_context(make_table(), MULTIPLE)
    training = context.get_split(SplitId(0), range(5)).training
    observed = context.cohort.values[training.rows]
    assert np.isfinite(training.values).all()
    np.testing.assert_array_equal(np.where(np.isnan(observed), np.nan, training.values), observed)


def test_multiple_imputation_ignores_outcome_and_test_rows():
    context, changed = (make_context(make_table(), MULTIPLE) for _ in range(2))
    changed.cohort.values[changed.folds.get_rows(0)[1], :3] *= 2
    changed.cohort.outcome[:] = changed.cohort.outcome[::-1]
    np.testing.assert_array_equal(
        *(item.get_split(SplitId(0), range(5)).training.values for item in (context, changed))
    )
