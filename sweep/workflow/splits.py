"""One division of the rows into training and held-out subsets, with the encoder fitted on the former."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sweep.data.censoring import compute_sample_weights
from sweep.data.folds import TEST
from sweep.networks.engines.base import Engine
from sweep.networks.engines.registry import get_engine_provider
from sweep.preprocessing.conditional import fit_conditional_sampler, select_draws
from sweep.preprocessing.encoder import fit_encoder
from sweep.workflow.seeds import RandomStream

if TYPE_CHECKING:
    from sweep.workflow.context import Context

IMPUTATION_COUNT = 4  # stratified draws of each incomplete training row


class SplitId(NamedTuple):
    """Names a split. With `inner` equal to TEST, the outer fold's test rows are held out and all others train."""

    outer: int
    repeat: int = 0
    inner: int = TEST


class Subset:
    """The training, validation or test rows of a split. `rows` holds their indices in the cohort."""

    def __init__(self, split: Split, rows: np.ndarray) -> None:
        self.split, self.rows = split, rows
        self.outcome = split.context.cohort.outcome[rows]

    @property
    def values(self) -> np.ndarray:
        """(row, variable) raw values of the split's variables."""
        return self.split.context.cohort.values[self.rows][:, self.split.variables]

    @cached_property
    def sample_weights(self) -> np.ndarray | None:
        """(row,) censoring weights, or None without a horizon."""
        context = self.split.context
        return compute_sample_weights(context.cohort, self.rows, context.study.data.horizon)

    @cached_property
    def inputs(self) -> np.ndarray:
        """(row, input) float32 encoded values."""
        return self.split.encoder.transform(self.values)

    def create_engine(self, inputs: np.ndarray | None = None, batch_invariant: bool = True) -> Engine:
        """Return the study's engine on these rows. `inputs` (row, input) replaces the encoded values."""
        provider = get_engine_provider(self.split.context.study.training)
        return provider.create_engine(self.inputs if inputs is None else inputs, self.outcome, batch_invariant)


class ImputedSubset(Subset):
    """`observed` under multiple imputation: each incomplete row becomes several completed copies that share its weight.

    The imputations are drawn from the distribution of the predictors in `observed`, without the outcome. A variable
    with a missing-value indicator stays missing.
    """

    def __init__(self, observed: Subset) -> None:
        split, values = observed.split, observed.values
        is_drawn = np.isnan(values) & ~np.array(split.encoder.has_missing_indicator, bool)
        is_incomplete = is_drawn.any(axis=1)
        self._observed, self._counts = observed, np.where(is_incomplete, IMPUTATION_COUNT, 1)
        super().__init__(split, np.repeat(observed.rows, self._counts))

        generator = split.context.create_generator(RandomStream.IMPUTATIONS, *split.id)
        draw_indices = select_draws(len(values), IMPUTATION_COUNT, generator)[is_incomplete]
        draws = fit_conditional_sampler(split.columns, values).draw_values(values[is_incomplete], draw_indices)
        self._values = np.repeat(values, self._counts, axis=0)
        self._values[np.repeat(is_drawn, self._counts, axis=0)] = draws[
            np.broadcast_to(is_drawn[is_incomplete, None], draws.shape)
        ]

    @property
    def values(self) -> np.ndarray:
        """(row, variable) completed values."""
        return self._values

    @cached_property
    def sample_weights(self) -> np.ndarray:
        """(row,) weights. Those of one row's copies add up to its censoring weight, or to 1."""
        weights = 1 if self._observed.sample_weights is None else self._observed.sample_weights
        return np.repeat(weights / self._counts, self._counts)


class Split:
    """The subsets of `split_id`, restricted to the variable indices `variables`. Fitted on `training` alone.

    `observed` holds each training row once, with its missing values. It is `training` unless imputation is multiple.
    """

    def __init__(self, context: Context, split_id: SplitId, variables: list[int]) -> None:
        self.context, self.id, self.variables = context, split_id, variables
        training_rows, held_out_rows = context.folds.get_rows(*split_id)
        if context.study.training.optimizer == "sgd":
            training_rows = self._shuffle_rows(training_rows)
        self.observed, self.held_out = Subset(self, training_rows), Subset(self, held_out_rows)
        self.event_rate = float(np.average(self.observed.outcome, weights=self.observed.sample_weights))
        self.columns = [context.cohort.variables[index] for index in variables]
        self.encoder = fit_encoder(self.columns, self.observed.values, context.study.data)
        is_imputed = context.study.data.impute == "multiple" and np.isnan(self.observed.values).any()
        self.training = ImputedSubset(self.observed) if is_imputed else self.observed
        self.byte_count = 4 * (len(self.training.rows) + len(held_out_rows)) * (self.encoder.input_count + 4)

    def _shuffle_rows(self, rows: np.ndarray) -> np.ndarray:
        generator = self.context.create_generator(RandomStream.ROW_ORDER, *self.id)
        groups = self.context.cohort.group
        if groups is None or not self.context.study.training.early_stopping:
            return generator.permutation(rows)
        # Early stopping validates on the last rows, so each group must stay contiguous.
        _, first_rows, group_codes = np.unique(groups[rows], return_index=True, return_inverse=True)
        sort_keys = generator.random(len(rows))[first_rows][group_codes]
        return rows[np.argsort(sort_keys, kind="stable")]
