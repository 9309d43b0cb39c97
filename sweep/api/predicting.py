"""Writes a saved model's predictions for a table, one chunk at a time."""

import csv
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sweep.api.output_files import open_output, require_replaceable
from sweep.api.training_run import is_run_directory, make_reliability_function
from sweep.config.data import ReadSettings
from sweep.errors import InputError
from sweep.model.final_model import Model
from sweep.model.prediction import RESULT_COLUMNS, TablePredictor
from sweep.report.spreadsheet import escape_formula

MAX_HEADER_LENGTH = 4096


def write_predictions(
    model: Model,
    table: Path,
    output: Path,
    options: ReadSettings,
    on_progress: Callable[[int], None],
    quick_limits: bool = False,
    training_run: Path | None = None,
) -> list[str]:
    """Write one CSV row for each row of `table` to `output`, and return notes on the table.

    Nothing is written if the table is rejected, and an existing file is replaced only if it holds predictions.

    Args:
        options: How `table` is read, where that differs from the model's study.
        on_progress: Called after each chunk with the number of rows done.
        quick_limits: Whether the confidence network approximates the intervals.
        training_run: The run that trained `model`, to add the columns `divergence` and `reliable`.
    """
    if output.is_file() and table.is_file() and output.samefile(table):
        raise InputError(f"{output} is also an input, and would be replaced. Name another file with -o.")
    require_replaceable(output, _is_prediction_file, "an earlier output of `sweep predict`")
    compute_reliability = make_reliability_function(model, training_run) if training_run else None

    def compute_columns(values: np.ndarray) -> dict[str, np.ndarray]:
        columns = model.predict_with_interval(values, quick_limits)
        return columns | compute_reliability(values) if compute_reliability else columns

    predictor = TablePredictor(model, table, options)
    row_count = 0
    with open_output(output) as file:
        writer = csv.writer(file, lineterminator="\n")
        for columns in predictor.predict_chunks(compute_columns):
            if not row_count:
                writer.writerow(map(escape_formula, columns))
            writer.writerows(zip(*(_format_column(name, column) for name, column in columns.items()), strict=True))
            row_count += len(columns["risk"])
            on_progress(row_count)
    return predictor.list_notes()


def _format_column(name: str, column: np.ndarray | list[str]) -> list[object]:
    """Return the CSV cells of `column`: text that is safe in a spreadsheet, and an empty cell for NaN."""
    if isinstance(column, list):
        return [escape_formula(text) if text else text for text in column]
    number_type = int if name == "reliable" else float
    return ["" if math.isnan(number) else number_type(number) for number in column.tolist()]


def _is_prediction_file(path: Path) -> bool:
    """Return whether the header of `path` is an optional identifier, then `risk` and other result columns."""
    directory = path.resolve().parent
    if directory.name == "tables" and is_run_directory(directory.parent):  # a run has a table with such a header
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = next(csv.reader([file.readline(MAX_HEADER_LENGTH)]), [])
    result_names = header if header[:1] == ["risk"] else header[1:]
    return result_names[:1] == ["risk"] and set(result_names) <= set(RESULT_COLUMNS)
