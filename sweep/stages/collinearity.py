"""Variables that cannot change alone, because an odds ratio for them would describe impossible patients."""

from collections.abc import Sequence

import numpy as np

from sweep.data.cohort import Variable

MIN_INFORMATIVE_ROWS = 20  # agreement means little unless it held in many rows where it could have failed
FIRST_SCREENING_PAIRS = 16
MIN_ROWS_PER_NUMERIC_VARIABLE = 10


def find_collinear_variables(variables: Sequence[Variable], values: np.ndarray) -> list[str]:
    """Return for each variable the name of one that determines it or that it determines, or "".

    `values` has shape (row, variable), with NaN for missing.
    """
    codes = np.full(values.shape, -1, np.int32)
    for index, column in enumerate(values.T):
        is_known = ~np.isnan(column)
        codes[is_known, index] = np.unique(column[is_known], return_inverse=True)[1]
    max_codes = codes.max(axis=0, initial=-1)
    is_informative = np.array([_count_non_modal(column[column >= 0]) >= MIN_INFORMATIVE_ROWS for column in codes.T])

    names = [""] * len(variables)
    for cause in np.flatnonzero(is_informative).tolist():
        effects = np.flatnonzero(is_informative & (max_codes <= max_codes[cause] + 1))
        for effect in _screen_effects(codes, cause, effects[effects != cause]):
            if _is_determined(codes[:, cause], codes[:, effect]):
                names[cause], names[effect] = variables[effect].name, variables[cause].name
    for index in _find_linearly_dependent(variables, values):
        names[index] = names[index] or "other variables"
    return names


def _count_non_modal(codes: np.ndarray) -> int:
    return len(codes) - int(np.bincount(codes, minlength=1).max())


def _screen_effects(codes: np.ndarray, cause: int, effects: np.ndarray) -> np.ndarray:
    """Return the `effects` that never differ between consecutive rows with the same code of `cause`."""
    rows = np.argsort(codes[:, cause], kind="stable")
    sorted_codes = codes[rows, cause]
    pairs = np.flatnonzero((sorted_codes[1:] == sorted_codes[:-1]) & (sorted_codes[1:] >= 0))
    if not len(pairs):
        return effects[:0]
    # Most variables differ within a few pairs, so the batches start small and double.
    start, stop = 0, FIRST_SCREENING_PAIRS
    while start < len(pairs) and len(effects):
        first, second = (codes[np.ix_(rows[pairs[start:stop] + shift], effects)] for shift in (0, 1))
        effects = effects[~((first != second) & (first >= 0) & (second >= 0)).any(axis=0)]
        start, stop = stop, 2 * stop
    return effects


def _is_determined(cause_codes: np.ndarray, effect_codes: np.ndarray) -> bool:
    is_known = (cause_codes >= 0) & (effect_codes >= 0)
    keys, effects = cause_codes[is_known], effect_codes[is_known]
    effect_of_key = np.zeros(cause_codes.max() + 1, int)
    effect_of_key[keys] = effects
    is_repeated = np.bincount(keys)[keys] > 1
    return (
        bool((effect_of_key[keys] == effects).all()) and _count_non_modal(effects[is_repeated]) >= MIN_INFORMATIVE_ROWS
    )


def _find_linearly_dependent(variables: Sequence[Variable], values: np.ndarray) -> list[int]:
    """Return the numeric variables in an exact linear relation, such as a total and its parts."""
    numeric = np.flatnonzero([not variable.levels for variable in variables])
    complete = values[~np.isnan(values[:, numeric]).any(axis=1)][:, numeric]
    if len(complete) < MIN_ROWS_PER_NUMERIC_VARIABLE * (1 + len(numeric)):
        return []
    is_varying = np.ptp(complete, axis=0) > 0
    if is_varying.sum() < 2:
        return []
    eigenvalues, eigenvectors = np.linalg.eigh(np.corrcoef(complete[:, is_varying].T))
    return numeric[is_varying][(np.abs(eigenvectors[:, eigenvalues < 1e-8]) > 1e-3).any(axis=1)].tolist()
