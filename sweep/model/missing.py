"""Risks of rows with missing values: the mean risk over draws of those values given the known ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from sweep.data.cohort import Variable
from sweep.networks.ensembles import Ensembles
from sweep.preprocessing.conditional import DRAW_COUNT, ConditionalSampler, fit_conditional_sampler
from sweep.preprocessing.encoder import Encoder

CELLS_PER_CHUNK = 2**22
BISECTION_STEPS = 24


def split_rows(row_indices: np.ndarray, cells_per_row: int) -> list[np.ndarray]:
    """Split `row_indices` into chunks of at most `CELLS_PER_CHUNK` cells, and at least one row."""
    size = max(1, CELLS_PER_CHUNK // max(cells_per_row, 1))
    return [row_indices[start : start + size] for start in range(0, len(row_indices), size)]


def find_incomplete(sampler: ConditionalSampler | None, values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of `values` (row, variable) for which `sampler` draws values."""
    return np.zeros(len(values), bool) if sampler is None else sampler.find_missing(values).any(axis=1)


def iterate_draws(
    sampler: ConditionalSampler | None, values: np.ndarray, cells_per_draw: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield chunks of row indices of `values` (row, variable), each with its draws of shape (row, draw, variable).

    A complete row has one draw, which is the row itself. So has every row if `sampler` is None. `cells_per_draw` is
    the memory that the caller needs for one draw, and sets the chunk size.
    """
    is_incomplete = find_incomplete(sampler, values)
    for rows in split_rows(np.flatnonzero(~is_incomplete), cells_per_draw):
        yield rows, values[rows, None]
    for rows in split_rows(np.flatnonzero(is_incomplete), DRAW_COUNT * cells_per_draw):
        assert sampler is not None
        yield rows, sampler.draw_values(values[rows])


def encode_draws(encoder: Encoder, values: np.ndarray, draws: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Return the inputs of `draws` (row, draw, variable) of `values` (row, variable), of shape (row, draw, input).

    A variable with a missing-value indicator stays missing, since the network has learnt that case directly.
    """
    inputs = np.repeat(encoder.transform(values, dtype)[:, None], draws.shape[1], axis=1)
    is_drawn = (draws != values[:, None]).any(axis=1) & ~(np.isnan(values) & encoder.has_missing_indicator)
    for variable in np.flatnonzero(is_drawn.any(axis=0) & (draws.shape[1] > 1)).tolist():
        rows = np.flatnonzero(is_drawn[:, variable])
        drawn_inputs = encoder.transform_variable(variable, draws[rows, :, variable].ravel())
        inputs[rows, :, encoder.get_span(variable)] = drawn_inputs.reshape(len(rows), draws.shape[1], -1)
    return inputs


def fit_input_sampler(variables: Sequence[Variable], encoder: Encoder, values: np.ndarray) -> ConditionalSampler:
    """Fit the sampler for a network that was trained on `values` (row, variable) through `encoder`.

    The network is a function of the imputed values. Only its mean over their distribution, imputations included, is
    the event rate given the known values: a mean over measured values is biased wherever missingness is informative.
    """
    return fit_conditional_sampler(variables, encoder.fill_missing(values))


def predict_integrated_risks(
    ensemble: Ensembles, encoder: Encoder, sampler: ConditionalSampler | None, values: np.ndarray
) -> np.ndarray:
    """Return the risks of `values` (row, variable). Without a `sampler`, the encoder imputes missing values."""
    risks = np.empty(len(values))
    for rows, draws in iterate_draws(sampler, values, encoder.input_count + values.shape[1]):
        inputs = encode_draws(encoder, values[rows], draws).reshape(len(rows) * draws.shape[1], encoder.input_count)
        risks[rows] = ensemble.predict_risks(inputs)[0].reshape(len(rows), -1).mean(axis=1)
    return risks


def find_equivalent_inputs(
    ensemble: Ensembles, encoder: Encoder, sampler: ConditionalSampler | None, values: np.ndarray
) -> np.ndarray:
    """Return float32 inputs, of shape (row, input), at which `ensemble` gives the integrated risks of `values`.

    An incomplete row starts at the mean inputs of its draws, and moves towards its highest or lowest draw.
    """
    equivalent = np.empty((len(values), encoder.input_count), np.float32)
    for rows, draws in iterate_draws(sampler, values, encoder.input_count + values.shape[1]):
        inputs = encode_draws(encoder, values[rows], draws)
        near = inputs.mean(axis=1)
        if draws.shape[1] > 1:
            risks = ensemble.predict_risks(np.concatenate(inputs))[0].reshape(len(rows), -1)
            target = risks.mean(axis=1)
            is_low = ensemble.predict_risks(near)[0] < target
            far = inputs[np.arange(len(rows)), np.where(is_low, risks.argmax(axis=1), risks.argmin(axis=1))]
            for _ in range(BISECTION_STEPS):
                middle = (near + far) / 2
                is_short = ((ensemble.predict_risks(middle)[0] < target) == is_low)[:, None]
                near, far = np.where(is_short, middle, near), np.where(is_short, far, middle)
        equivalent[rows] = near
    return equivalent
