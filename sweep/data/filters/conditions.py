"""Applies a parsed condition to a table, in three-valued logic as SQL does."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from sweep.config.base import suggest_name
from sweep.config.data import Constant
from sweep.data.filters.expressions import Comparison, Condition
from sweep.data.schema.cells import format_cell, get_level_key, get_unpadded_key, parse_number_candidates
from sweep.data.schema.columns import Column, format_examples, recode_levels
from sweep.data.table import Table
from sweep.errors import InputError

# With these values "and" is the minimum, "or" the maximum and "not" the complement.
FALSE, UNKNOWN, TRUE = 0.0, 0.5, 1.0

_ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def evaluate_condition(condition: Condition, table: Table, study_key: str, *, strict: bool = True) -> np.ndarray:
    """Return a (row,) array of TRUE, FALSE or UNKNOWN.

    If `strict`, a level that no row contains is an error. `study_key` is the setting that error messages name.
    """
    if isinstance(condition, Comparison):
        return _evaluate_comparison(condition, table, study_key, strict)
    parts = [evaluate_condition(part, table, study_key, strict=strict) for part in condition.parts]
    if condition.operator == "not":
        return TRUE - parts[0]
    return np.min(parts, axis=0) if condition.operator == "and" else np.max(parts, axis=0)


def match_constants(column: Column, constants: Sequence[Constant], study_key: str, *, strict: bool) -> np.ndarray:
    """Return the (row,) mask of cells equal to any of `constants`. If `strict`, an unknown level is an error."""
    if column.problem and not column.levels:
        raise InputError(column.problem)
    values = [column.encode_constant(constant) for constant in constants]
    for constant, value in zip(constants, values, strict=True):
        if value is None and strict and get_level_key(constant) not in column.labels:
            text = format_cell(constant)
            raise InputError(
                f"{study_key} names '{text}', which column '{column.name}' does not hold. "
                + suggest_name(text, column.list_values())
            )
    return np.isin(column.values, [value for value in values if value is not None])


def _evaluate_comparison(comparison: Comparison, table: Table, study_key: str, strict: bool) -> np.ndarray:
    column = table.read_column(comparison.column, study_key)
    if comparison.operator == "missing":
        return np.where(column.is_missing, TRUE, FALSE)
    if column.kind == "blank":
        return np.full(table.row_count, UNKNOWN)
    if column.kind == "date":
        values = recode_levels(
            column.values, [_parse_date_ordinal(level, column, study_key) for level in column.levels]
        )
        bounds = [_parse_date_ordinal(format_cell(constant), column, study_key) for constant in comparison.constants]
    elif comparison.operator == "in":
        return np.where(
            column.is_missing, UNKNOWN, match_constants(column, comparison.constants, study_key, strict=strict)
        )
    else:
        values, bounds = (
            table.read_numbers(column.name, study_key),
            [_parse_bound(comparison.constants[0], column, study_key)],
        )
    if comparison.operator == "in":
        is_satisfied = np.isin(values, bounds)
    else:
        is_satisfied = _ORDERINGS[comparison.operator](values, bounds[0])
    return np.where(np.isnan(values), UNKNOWN, is_satisfied)


def _parse_bound(constant: Constant, column: Column, study_key: str) -> float:
    codes = {get_level_key(label): code for code, label in column.labels.items()}
    text = get_level_key(constant)
    candidates = parse_number_candidates(get_unpadded_key(codes.get(text, text)))
    if "." not in candidates:
        raise InputError(f"{study_key} compares column '{column.name}' with '{constant}', which is not a number.")
    return candidates["."]


def _parse_date_ordinal(text: str, column: Column, study_key: str) -> float:
    try:
        return date.fromisoformat(text[:10].replace("/", "-").replace(".", "-")).toordinal()
    except ValueError:
        raise InputError(
            f"{study_key} compares the dates of column '{column.name}', but {format_examples([text])} is not written "
            "year first. Write dates as '2020-12-31', in the table and, with the quotes, in the study."
        ) from None
