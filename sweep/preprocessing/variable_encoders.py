"""Encoders that map the values of one variable to network inputs, and the functions that fit them."""

from statistics import NormalDist

import numpy as np

from sweep.config.encoding import EncodingSettings
from sweep.data.cohort import Variable
from sweep.records import record, stored

SOFT_LIMIT = 3.0  # asymptote of a scaled value in the rich encoding, in standard deviations
RANK_FRACTION = 0.7  # weight of the normal score in the rich encoding, which reduces skewness
# The rich encoding's inputs are hinges, max(0, factor * (z - knot)), listed as [knot, factor]. The central pair spans
# z and |z| with half of the cells zero. The factors scale a numeric variable relative to a binary indicator.
CENTRAL_HINGES = [[0.0, 0.7], [0.0, -0.7]]
TAIL_HINGES = [[0.8, 0.75], [-0.8, -0.75]]
MIN_DISTINCT_FOR_TAILS = 9
KNOT_QUANTILES = np.array([NormalDist().cdf(z) for z in np.linspace(-2.4, 2.4, 17)])


@record
class NumericEncoder:
    """Encodes a numeric variable: logarithm, imputation, piecewise linear scaling, soft limit, then hinges.

    Attributes:
        imputed_value: Replaces a missing value. On the logarithmic scale if `log_floor` is set.
        knots: Increasing abscissas of the piecewise linear function.
        knot_values: Its ordinates.
        extrapolates: Whether it continues linearly beyond the end knots. Otherwise it is constant there.
        log_floor: If set, values are clipped to this minimum and their logarithm is taken.
        soft_limit: If set, the asymptote of the scaled value's magnitude.
        hinges: [knot, factor] for each input. If None, the scaled value is the only input.
    """

    imputed_value: float = stored("fill")
    knots: list[float] = stored("knots")
    knot_values: list[float] = stored("heights")
    extrapolates: bool = stored("straight_ends", default=True)
    log_floor: float | None = stored("floor", default=None)
    soft_limit: float | None = stored("soft_limit", default=None)
    hinges: list[list[float]] | None = stored("hinges", default=None)

    @property
    def input_count(self) -> int:
        return len(self.hinges) if self.hinges else 1

    @property
    def is_binary(self) -> bool:
        """Whether the variable had exactly two values in the training rows."""
        return self.knot_values == [0.0, 1.0]

    def apply_logarithm(self, values: np.ndarray) -> np.ndarray:
        """Return the logarithm of `values` if `log_floor` is set, and otherwise `values`."""
        return values if self.log_floor is None else np.log(np.maximum(values, self.log_floor))

    def scale_values(self, imputed: np.ndarray) -> np.ndarray:
        """Apply the piecewise linear function and the soft limit to `imputed`, of shape (row,)."""
        knots, knot_values = self.knots, self.knot_values
        scaled = np.interp(imputed, knots, knot_values)
        if self.extrapolates:
            first_slope = (knot_values[1] - knot_values[0]) / (knots[1] - knots[0])
            last_slope = (knot_values[-1] - knot_values[-2]) / (knots[-1] - knots[-2])
            scaled += np.minimum(imputed - knots[0], 0) * first_slope
            scaled += np.maximum(imputed - knots[-1], 0) * last_slope
        return scaled if self.soft_limit is None else scaled / np.hypot(1, scaled / self.soft_limit)

    def compute_inputs(self, imputed: np.ndarray) -> list[np.ndarray]:
        """Return one (row,) array for each input, from imputed values of shape (row,)."""
        scaled = self.scale_values(imputed)
        if not self.hinges:
            return [scaled]
        return [np.maximum(factor * (scaled - knot), 0) for knot, factor in self.hinges]


@record
class CategoricalEncoder:
    """Encodes a categorical variable as one binary indicator for each group of levels.

    Attributes:
        imputed_value: Index of the modal level, which replaces a missing value or a level absent from training.
        training_levels: Indices of the levels that occur in the training rows.
        level_groups: For each input, the indices of the levels that set it.
    """

    imputed_value: int = stored("fill")
    training_levels: list[int] = stored("seen")
    level_groups: list[list[int]] = stored("sets")

    @property
    def input_count(self) -> int:
        return len(self.level_groups)

    def apply_logarithm(self, values: np.ndarray) -> np.ndarray:
        """Return `values` unchanged: level indices have no logarithm."""
        return values

    def compute_inputs(self, imputed: np.ndarray) -> list[np.ndarray]:
        """Return one boolean (row,) array for each input, from level indices of shape (row,)."""
        levels = np.where(np.isin(imputed, self.training_levels), imputed, self.imputed_value)
        return [levels == group[0] if len(group) == 1 else np.isin(levels, group) for group in self.level_groups]


