import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from sweep.config.encoding import EncodingSettings
from sweep.data.cohort import Variable
from sweep.preprocessing.encoder import Encoder, fit_encoder
from sweep.records import from_dict, to_dict

VARIABLES = (Variable("lab"), Variable("flag"), Variable("ward", ("a", "b", "c", "d")))
VALUES = np.array([[1, 0, 0], [2, 0, 1], [4, 1, 1], [50, 0, 2], [np.nan, np.nan, np.nan]], float)


def fit_example_encoder(values=VALUES, variables=VARIABLES, **options):
    return fit_encoder(variables, values, EncodingSettings(**options))


def test_encoder_imputes_lower_median_or_mode():
    np.testing.assert_array_equal(
        fit_example_encoder().transform(VALUES[-1:]), fit_example_encoder().transform(np.array([[2.0, 0, 1]]))
    )


def test_encoder_maps_unseen_level_to_mode():
    np.testing.assert_array_equal(*fit_example_encoder().transform(np.array([[1.0, 0, 3], [1, 0, 1]])))


def test_encoder_adds_missing_indicator_when_enabled():
    missing, entered = fit_example_encoder(missing_flags=True).transform(np.array([[np.nan, 0, 1], [2, 0, 1]]))
    assert np.count_nonzero(missing != entered) == 1


def test_plain_encoding_matches_standard_scaler():
    imputed = np.array([[1, 2, 4, 50, 14.25], [0, 0, 1, 0, 0], [1, 0, 0, 0, 0], [0, 1, 1, 0, 1], [0, 0, 0, 1, 0]]).T
    np.testing.assert_allclose(
        fit_example_encoder(encoding="plain").transform(VALUES), StandardScaler().fit_transform(imputed), atol=1e-6
    )


def test_range_encoding_scales_logarithm():
    inputs = fit_example_encoder(encoding="range", log=["LAB"]).transform(VALUES[:4])
    np.testing.assert_allclose(inputs[:, 0] - inputs[0, 0], 2 * np.log([1, 2, 4, 50]) / np.log(50), atol=1e-6)


def test_encoder_pools_rare_levels():
    inputs = fit_example_encoder(encoding="range", rare_levels=2).transform(VALUES[:4])
    assert inputs.shape[1] == 3
    assert inputs[0, 2] == inputs[3, 2] != inputs[1, 2]


def test_regression_imputation_matches_least_squares():
    random = np.random.default_rng(0)
    values = random.normal(size=(5000, 4))
    values[:, 0] += 2 * values[:, 1] - values[:, 2]
    values[:, 3] = values[:, 3] > 0.8
    values[:50, [0, 3]] = np.nan
    imputed = fit_example_encoder(values, list(map(Variable, "abcd")), impute="regression").impute(values)
    expected = LinearRegression().fit(values[50:, 1:3], values[50:, 0]).predict(values[:50, 1:3])
    np.testing.assert_allclose(imputed[0, :50], expected, atol=0.03)
    assert imputed[3, 0] == pytest.approx(values[50:, 3].mean())


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e12, 1e12).map(lambda x: round(x, 9)) | st.just(np.nan), min_size=1, max_size=40),
    st.sampled_from(["rich", "plain", "range"]),
)
def test_encoder_round_trip_gives_finite_centered_inputs(column, kind):
    values = np.array(column)[:, None]
    encoder = fit_example_encoder(values, [Variable("x")], encoding=kind)
    inputs = encoder.transform(values)
    assert np.isfinite(inputs).all()
    np.testing.assert_allclose(inputs.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_array_equal(
        from_dict(Encoder, json.loads(json.dumps(to_dict(encoder)))).transform(values), inputs
    )


def test_rich_encoding_bounds_extreme_values():
    assert np.abs(fit_example_encoder().transform(np.array([[1e30, 1e30, 0], [-1e30, -5, 0]]))).max() < 3


@pytest.mark.parametrize("options", [{}, {"encoding": "plain", "missing_flags": True}, {"impute": "regression"}])
def test_transform_variable_equals_transform_bitwise(options):
    random = np.random.default_rng(0)
    variables = (*VARIABLES, Variable("constant"), Variable("age"))
    lab = random.normal(size=60)
    base = np.c_[lab, random.integers(2, size=60), random.integers(4, size=60), np.ones(60), lab + random.random(60)]
    base[random.random(base.shape) < 0.2] = np.nan
    encoder = fit_example_encoder(base, variables, **options)
    filled = encoder.fill_missing(base)
    inputs = encoder.transform(filled, np.float64)
    for index, column in enumerate(filled.T):
        np.testing.assert_array_equal(encoder.transform_variable(index, column), inputs[:, encoder.get_span(index)])


@pytest.mark.parametrize(("default", "expected"), [(False, [True, False, False]), (True, [False, True, True])])
def test_column_missing_flag_overrides_default(default, expected):
    encoder = fit_example_encoder(missing_flags=default, columns={"Lab": {"missing_flag": not default}})
    assert encoder.has_missing_indicator == expected
