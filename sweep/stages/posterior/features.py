"""The training rows of the posterior, and their features averaged over the missing values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sweep.data.cohort import Variable
from sweep.model.missing import split_rows
from sweep.model.posterior import append_missing_flags
from sweep.preprocessing.conditional import DRAW_COUNT, fit_conditional_sampler, select_draws
from sweep.preprocessing.marginals import fit_marginal
from sweep.stages.posterior.design import Design, make_design

TRAINING_DRAW_COUNT = 8


@dataclass(frozen=True)
class TrainingRows:
    """The rows that a posterior is fitted on.

    Attributes:
        variables: The selected variables, and then the other candidates.
        selected_count: The number of selected variables.
        flagged_variables: The selected variables whose missingness is a predictor.
        values: Shape (row, variable), with NaN for a missing value.
        outcome: Shape (row,), 1 for the event.
        sample_weights: Censoring weights of shape (row,), or ones.
        groups: Integer codes of shape (row,) for rows that are not independent, or None.
    """

    variables: Sequence[Variable]
    selected_count: int
    flagged_variables: list[int]
    values: np.ndarray
    outcome: np.ndarray
    sample_weights: np.ndarray
    groups: np.ndarray | None = None

    @property
    def selected_terms(self) -> list[int]:
        """The terms of the basis that prediction can evaluate: selected variables and missing-value indicators."""
        flag_start = len(self.variables)
        return [*range(self.selected_count), *range(flag_start, flag_start + len(self.flagged_variables))]


class TrainingFeatures(NamedTuple):
    """The design of a posterior, evaluated on its training rows."""

    design: Design
    completed_values: np.ndarray  # (row, term), with one draw of each missing value
    features: np.ndarray  # (row, feature)
    model_log_odds: np.ndarray  # (row,), of the final model


def compute_training_features(
    rows: TrainingRows, predict_log_odds: Callable[[np.ndarray], np.ndarray], generator: np.random.Generator
) -> TrainingFeatures:
    """Choose a design for `rows` and evaluate it. `predict_log_odds` takes complete values of the selected variables.

    An incomplete row gets its mean features over draws, times 1 / √(1 + π v / 8): averaging a risk over log odds with
    variance v attenuates their mean by about that factor.
    """
    sampler, row_count = fit_conditional_sampler(rows.variables, rows.values), len(rows.values)
    draw_indices = select_draws(row_count, TRAINING_DRAW_COUNT, generator)

    def draw_values(row_indices: np.ndarray, draw_count: int) -> np.ndarray:
        draws = sampler.draw_values(rows.values[row_indices], draw_indices[row_indices, :draw_count])
        return append_missing_flags(draws, rows.values[row_indices], rows.flagged_variables)

    chunks = split_rows(np.arange(row_count), len(rows.variables) + DRAW_COUNT)
    completed = np.concatenate([draw_values(chunk, 1)[:, 0] for chunk in chunks])
    flag_marginals = [fit_marginal(Variable("missing"), column) for column in completed.T[len(rows.variables) :]]
    design = make_design(sampler.marginals + flag_marginals, completed, rows.outcome, rows.sample_weights)

    features, log_odds = np.empty((row_count, design.basis.feature_count), np.float32), np.empty(row_count)
    is_incomplete = np.isnan(rows.values).any(axis=1)
    for mask, draw_count in ((~is_incomplete, 1), (is_incomplete, TRAINING_DRAW_COUNT)):
        for chunk in split_rows(np.flatnonzero(mask), draw_count * features.shape[1]):
            draws = draw_values(chunk, draw_count).reshape(len(chunk) * draw_count, -1)
            drawn_log_odds = predict_log_odds(draws[:, : rows.selected_count]).reshape(len(chunk), draw_count)
            attenuation = 1 / np.sqrt(1 + np.pi / 8 * drawn_log_odds.var(axis=1))
            drawn_features = design.basis.compute_features(draws).reshape(len(chunk), draw_count, -1)
            features[chunk] = attenuation[:, None] * drawn_features.mean(axis=1)
            log_odds[chunk] = attenuation * drawn_log_odds.mean(axis=1)
    return TrainingFeatures(design, completed, features, log_odds)
