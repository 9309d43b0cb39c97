"""The inputs as CSR matrices, and their product with lane arrays, which takes most of the training time.

Clinical tables are mostly binary indicators. Each column is shifted so that its most common extreme is zero, and
zeros are not stored. The shift is added to the biases, whose input is one more column of ones.
"""

from typing import Any, NamedTuple

import numpy as np

from sweep.networks.engines.cpu.compilation import CPU_FEATURES, compiled
from sweep.networks.engines.cpu.lanes import add_to_tile, store_tile, zeros_tile

# Units accumulated at once, limited by the register count. It affects the speed, not the result.
MAX_TILE_SIZE = 8 if "+avx512f" in CPU_FEATURES else 7


class CsrMatrix(NamedTuple):
    """Row `i` has the entries from `indptr[i]` to `indptr[i + 1]`."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def _make_tile_kernel(tile_size: int) -> Any:
    @compiled
    def multiply_tile(
        matrix: CsrMatrix,
        first_row: int,
        row_count: int,
        source: Any,
        out: Any,
        first_unit: int,
        unit_count: int,
        accumulate: bool,
    ) -> None:
        indptr, indices, values = matrix
        for row in range(row_count):
            csr_row = np.uint64(first_row + row)
            total = zeros_tile(tile_size)
            for entry in range(indptr[csr_row], indptr[csr_row + np.uint64(1)]):
                total = add_to_tile(total, values[entry], source, np.int64(indices[entry]) * unit_count + first_unit)
            if accumulate:
                total = add_to_tile(total, 1.0, out, row * unit_count + first_unit)
            store_tile(out, row * unit_count + first_unit, total)

    return multiply_tile


_tile_1, _tile_2, _tile_3, _tile_4, _tile_5, _tile_6, _tile_7, _tile_8 = map(_make_tile_kernel, range(1, 9))


@compiled
def multiply_csr(
    matrix: CsrMatrix, first_row: int, row_count: int, source: Any, out: Any, unit_count: int, accumulate: bool
) -> None:
    """Compute out[row, unit] = Σ matrix[first_row + row, index] · source[index, unit], or add it if `accumulate`."""
    first_unit = np.int64(0)
    for remaining_tiles in range(-(-unit_count // MAX_TILE_SIZE), 0, -1):
        tile_size = (unit_count - first_unit) // remaining_tiles
        arguments = (matrix, first_row, row_count, source, out, first_unit, unit_count, accumulate)
        if tile_size == 1:
            _tile_1(*arguments)
        elif tile_size == 2:
            _tile_2(*arguments)
        elif tile_size == 3:
            _tile_3(*arguments)
        elif tile_size == 4:
            _tile_4(*arguments)
        elif tile_size == 5:
            _tile_5(*arguments)
        elif tile_size == 6:
            _tile_6(*arguments)
        elif tile_size == 7:
            _tile_7(*arguments)
        else:
            _tile_8(*arguments)
        first_unit += tile_size
