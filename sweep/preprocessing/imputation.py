"""Single imputation of missing values: by a constant for each variable, or by ridge regression on the others."""

from collections.abc import Sequence

import numpy as np

from sweep.preprocessing.variable_encoders import NumericEncoder, VariableEncoder

MAX_DIRECT_TARGETS = 64  # one solve for each target costs the fourth power of their number
MAX_CG_ITERATIONS = 500
CG_TOLERANCE = 1e-13


def impute_values(
    encoders: Sequence[VariableEncoder], values: np.ndarray, coefficients: list[list[float]] | None = None
) -> np.ndarray:
    """Take the encoders' logarithms of `values` and impute what is missing.

    Args:
        encoders: One for each variable.
        values: Shape (row, variable), with NaN for missing.
        coefficients: From `fit_imputation_coefficients`. If None, each encoder's `imputed_value` is used alone.

    Returns:
        Shape (variable, row).
    """
    columns = np.array([encoder.apply_logarithm(column) for encoder, column in zip(encoders, values.T, strict=True)])
    columns = columns.reshape(values.shape[::-1])
    is_missing = np.isnan(columns)
    imputed = np.array([encoder.imputed_value for encoder in encoders], float)[:, None]
    if coefficients is not None:
        deviations = np.where(is_missing, 0, columns - imputed)
        imputed = imputed + np.reshape(coefficients, (len(encoders), len(encoders))).T @ deviations
    return np.where(is_missing, imputed, columns)


def fit_imputation_coefficients(encoders: Sequence[VariableEncoder], values: np.ndarray) -> list[list[float]]:
    """Regress each numeric variable on the other numeric variables, whose missing values are mean-imputed.

    Args:
        encoders: One for each variable.
        values: Training values of shape (row, variable), with NaN for missing.

    Returns:
        Shape (predictor, target): the change in the target's imputed value per unit of the predictor's deviation
        from its own `imputed_value`. Binary and categorical variables have zeros.
    """
    deviations = impute_values(encoders, values).T - [encoder.imputed_value for encoder in encoders]
    numeric_indices = [
        index for index, encoder in enumerate(encoders) if isinstance(encoder, NumericEncoder) and not encoder.is_binary
    ]
    coefficients = np.zeros((len(encoders), len(encoders)))
    if len(numeric_indices) > MAX_DIRECT_TARGETS:
        scales = deviations[:, numeric_indices].std(axis=0)
        slopes = _solve_all_targets(deviations[:, numeric_indices] / scales, ~np.isnan(values[:, numeric_indices]))
        coefficients[np.ix_(numeric_indices, numeric_indices)] = slopes * scales / scales[:, None]
        return coefficients.tolist()
    for target in numeric_indices:
        predictors = [index for index in numeric_indices if index != target]
        is_observed = ~np.isnan(values[:, target])
        standard_deviations = deviations[:, predictors].std(axis=0)
        design = deviations[np.ix_(is_observed, predictors)] / standard_deviations
        # A ridge penalty equal to one row bounds the coefficients under collinearity or with few rows.
        gram_matrix = design.T @ design + np.eye(len(predictors))
        slopes = np.linalg.solve(gram_matrix, design.T @ deviations[is_observed, target])
        coefficients[predictors, target] = slopes / standard_deviations
    return coefficients.tolist()


def _solve_all_targets(design: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
    """Return the (predictor, target) ridge slopes of each column of `design` on the others, in its observed rows.

    Conjugate gradients solve all targets at once. The preconditioner is exact for a target without missing values.
    """
    identity = np.eye(design.shape[1])
    inverse = np.linalg.inv(design.T @ design + identity)

    def precondition(residual: np.ndarray) -> np.ndarray:
        solution = inverse @ residual
        return (solution - inverse * np.diag(solution) / np.diag(inverse)) * (1 - identity)

    slopes, residual = np.zeros_like(identity), (design.T @ (design * is_observed)) * (1 - identity)
    direction = precondition(residual)
    norms = (residual * direction).sum(axis=0)
    converged_norms = CG_TOLERANCE**2 * norms
    for _ in range(MAX_CG_ITERATIONS):
        if not (is_active := norms > converged_norms).any():
            break
        product = (design.T @ ((design @ direction) * is_observed) + direction) * (1 - identity)
        step = np.divide(norms, (direction * product).sum(axis=0), out=np.zeros_like(norms), where=is_active)
        slopes += step * direction
        residual -= step * product
        preconditioned, previous_norms = precondition(residual), norms
        norms = (residual * preconditioned).sum(axis=0)
        direction = (
            preconditioned + np.divide(norms, previous_norms, out=np.zeros_like(norms), where=is_active) * direction
        )
    return slopes
