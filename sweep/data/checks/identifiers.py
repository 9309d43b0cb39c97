"""Distinguishes identifiers and row counters from measurements. Being unique or sorted is never sufficient."""

import re

import numpy as np

from sweep.data.schema.columns import MAX_DISCRETE_LEVELS, Column

_MIN_SEQUENCE_LENGTH = 120  # more distinct integers than an age or a score has
_MIN_LONG_INTEGER = 10**8
_SCREENED_ROW_COUNT = 2_000

_PERSON = "patient|pat|pt|subject|subj|participant|person"
_ENTRY = "record|case|study|encounter|admission|row|serial"
_IDENTIFIER_NAME = re.compile(
    rf"(.* )?(id|mrn|uuid|identifier)|id .*|({_PERSON}|{_ENTRY}) ?(id|no|nr|nbr|num|number|code|key|names?)?"
    r"|u?subjid|pid|seqn|index|obs|no|nr"
)
# These also name a prothrombin time, a pacing measure, a dose of nitric oxide or a clinical index.
_AMBIGUOUS_NAMES = {"pt", "pat", "index", "no", "nr", "obs"}


def is_identifier(column: Column) -> bool:
    """Return whether `column` is named like an identifier or holds the unique integers of one."""
    if column.kind in ("date", "blank", "yes/no"):
        return False
    name = _split_name(column.name)
    has_identifier_name = bool(_IDENTIFIER_NAME.fullmatch(name)) and name not in _AMBIGUOUS_NAMES
    if not has_identifier_name and (column.levels or not _are_unique(column.values[:_SCREENED_ROW_COUNT])):
        return False
    values = column.values[~column.is_missing]
    if (values != np.round(values)).any():
        return False
    if has_identifier_name:
        return len(np.unique(values)) > max(2, min(MAX_DISCRETE_LEVELS, len(values) / 4))
    if len(values) < 10 or column.is_missing.any() or not _are_unique(values):
        return False
    lowest, span = values.min(), np.ptp(values) + 1
    is_row_counter = span == len(values) and lowest in (0, 1)
    is_dense_sequence = len(values) > _MIN_SEQUENCE_LENGTH and span <= 2 * len(values)
    has_fixed_width = lowest >= _MIN_LONG_INTEGER and len(f"{lowest:.0f}") == len(f"{values.max():.0f}")
    is_increasing_index = name in _AMBIGUOUS_NAMES and len(values) > MAX_DISCRETE_LEVELS and (np.diff(values) > 0).all()
    return bool(is_row_counter or is_dense_sequence or has_fixed_width or is_increasing_index)


def is_patient_name(name: str) -> bool:
    """Return whether the name of an identifier refers to a patient, as opposed to a visit or a hospital."""
    return bool(re.match(rf"({_PERSON}|usubj|mrn|pid)( |id|$)|(record ?)?id$", _split_name(name)))


def has_repeats(column: Column) -> bool:
    """Return whether a non-missing value occurs in more than one row of `column`."""
    return not _are_unique(column.values[~column.is_missing])


def _are_unique(values: np.ndarray) -> bool:
    return len(np.unique(values)) == len(values)


def _split_name(name: str) -> str:
    """Convert 'PatientID' and 'patient_id' to 'patient id'."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
