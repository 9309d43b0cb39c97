import numpy as np
import pytest

from sweep.data.cohort import Variable
from sweep.preprocessing import conditional
from sweep.preprocessing.conditional import fit_conditional_sampler
from sweep.records import to_dict

LEVEL_COUNT = 30
VARIABLES = [
    Variable("first"),
    Variable("second"),
    Variable("binary"),
    Variable("site", tuple(f"site {index}" for index in range(LEVEL_COUNT + 1))),
]


def draw_values(row_count=4000):
    random = np.random.default_rng(0)
    first, noise = random.normal(size=(2, row_count))
    binary = random.random(row_count) < 0.4
    site = np.where(binary & (random.random(row_count) < 0.5), 3, random.integers(LEVEL_COUNT, size=row_count))
    return np.column_stack([first, np.exp(0.8 * first + 0.6 * noise), binary, site])


@pytest.fixture(scope="module")
def sampler():
    return fit_conditional_sampler(VARIABLES, draw_values())


def test_sampler_matches_conditional_normal_distribution(sampler):
    draws = np.log(sampler.draw_values(np.array([[1.0, np.nan, 0, 3]]))[0, :, 1])
    assert (draws.mean(), draws.std()) == pytest.approx((0.8, 0.6), abs=0.05)


def test_sampler_preserves_correlation_between_missing_values(sampler):
    draws = sampler.draw_values(np.array([[np.nan, np.nan, 0, 0]]))[0]
    assert np.corrcoef(draws[:, 0], np.log(draws[:, 1]))[0, 1] == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(("binary", "expected"), [(0, 1 / LEVEL_COUNT), (1, 0.5 + 0.5 / LEVEL_COUNT)])
def test_sampler_matches_conditional_level_frequency(sampler, binary, expected):
    sites = sampler.draw_values(np.array([[0, 1, binary, np.nan]]))[0, :, 3]
    assert np.mean(sites == 3) == pytest.approx(expected, abs=0.04)


def test_sampler_treats_unseen_level_as_missing(sampler):
    unseen, missing = sampler.draw_values(np.array([[0, 1, 1, LEVEL_COUNT], [0, 1, 1, np.nan]]))
    np.testing.assert_array_equal(unseen, missing)


def test_draws_do_not_depend_on_other_rows(sampler):
    values = draw_values(40)
    values[np.random.default_rng(1).random(values.shape) < 0.4] = np.nan
    expected = np.concatenate([sampler.draw_values(row[None]) for row in values])
    np.testing.assert_allclose(sampler.draw_values(values), expected, rtol=1e-9)


def test_fit_recovers_correlation_from_incomplete_rows():
    values = draw_values()
    values[np.random.default_rng(1).random(values.shape) < 0.4] = np.nan
    new_values = draw_values(100)
    new_values[:, :2] = [1, np.nan]
    draws = fit_conditional_sampler(VARIABLES, values).draw_values(new_values)
    assert np.log(draws[:, :, 1]).mean() == pytest.approx(0.8, abs=0.05)


def test_sampler_does_not_depend_on_row_order():
    values = draw_values(500)
    actual, expected = (fit_conditional_sampler(VARIABLES, rows) for rows in (values[::-1], values))
    assert to_dict(actual.blocks[0])["marginals"] == to_dict(expected.blocks[0])["marginals"]
    np.testing.assert_allclose(actual.blocks[0].precision, expected.blocks[0].precision, atol=1e-9)


def test_wide_table_is_modelled_in_blocks(monkeypatch):
    monkeypatch.setattr(conditional, "MAX_BLOCK_SCORES", 3)
    sampler = fit_conditional_sampler(VARIABLES, draw_values())
    assert len(sampler.blocks) > 1
    assert np.isfinite(sampler.draw_values(np.full((1, 4), np.nan))).all()
