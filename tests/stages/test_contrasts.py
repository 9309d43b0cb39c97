from itertools import permutations

import numpy as np
import pytest
from support import make_context, make_table

from sweep.data.cohort import Variable
from sweep.networks.ensembles import Ensembles
from sweep.networks.layout import Layout
from sweep.preprocessing.encoder import fit_encoder
from sweep.stages import collinearity
from sweep.stages.contrasts import compute_log_odds_ratios, compute_network_log_odds_ratios, list_contrasts


@pytest.mark.parametrize("hidden", [(), (3,), (4, 2)])
@pytest.mark.parametrize("missing_flags", [False, True])
def test_network_odds_ratios_match_full_predictions(hidden, missing_flags):
    context, random = make_context(make_table(), {"data": {"missing_flags": missing_flags}}), np.random.default_rng(0)
    variables, values = context.cohort.variables, context.cohort.values
    encoder = fit_encoder(variables, values, context.study.data)
    layout = Layout(encoder.input_count, hidden)
    weights = random.normal(scale=0.5, size=(3, 2, layout.weight_count))
    ensembles = Ensembles(layout, "tanh", weights, 0.2, 1.3, random.normal(size=encoder.input_count))
    contrasts = list_contrasts(variables, values, np.arange(len(values)))
    expected = compute_log_odds_ratios(
        lambda rows: ensembles.predict_risks(encoder.transform(rows, np.float64)), values, contrasts
    )
    np.testing.assert_allclose(
        compute_network_log_odds_ratios(ensembles, encoder, values, contrasts), expected, atol=1e-8
    )


@pytest.mark.parametrize("seed", range(5))
def test_collinearity_screening_finds_every_determined_pair(seed):
    random = np.random.default_rng(seed)
    values = random.integers(6, size=(400, 8)).astype(float)
    values[:, 1], values[:, 3], values[:, 5] = values[:, 0] > 3, values[:, 2] % 3, values[:, 4]
    values[seed, 5] = (values[seed, 4] + 1) % 6
    values[10:][random.random((390, 8)) < 0.1] = np.nan
    variables = [Variable(f"x{index}", tuple("abcdef")) for index in range(8)]
    codes = np.nan_to_num(values, nan=-1).astype(int).T
    pairs = [pair for pair in permutations(range(8), 2) if collinearity._is_determined(*codes[list(pair)])]
    assert pairs == [(0, 1), (2, 3)]
    assert collinearity.find_collinear_variables(variables, values) == ["x1", "x0", "x3", "x2", "", "", "", ""]
