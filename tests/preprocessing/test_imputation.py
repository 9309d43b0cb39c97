import numpy as np
import pytest

from sweep.config.encoding import EncodingSettings
from sweep.data.cohort import Variable
from sweep.preprocessing import imputation
from sweep.preprocessing.encoder import fit_encoder


@pytest.mark.parametrize("row_count", [15, 300])
def test_conjugate_gradients_match_direct_regression(monkeypatch, row_count):
    random = np.random.default_rng(0)
    values = (random.normal(size=(row_count, 20)) + random.normal(size=(row_count, 1))) * np.geomspace(0.01, 100, 20)
    values[random.random(values.shape) < np.linspace(0, 0.5, 20)] = np.nan
    arguments = ([Variable(f"x{index}") for index in range(20)], values, EncodingSettings(impute="regression"))
    expected = fit_encoder(*arguments).imputation_coefficients
    monkeypatch.setattr(imputation, "MAX_DIRECT_TARGETS", 0)
    np.testing.assert_allclose(fit_encoder(*arguments).imputation_coefficients, expected, rtol=1e-7, atol=1e-12)
