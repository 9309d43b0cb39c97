"""The encoder from variables to network inputs. It is fitted on training rows and immutable afterwards."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from sweep.config.encoding import EncodingSettings
from sweep.data.cohort import Variable
from sweep.data.column_settings import get_column_settings
from sweep.data.schema.cells import normalize_text
from sweep.preprocessing.imputation import fit_imputation_coefficients, impute_values
from sweep.preprocessing.variable_encoders import NumericEncoder, VariableEncoder, fit_variable_encoder
from sweep.records import record, stored

CHUNK_ROW_COUNT = 8192


@record
class Encoder:
    """Maps variables to inputs. The inputs of one variable are adjacent, and each is (raw input - offset) * scale.

    Attributes:
        variable_encoders: One for each variable.
        has_missing_indicator: For each variable, whether its last input is a missing-value indicator.
        offsets: For each input, its mean in the training rows.
        scales: For each input, the factor applied after centering.
        imputation_coefficients: For regression imputation; see `fit_imputation_coefficients`.
    """

    variable_encoders: list[VariableEncoder] = stored("coders")
    has_missing_indicator: list[bool] = stored("flagged")
    offsets: list[float] = stored("centre")
    scales: list[float] = stored("gain")
    imputation_coefficients: list[list[float]] | None = stored("regression", default=None)

    @cached_property
    def variable_of_input(self) -> np.ndarray:
        """The variable index of each input, of shape (input,)."""
        pairs = zip(self.variable_encoders, self.has_missing_indicator, strict=True)
        input_counts = [encoder.input_count + has_indicator for encoder, has_indicator in pairs]
        return np.repeat(np.arange(len(input_counts)), input_counts)

    @property
    def input_count(self) -> int:
        return len(self.variable_of_input)

    def impute(self, values: np.ndarray) -> np.ndarray:
        """Return shape (variable, row), after logarithms and imputation, from `values` of shape (row, variable)."""
        return impute_values(self.variable_encoders, values, self.imputation_coefficients)

    def transform(self, values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Return inputs of shape (row, input) from `values` of shape (row, variable), with NaN for missing."""
        inputs: np.ndarray = np.empty((len(values), self.input_count), dtype)
        for start in range(0, len(values), CHUNK_ROW_COUNT):
            chunk = values[start : start + CHUNK_ROW_COUNT]
            columns = []
            for index, imputed in enumerate(self.impute(chunk)):
                columns += self.variable_encoders[index].compute_inputs(imputed)
                if self.has_missing_indicator[index]:
                    columns.append(np.isnan(chunk[:, index]))
            raw_inputs = np.array(columns, float).reshape(self.input_count, len(chunk))
            inputs[start : start + CHUNK_ROW_COUNT] = (raw_inputs.T - self.offsets) * self.scales
        return inputs

    def get_span(self, variable: int) -> slice:
        """Return the indices of the inputs of `variable`."""
        return slice(*np.searchsorted(self.variable_of_input, [variable, variable + 1]))

    def transform_variable(self, variable: int, column: np.ndarray) -> np.ndarray:
        """Return the float64 inputs of one variable, of shape (row, its inputs), from its values `column` (row,)."""
        span = self.get_span(variable)
        encoder = Encoder(
            [self.variable_encoders[variable]],
            [self.has_missing_indicator[variable]],
            self.offsets[span],
            self.scales[span],
        )
        return encoder.transform(column[:, None], np.float64)

    def fill_missing(self, values: np.ndarray) -> np.ndarray:
        """Return `values` (row, variable) with each NaN replaced by its imputed value, in the variable's own unit."""
        imputed = self.impute(values).T
        for index, encoder in enumerate(self.variable_encoders):
            if isinstance(encoder, NumericEncoder) and encoder.log_floor is not None:
                imputed[:, index] = np.exp(imputed[:, index])
        return np.where(np.isnan(values), imputed, values)


def fit_encoder(
    variables: Sequence[Variable], values: np.ndarray, settings: EncodingSettings, linear: bool = False
) -> Encoder:
    """Fit an encoder to training `values` of shape (row, variable), with NaN for missing.

    With `linear`, imputation is the same but each numeric variable is one linear input, as the baselines require.
    """
    log_names = {normalize_text(name) for name in settings.log}
    variable_encoders = [
        fit_variable_encoder(variable, column, settings, normalize_text(variable.name) in log_names, linear)
        for variable, column in zip(variables, values.T, strict=True)
    ]
    has_missing_indicator = [
        has_missing and _is_missing_indicator_enabled(settings, variable)
        for variable, has_missing in zip(variables, np.isnan(values).any(axis=0).tolist(), strict=True)
    ]
    coefficients = fit_imputation_coefficients(variable_encoders, values) if settings.impute == "regression" else None
    input_count = sum(encoder.input_count for encoder in variable_encoders) + sum(has_missing_indicator)
    unscaled = Encoder(variable_encoders, has_missing_indicator, [0.0] * input_count, [1.0] * input_count, coefficients)
    inputs = unscaled.transform(values)
    scales = np.ones(input_count)
    if settings.encoding == "plain":
        standard_deviations = inputs.std(axis=0, dtype=float)
        scales /= np.where(standard_deviations > 0, standard_deviations, 1)
    return replace(unscaled, offsets=inputs.mean(axis=0, dtype=float).tolist(), scales=scales.tolist())


def _is_missing_indicator_enabled(settings: EncodingSettings, variable: Variable) -> bool:
    column_setting = get_column_settings(settings, variable.name).missing_flag
    return settings.missing_flags if column_setting is None else column_setting
