"""Kernels that convert dense (row, input) float32 inputs to the CSR matrices of `network.BlockedInputs`."""

import numpy as np

from sweep.networks.engines.cpu.csr import CsrMatrix


def summarize_columns(inputs: np.ndarray, extremes: np.ndarray, counts: np.ndarray) -> None:
    """Write each column's minimum and maximum to (2, input) `extremes`, which must start as any one row of `inputs`.

    Add the number of cells that equal the minimum, the maximum and zero to (3, input) `counts`.
    """
    row_count, input_count = inputs.shape
    for row in range(row_count):
        for column in range(input_count):
            extremes[0, column] = min(extremes[0, column], inputs[row, column])
        for column in range(input_count):
            extremes[1, column] = max(extremes[1, column], inputs[row, column])
    for row in range(row_count):
        for column in range(input_count):
            counts[0, column] += inputs[row, column] == extremes[0, column]
        for column in range(input_count):
            counts[1, column] += inputs[row, column] == extremes[1, column]
        for column in range(input_count):
            counts[2, column] += inputs[row, column] == 0


def compress_rows(inputs: np.ndarray, shift: np.ndarray, block_rows: int, panel_count: int, out: CsrMatrix) -> None:
    """Write `inputs - shift` and a last column of ones to `out`, whose rows are ordered (block, panel, row)."""
    row_count, input_count = inputs.shape
    entry, csr_row = np.uint64(0), 0  # unsigned indices need no check for negative values
    for first_row in range(0, row_count, block_rows):
        for panel in range(panel_count):
            first_column = panel * (input_count + 1) // panel_count
            stop_column = min((panel + 1) * (input_count + 1) // panel_count, input_count)
            for row in range(first_row, first_row + block_rows):
                if row < row_count:
                    for column in range(np.uint64(first_column), np.uint64(stop_column)):
                        # Writing every cell and advancing only after a nonzero avoids an unpredictable branch.
                        out.indices[entry], out.values[entry] = column, inputs[row, column] - shift[column]
                        entry += np.uint64(inputs[row, column] != shift[column])
                    if panel == panel_count - 1:
                        out.indices[entry], out.values[entry] = input_count, 1
                        entry += np.uint64(1)
                csr_row += 1
                out.indptr[csr_row] = entry


def transpose_blocks(by_row: CsrMatrix, block_rows: int, panel_count: int, column_count: int, out: CsrMatrix) -> None:
    """Transpose each block of `by_row` by a counting sort. `out` has rows (block, column) and a zeroed `indptr`."""
    csr_rows_per_block = block_rows * panel_count
    for block in range((len(by_row.indptr) - 1) // csr_rows_per_block):
        first_row, stop_row = block * csr_rows_per_block, (block + 1) * csr_rows_per_block
        cursors = out.indptr[block * column_count + 1 :]  # each ends as the end of its column
        for entry in range(by_row.indptr[first_row], by_row.indptr[stop_row]):
            cursors[by_row.indices[entry]] += np.uint64(1)
        start = by_row.indptr[first_row]
        for column in range(column_count):
            cursors[column], start = start, start + cursors[column]
        for csr_row in range(first_row, stop_row):
            row = csr_row % block_rows
            for entry in range(by_row.indptr[csr_row], by_row.indptr[csr_row + 1]):
                position = cursors[by_row.indices[entry]]
                out.indices[position], out.values[position] = row, by_row.values[entry]
                cursors[by_row.indices[entry]] = position + np.uint64(1)
