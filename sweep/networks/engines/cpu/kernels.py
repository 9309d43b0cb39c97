"""The optimizers and the network, compiled together. Importing this module loads or compiles them.

A vector is a (weight, network, shard) array whose last two axes are the lanes.
"""

from collections.abc import Callable
from inspect import isfunction
from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from sweep.networks import algebra
from sweep.networks.algebra import load, store, where
from sweep.networks.engines import cpu
from sweep.networks.engines.cpu import compilation, compression, csr, elementary, lanes, network, shards
from sweep.networks.engines.cpu.cache import load_or_compile
from sweep.networks.engines.cpu.compilation import OPTIONS
from sweep.networks.engines.cpu.lanes import Lanes, swap_float_mode, zeros
from sweep.networks.engines.cpu.network import BlockedInputs, Problem, compute_objective
from sweep.networks.engines.cpu.shards import all_reduce_max, all_reduce_sum
from sweep.networks.optimizers import conjugate_gradient, full_batch, lbfgs, line_search, sgd, workspace
from sweep.networks.optimizers.workspace import GRADIENT, OBJECTIVE, Workspace

OPTIMIZER_MODULES = (conjugate_gradient, full_batch, lbfgs, line_search, sgd, workspace)
COMPILED_MODULES = (*OPTIMIZER_MODULES, algebra, compilation, compression, cpu, csr, elementary, lanes, network, shards)
SOURCE_PATHS = [Path(__file__), *(Path(str(module.__file__)) for module in COMPILED_MODULES)]
# Weights that decay to zero pass through subnormal numbers, which many CPUs process a hundred times slower.
FLUSH_TO_ZERO = 0x9FC0


def _implement(function: Callable) -> Callable:
    def register_overload(implementation: Callable) -> None:
        overload(function, jit_options=OPTIONS, strict=False)(lambda *_: implementation)

    return register_overload


@_implement(algebra.evaluate_objective)
def _evaluate_objective(problem: Problem, weights: Any, gradient: Any, first_block: int, stop_block: int) -> Lanes:
    return compute_objective(problem, weights, gradient, np.int64(first_block), np.int64(stop_block))


@_implement(algebra.dot)
def _dot(a: Any, b: Any) -> Lanes:
    sum_0 = sum_1 = sum_2 = sum_3 = zeros()
    unrolled_length = len(a) - len(a) % 4
    for index in range(0, unrolled_length, 4):
        sum_0 += load(a, index) * load(b, index)
        sum_1 += load(a, index + 1) * load(b, index + 1)
        sum_2 += load(a, index + 2) * load(b, index + 2)
        sum_3 += load(a, index + 3) * load(b, index + 3)
    for index in range(unrolled_length, len(a)):
        sum_0 += load(a, index) * load(b, index)
    return all_reduce_sum((sum_0 + sum_1) + (sum_2 + sum_3), a.shape[2])


@_implement(algebra.max_abs)
def _max_abs(a: Any) -> Lanes:
    maximum = zeros()
    for index in range(len(a)):
        magnitude = abs(load(a, index))
        maximum = where(maximum > magnitude, maximum, magnitude)
    return all_reduce_max(maximum, a.shape[2])


@_implement(algebra.axpby)
def _axpby(out: Any, alpha: Lanes, x: Any, beta: Lanes, y: Any) -> None:
    for index in range(len(out)):
        store(out, index, alpha * load(x, index) + beta * load(y, index))


@_implement(algebra.copy_where)
def _copy_where(out: Any, condition: Lanes, source: Any) -> None:
    if algebra.any_true(condition):
        for index in range(len(out)):
            store(out, index, where(condition, load(source, index), load(out, index)))


for _module in OPTIMIZER_MODULES:
    for _function in vars(_module).values():
        if isfunction(_function) and _function.__module__ == _module.__name__:
            register_jitable(**OPTIONS)(_function)


def _minimize(workspace: Workspace, use_conjugate: bool, max_iterations: int, tolerance: float) -> None:
    old_mode = swap_float_mode(FLUSH_TO_ZERO)
    full_batch.minimize(workspace, use_conjugate, max_iterations, tolerance)
    swap_float_mode(old_mode)


def _minimize_sgd(workspace: Workspace, schedule: Any, block_order: Any, momentum: float) -> None:
    old_mode = swap_float_mode(FLUSH_TO_ZERO)
    sgd.minimize_sgd(workspace, load(schedule, 0), load(schedule, 1), block_order, momentum)
    swap_float_mode(old_mode)


def _compute_gradient(workspace: Workspace) -> None:
    problem, block_count, weights, vectors, scalars = workspace
    store(scalars, OBJECTIVE, compute_objective(problem, weights, vectors[GRADIENT], np.int64(0), block_count))


def _compute_logits(problem: Problem, weights: Any, out: Any) -> None:
    block_rows, logits = problem.inputs.block_rows, problem.activations[len(problem.widths) - 1]
    network.shift_first_layer(problem, weights)
    for block in range(len(out) // block_rows):
        network.propagate_block(problem, weights, block)
        for row in range(block_rows):
            store(out, block * block_rows + row, load(logits, row))


_FLOATS, _MATRIX, _VECTOR, _VECTORS = (types.Array(types.float32, ndim, "C") for ndim in (1, 2, 3, 4))
_DENSE_INPUTS = _MATRIX.copy(readonly=True)
_CSR = types.NamedTuple((types.uint64[::1], types.uint16[::1], _FLOATS), csr.CsrMatrix)
_INPUTS = types.NamedTuple((_CSR, _CSR, _FLOATS, types.int64, types.int64), BlockedInputs)
_PROBLEM = types.NamedTuple(
    (_INPUTS, types.int64[::1], types.int64, types.boolean, types.boolean, *[_VECTOR] * 5, _VECTORS), Problem
)
_WORKSPACE = types.NamedTuple((_PROBLEM, types.int64, _VECTOR, _VECTORS, _VECTOR), Workspace)

summarize_columns, compress_rows, transpose_blocks, minimize, minimize_sgd, compute_gradient, compute_logits = (
    load_or_compile(
        {
            compression.summarize_columns: (_DENSE_INPUTS, _MATRIX, types.int32[:, ::1]),
            compression.compress_rows: (_DENSE_INPUTS, _FLOATS, types.int64, types.int64, _CSR),
            compression.transpose_blocks: (_CSR, types.int64, types.int64, types.int64, _CSR),
            _minimize: (_WORKSPACE, types.boolean, types.int64, types.float64),
            _minimize_sgd: (_WORKSPACE, _VECTOR, types.int64[:, ::1], types.float64),
            _compute_gradient: (_WORKSPACE,),
            _compute_logits: (_PROBLEM, _VECTOR, _VECTOR),
        },
        SOURCE_PATHS,
    )
)
