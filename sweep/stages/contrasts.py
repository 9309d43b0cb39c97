"""Effective odds ratios: change one variable in every patient, and take the geometric mean of the ratios."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from sweep.data.cohort import Variable
from sweep.model.missing import split_rows
from sweep.networks import forward
from sweep.networks.ensembles import Ensembles, to_log_odds
from sweep.preprocessing.encoder import Encoder
from sweep.records import record, stored
from sweep.stages.collinearity import find_collinear_variables


@record
class Contrast:
    """Set a variable to `start` and then to `end`. With no `start`, add `end` to each patient's own value."""

    position: int = stored("position")  # among the model's variables
    start: float | None = stored("start")
    end: float = stored("end")
    label: str = stored("label")
    collinear_with: str = stored("collinear_with")  # a variable with which this one cannot change freely, or ""

    def get_columns(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the variable's (row,) values before and after the change, for `values` of shape (row, variable)."""
        if self.start is None:
            return values[:, self.position], values[:, self.position] + self.end
        return np.full(len(values), self.start), np.full(len(values), self.end)


def sample_rows(row_count: int, max_count: int, generator: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of all `row_count` rows, or of a random `max_count` of them."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(generator.choice(row_count, max_count, replace=False))


def list_contrasts(variables: Sequence[Variable], values: np.ndarray, sample: np.ndarray) -> list[Contrast]:
    """Return each level against the most frequent one, and a round step for each numeric variable.

    `values` has shape (row, variable). Collinearity is judged on the rows with the indices `sample`.
    """
    contrasts = []
    collinear_names = find_collinear_variables(variables, values[sample])
    for position, (variable, collinear_with) in enumerate(zip(variables, collinear_names, strict=True)):
        column = values[:, position]
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(distinct) < 2:
            continue
        if variable.levels or len(distinct) == 2:
            start = distinct[counts.argmax() if len(distinct) > 2 else 0]
            names = {value: variable.levels[int(value)] if variable.levels else f"{value:g}" for value in distinct}
            contrasts += [
                Contrast(position, float(start), float(end), f"{names[end]} against {names[start]}", collinear_with)
                for end in distinct
                if end != start
            ]
        else:
            # The power of ten nearest the standard deviation, and at least 1 for an integer variable.
            step = 10.0 ** np.floor(np.log10(2 * np.nanstd(column)))
            step = step if (distinct % 1).any() else max(step, 1)
            contrasts.append(Contrast(position, None, float(step), f"per {step:g} more", collinear_with))
    return contrasts


def compute_network_log_odds_ratios(
    ensembles: Ensembles, encoder: Encoder, values: np.ndarray, contrasts: Sequence[Contrast]
) -> np.ndarray:
    """Return the mean and standard deviation over the rows of `values`, of shape (2, contrast, ensemble).

    Only one variable's term in the first layer is recomputed, so the cost of a contrast is independent of the number
    of variables and levels. The other variables keep their imputed values.
    """
    ensemble_count, member_count, weight_count = ensembles.weights.shape
    first, *later = forward.split_layers(ensembles.layout, ensembles.weights.reshape(-1, weight_count).astype(float))
    skip_weights = np.zeros(encoder.input_count) if ensembles.skip_weights is None else ensembles.skip_weights
    inputs = encoder.transform(values, np.float64)
    preactivations = inputs @ first[:, :-1] + first[:, -1:]  # one product for each network, so batching changes no bit

    def predict_log_odds(span: slice, remainder: np.ndarray, own_inputs: np.ndarray) -> np.ndarray:
        """Return (ensemble, row) log odds, up to terms that the inputs in `span` do not change."""
        outputs = remainder + own_inputs @ first[:, span]
        for layer in later:
            outputs = forward.apply_activation(outputs, ensembles.activation) @ layer[:, :-1] + layer[:, -1:]
        risks = forward.sigmoid(outputs).reshape(ensemble_count, member_count, -1).mean(axis=1)
        return ensembles.slope * to_log_odds(risks) + own_inputs @ skip_weights[span]

    moments = np.empty((2, len(contrasts), ensemble_count))
    for variable, group in groupby(enumerate(contrasts), key=lambda item: item[1].position):
        indices, own = zip(*group, strict=True)
        if own[0].start is None:
            before, *afters = (encoder.transform_variable(variable, column) for column in own[0].get_columns(values))
        else:
            levels = np.array([own[0].start, *(contrast.end for contrast in own)])
            before, *afters = encoder.transform_variable(variable, levels)[:, None]
        span = encoder.get_span(variable)
        remainder = preactivations - inputs[:, span] @ first[:, span]
        reference = predict_log_odds(span, remainder, before)
        for index, after in zip(indices, afters, strict=True):
            changes = predict_log_odds(span, remainder, after) - reference
            moments[:, index] = _compute_moments(changes, contrasts[index], values)
    return moments


def compute_log_odds_ratios(
    predict_risks: Callable[[np.ndarray], np.ndarray], values: np.ndarray, contrasts: Sequence[Contrast]
) -> np.ndarray:
    """Return the same as `compute_network_log_odds_ratios` for any `predict_risks`, which gives (model, row) risks."""
    moments = []
    for indices in split_rows(np.arange(len(contrasts)), 2 * values.size):
        changed = np.tile(values, (len(indices), 2, 1, 1))
        for copies, index in zip(changed, indices, strict=True):
            copies[:, :, contrasts[index].position] = contrasts[index].get_columns(values)
        log_odds = to_log_odds(predict_risks(changed.reshape(-1, values.shape[1]))).reshape(-1, *changed.shape[:3])
        changes = (log_odds[:, :, 1] - log_odds[:, :, 0]).swapaxes(0, 1)
        moments += [
            _compute_moments(change, contrasts[index], values) for change, index in zip(changes, indices, strict=True)
        ]
    return np.stack(moments, axis=1) if moments else np.empty((2, 0, 1))


def _compute_moments(changes: np.ndarray, contrast: Contrast, values: np.ndarray) -> np.ndarray:
    """Return the (2, model) mean and standard deviation of `changes` (model, row). A step needs a known value."""
    if contrast.start is None:
        changes = np.ascontiguousarray(changes[:, ~np.isnan(values[:, contrast.position])])
    return np.array([changes.mean(axis=1), changes.std(axis=1)]) if changes.size else np.full((2, len(changes)), np.nan)