VariableEncoder = NumericEncoder | CategoricalEncoder


def fit_variable_encoder(
    variable: Variable, column: np.ndarray, settings: EncodingSettings, use_logarithm: bool, linear: bool
) -> VariableEncoder:
    """Fit the encoder of `variable` to its training values `column`, of shape (row,) with NaN for missing.

    With `linear`, the rich encoding standardizes a numeric variable and adds no knots or hinges.
    """
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if variable.levels and len(distinct):
        return _fit_categorical_encoder(distinct.astype(int).tolist(), counts, settings.rare_levels)
    if len(distinct) < 2:  # a constant has no inputs
        return CategoricalEncoder(0, [], [])

    log_floor = None
    if use_logarithm and distinct[-1] > 0:
        smallest_positive = float(distinct[distinct > 0][0])
        log_floor = smallest_positive if distinct[0] > 0 else smallest_positive / 2
        distinct, merged_indices = np.unique(np.log(np.maximum(distinct, log_floor)), return_inverse=True)
        counts = np.bincount(merged_indices, counts).astype(int)
    return _fit_numeric_encoder(distinct, counts, settings, log_floor, linear)


def _fit_categorical_encoder(levels: list[int], counts: np.ndarray, min_level_count: int) -> CategoricalEncoder:
    rare_levels = [level for level, count in zip(levels, counts, strict=True) if count < min_level_count]
    groups = [[level] for level in levels if level not in rare_levels]
    if rare_levels:
        groups.append(rare_levels)
    if len(groups) <= 2:  # the first indicator would be the complement of the second, or constant
        groups = groups[1:]
    return CategoricalEncoder(levels[counts.argmax()], levels, groups)


def _fit_numeric_encoder(
    distinct: np.ndarray, counts: np.ndarray, settings: EncodingSettings, log_floor: float | None, linear: bool
) -> NumericEncoder:
    fractions, cumulative_counts = counts / counts.sum(), np.cumsum(counts)
    end_knots = [float(distinct[0]), float(distinct[-1])]
    is_binary, is_rich = len(distinct) == 2, settings.encoding == "rich"
    if settings.impute != "regression" and (is_rich or is_binary):
        # The lower median is an observed value, so it cannot act as a missing-value indicator.
        imputed_value = float(distinct[np.searchsorted(cumulative_counts, cumulative_counts[-1] / 2)])
    else:
        imputed_value = float(fractions @ distinct)

    if is_binary:
        return NumericEncoder(imputed_value, end_knots, [0.0, 1.0], extrapolates=not is_rich, log_floor=log_floor)
    if not is_rich:
        return NumericEncoder(imputed_value, end_knots, [-1.0, 1.0], log_floor=log_floor)
    z_scores = _standardize_values(distinct, fractions)
    if linear:
        return NumericEncoder(imputed_value, end_knots, [float(z_scores[0]), float(z_scores[-1])], log_floor=log_floor)

    quantile_indices = np.searchsorted(cumulative_counts, KNOT_QUANTILES * cumulative_counts[-1])
    knot_indices = np.unique([0, *quantile_indices, len(distinct) - 1])
    knots = distinct[knot_indices]
    mid_ranks = (cumulative_counts - counts / 2)[knot_indices] / counts.sum()
    normal_scores = np.array([NormalDist().inv_cdf(rank) for rank in mid_ranks])
    blended = (1 - RANK_FRACTION) * z_scores[knot_indices] + RANK_FRACTION * normal_scores
    knot_values = _standardize_values(np.interp(distinct, knots, blended), fractions)[knot_indices]
    hinges = CENTRAL_HINGES + (TAIL_HINGES if len(distinct) >= MIN_DISTINCT_FOR_TAILS else [])
    return NumericEncoder(
        imputed_value, knots.tolist(), knot_values.tolist(), log_floor=log_floor, soft_limit=SOFT_LIMIT, hinges=hinges
    )


def _standardize_values(values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Scale `values` to mean 0 and variance 1 under the probabilities `fractions`."""
    centered = values - fractions @ values
    centered /= np.abs(centered).max()  # prevents overflow and underflow of the squares
    return centered / np.sqrt(fractions @ centered**2)
