"""Applies a model to a table in chunks, with the checks of its input."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sweep.config.data import ReadSettings
from sweep.data.new_rows import NewRowReader
from sweep.data.read_options import resolve_read_options
from sweep.model.checks.table import CheckedRows, TableCheck

if TYPE_CHECKING:
    import pandas as pd

    from sweep.model.final_model import Model

RESULT_COLUMNS = ("risk", "risk_low", "risk_high", "divergence", "reliable", "warning")

# Maps values of shape (row, variable) to named columns of shape (row,).
type ColumnFunction = Callable[[np.ndarray], dict[str, np.ndarray]]


class TablePredictor:
    """Reads `table` once for `model`, with the read `options` completed from the model's study.

    A column in another unit or coding raises InputError after the last chunk, so a caller must not publish any chunk
    before the iteration ends.
    """

    def __init__(self, model: Model, table: str | Path | pd.DataFrame, options: ReadSettings) -> None:
        source = Path(table) if isinstance(table, str) else table
        data = model.study.data
        options = resolve_read_options(source, options, data, [variable.name for variable in model.variables])
        self._id_name = f"{data.id}_id" if data.id in RESULT_COLUMNS else data.id
        self._reader = NewRowReader(source, model.variables, options, data.id)
        self._check = TableCheck(model, options)
        self._invalid_row_count = 0
        self._has_percentile_intervals = model.bootstrap is not None

    def read_chunks(self) -> Iterator[tuple[CheckedRows, list[str] | None]]:
        """Yield each chunk of checked rows, with its identifiers if the table has them."""
        for chunk in self._reader.read_chunks():
            rows = self._check.check_rows(chunk.columns)
            self._invalid_row_count += int((~rows.is_valid).sum())
            yield rows, chunk.identifiers
        self._check.reject_mismatches()

    def predict_chunks(self, compute_columns: ColumnFunction) -> Iterator[dict[str, Any]]:
        """Yield each chunk's output columns: the identifier, `compute_columns` (NaN in invalid rows) and `warning`."""
        for rows, identifiers in self.read_chunks():
            columns: dict[str, Any] = {self._id_name: identifiers} if self._id_name and identifiers else {}
            for name, column in compute_columns(rows.values).items():
                columns[name] = np.where(rows.is_valid, column, np.nan)
            yield columns | {"warning": rows.warnings}

    def list_notes(self) -> list[str]:
        """Return how the table was read, and what was invalid, new, out of range or missing in the rows so far."""
        notes = [*self._reader.notes, *(finding.message for finding in self._check.list_findings())]
        if self._invalid_row_count:
            notes.append(f"{self._invalid_row_count:,} row(s) have no risk: see the column `warning`.")
        if self._has_percentile_intervals:
            notes.append("risk_low and risk_high show resampling variability: the true risk is less certain than that.")
        return notes
