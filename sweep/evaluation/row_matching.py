"""Finds the rows that the cohorts of two runs share."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sweep.data.cohort import Cohort
from sweep.errors import InputError

# The median agreement of the shared variables (Cohen's kappa) from which matched rows are the same patients.
MIN_AGREEMENT = 0.9


class RowMatch(NamedTuple):
    """The shared rows, as indices of shape (shared row,) into each cohort, and the `key` that matched them."""

    first: np.ndarray
    second: np.ndarray
    key: str


def match_rows(first: Cohort, second: Cohort, is_same_table: bool) -> RowMatch:
    """Match rows by `data.id`, or else by their position in the table.

    Unless `is_same_table`, the variables must confirm the match. Raises InputError if no match is confirmed.
    """
    if not is_same_table and _has_unique_ids(first) and _has_unique_ids(second):
        match = _match_keys(np.array(first.ids), np.array(second.ids), "data.id")
    else:
        match = _match_keys(first.source, second.source, "position in the table")
    if not len(match.first):
        raise InputError(f"The runs share no rows (matched by {match.key}), so there is no paired comparison.")
    if not is_same_table and not _measure_agreement(first, second, match) >= MIN_AGREEMENT:
        raise InputError(
            f"The runs used different tables, and rows with the same {match.key} do not have the same values, so they "
            "cannot be paired. If the tables share patients, give both studies a data.id that is unique for each row, "
            "or select the rows from one table with data.rows."
        )
    return match


def _has_unique_ids(cohort: Cohort) -> bool:
    return cohort.ids is not None and all(cohort.ids) and len(set(cohort.ids)) == len(cohort.ids)


def _match_keys(first_keys: np.ndarray, second_keys: np.ndarray, key: str) -> RowMatch:
    _, first_indices, second_indices = np.intersect1d(first_keys, second_keys, return_indices=True)
    return RowMatch(first_indices, second_indices, key)


def _measure_agreement(first: Cohort, second: Cohort, match: RowMatch) -> float:
    """Return the median of Cohen's kappa over the non-constant variables of both cohorts, or NaN without any."""
    first_columns, second_columns = _decode_columns(first, match.first), _decode_columns(second, match.second)
    kappas = []
    for name in first_columns.keys() & second_columns.keys():
        codes, distinct = pd.factorize(np.append(first_columns[name], second_columns[name]), use_na_sentinel=False)
        first_codes, second_codes = codes.reshape(2, -1)
        if len(distinct) > 1:
            first_counts = np.bincount(first_codes, minlength=len(distinct))
            chance = first_counts[second_codes].mean() / len(first_codes)
            kappas.append((np.mean(first_codes == second_codes) - chance) / (1 - chance))
    return float(np.median(kappas)) if kappas else np.nan


def _decode_columns(cohort: Cohort, indices: np.ndarray) -> dict[str, np.ndarray]:
    """Return each variable's numbers or level names in the rows `indices`, by variable name. NaN is missing."""
    columns = {}
    for variable, values in zip(cohort.variables, cohort.values[indices].T, strict=True):
        if variable.levels:
            levels = np.array([*variable.levels, np.nan], dtype=object)
            columns[variable.name] = levels[np.nan_to_num(values, nan=-1).astype(int)]
        else:
            columns[variable.name] = values.astype(np.float32)  # the precision that every file format preserves
    return columns


def merge_groups(first: Cohort, second: Cohort, match: RowMatch) -> np.ndarray | None:
    """Return codes, shape (shared row,), that join rows which share a group in either cohort; None without groups."""
    if first.group is None:
        return None if second.group is None else second.group[match.second]
    if second.group is None:
        return first.group[match.first]
    first_nodes = first.group[match.first]
    second_nodes = second.group[match.second] + first_nodes.max() + 1
    node_count = second_nodes.max() + 1
    graph = coo_array((np.ones(len(first_nodes)), (first_nodes, second_nodes)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1][first_nodes]
