"""The rows of a study as plain arrays: everything that training knows about the table."""

import numpy as np

from sweep.records import record, stored

OUTCOME = "the outcome"  # the reason under which the outcome column is listed among the excluded columns


@record
class Variable:
    """A predictor column. A categorical variable has `levels`; a numeric one has none.

    The other fields describe how to read and display the column, and do not take part in comparisons.
    """

    name: str = stored("name")
    levels: tuple[str, ...] = stored("levels", default=())
    labels: tuple[tuple[str, str], ...] = stored("labels", default=(), compare=False)  # (code, value label), as in SPSS
    measured: bool = stored("measured", default=False, compare=False)  # numeric with values other than 0 and 1
    label: str | None = stored("label", default=None, compare=False)  # data.columns.NAME.label
    unit: str | None = stored("unit", default=None, compare=False)  # data.columns.NAME.unit


@record
class Labels:
    """A categorical column that partitions the rows, such as a subgroup."""

    levels: tuple[str, ...] = stored("levels")
    codes: np.ndarray = stored("codes")  # (row,) int64 index into `levels`; -1 is missing


@record
class Cohort:
    """The included rows, in the table's order. Nothing is imputed or scaled: that is fitted inside each fold."""

    variables: tuple[Variable, ...] = stored("variables")
    values: np.ndarray = stored("values")  # (row, variable) float64: the number or the level index; NaN is missing
    outcome: np.ndarray = stored("outcome")  # (row,) int8, 1 for the event
    source: np.ndarray = stored("source")  # (row,) zero-based index among the table's data rows
    group: np.ndarray | None = stored("group", default=None)  # (row,) int64: rows with one code share every fold
    by: Labels | None = stored("by", default=None)  # folds.by, with levels in sorted order (numbers by value)
    time: np.ndarray | None = stored("time", default=None)  # (row,) follow-up time, in a study with a horizon
    event: np.ndarray | None = stored("event", default=None)  # (row,) int8: follow-up ended in the event, at any time
    # (row,) int8: follow-up ended in a competing event, at any time; None without data.competing
    competing: np.ndarray | None = stored("competing", default=None)
    scores: dict[str, np.ndarray] = stored("scores", default_factory=dict)  # larger is higher risk; NaN is missing
    subgroups: dict[str, Labels] = stored("subgroups", default_factory=dict)
    flow: tuple[tuple[str, int], ...] = stored("flow", default=())  # (reason, excluded row count), in the order applied
    left_out: dict[str, str] = stored("left_out", default_factory=dict)  # column name: why it is not a variable
    notes: tuple[str, ...] = stored("notes", default=())  # messages about how the table was read
    # The outcome values that are non-events, as for data.negative; empty in a format 1 run
    negative_values: tuple[str, ...] = stored("negative_values", default=())
    ids: tuple[str, ...] | None = stored("ids", default=None)  # (row,) the cells of data.id as typed; "" is missing
    holdout: Cohort | None = stored("holdout", default=None)  # the rows of data.holdout, with the same variables
