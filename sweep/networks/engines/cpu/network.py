"""The objective, gradient and logits of one lane group, computed one row block at a time to stay in cache.

Activations are (row, unit) lane arrays. The backward pass overwrites each with its delta.
"""

from typing import Any, NamedTuple

import numpy as np

from sweep.networks.algebra import load, store, where
from sweep.networks.engines.cpu.compilation import compiled, inlined
from sweep.networks.engines.cpu.csr import CsrMatrix, multiply_csr
from sweep.networks.engines.cpu.elementary import exp_negative, log1p, tanh
from sweep.networks.engines.cpu.lanes import Lanes, zeros
from sweep.networks.engines.cpu.shards import all_gather, all_reduce_sum, reduce_scatter


class BlockedInputs(NamedTuple):
    """The shifted inputs, padded with zero rows to a whole number of blocks."""

    by_row: CsrMatrix
    by_column: CsrMatrix
    shift: np.ndarray  # (input,)
    block_rows: int
    panel_count: int  # column ranges, so that the weights of one range of a wide table fit in cache


class Problem(NamedTuple):
    """The data of `algebra.evaluate_objective`. Per-row arrays have the layout of `shards.reduce_scatter`."""

    inputs: BlockedInputs
    widths: np.ndarray  # units per lane in each layer after the inputs, ending with 1 for the output
    shard_count: int
    is_logistic: bool
    is_squared_error: bool
    outcome: np.ndarray  # (row,) lanes
    sample_weights: np.ndarray  # (row,) lanes, zero for padding
    penalty: np.ndarray  # (weight,) lanes: decay / Σ sample_weight, zero for biases
    mask: np.ndarray  # (weight,) lanes
    first_layer: np.ndarray  # scratch: (input + 1, unit) lanes, with the shift added to the biases
    activations: np.ndarray  # scratch: (layer, row · unit) lanes


@compiled
def apply_activation(values: Any, count: int, is_logistic: bool) -> None:
    """Apply the activation function to `values[:count]` in place."""
    if is_logistic:
        for index in range(count):
            store(values, index, 0.5 + 0.5 * tanh(0.5 * load(values, index)))
    else:
        for index in range(count):
            store(values, index, tanh(load(values, index)))


@inlined
def compute_activation_derivative(activation: Lanes, is_logistic: bool) -> Lanes:
    """Return the derivative of the activation function, from its output."""
    return (activation if is_logistic else zeros() + 1.0) - activation * activation


@compiled
def propagate_layer(inputs: Any, layer: Any, out: Any, row_count: int, fan_in: int, fan_out: int) -> None:
    """Write the (row, fan_out) pre-activations of a dense layer to `out`."""
    # Unrolling by four rows shares each weight load and hides the latency of the additions.
    for row in range(0, row_count, 4):
        for unit in range(fan_out):
            sum_0 = sum_1 = sum_2 = sum_3 = load(layer, fan_in * fan_out + unit)
            for source in range(fan_in):
                weight, index = load(layer, source * fan_out + unit), row * fan_in + source
                sum_0 += weight * load(inputs, index)
                sum_1 += weight * load(inputs, index + fan_in)
                sum_2 += weight * load(inputs, index + 2 * fan_in)
                sum_3 += weight * load(inputs, index + 3 * fan_in)
            index = row * fan_out + unit
            store(out, index, sum_0)
            store(out, index + fan_out, sum_1)
            store(out, index + 2 * fan_out, sum_2)
            store(out, index + 3 * fan_out, sum_3)


@inlined
def backpropagate_layer(
    inputs: Any, layer: Any, deltas: Any, gradient: Any, row_count: int, fan_in: int, fan_out: int, is_logistic: bool
) -> None:
    """Add a dense layer's contribution to `gradient`, and overwrite its `inputs` with their deltas."""
    for row in range(0, row_count, 4):
        for source in range(fan_in):
            index = row * fan_in + source
            input_0, input_1 = load(inputs, index), load(inputs, index + fan_in)
            input_2, input_3 = load(inputs, index + 2 * fan_in), load(inputs, index + 3 * fan_in)
            sum_0 = sum_1 = sum_2 = sum_3 = -zeros()  # -0 is the additive identity, so LLVM drops the first addition
            for unit in range(fan_out):
                delta_index, weight_index = row * fan_out + unit, source * fan_out + unit
                delta_0, delta_1 = load(deltas, delta_index), load(deltas, delta_index + fan_out)
                delta_2, delta_3 = load(deltas, delta_index + 2 * fan_out), load(deltas, delta_index + 3 * fan_out)
                weight = load(layer, weight_index)
                sum_0 += weight * delta_0
                sum_1 += weight * delta_1
                sum_2 += weight * delta_2
                sum_3 += weight * delta_3
                increment = input_0 * delta_0 + input_1 * delta_1 + input_2 * delta_2 + input_3 * delta_3
                store(gradient, weight_index, load(gradient, weight_index) + increment)
            store(inputs, index, sum_0 * compute_activation_derivative(input_0, is_logistic))
            store(inputs, index + fan_in, sum_1 * compute_activation_derivative(input_1, is_logistic))
            store(inputs, index + 2 * fan_in, sum_2 * compute_activation_derivative(input_2, is_logistic))
            store(inputs, index + 3 * fan_in, sum_3 * compute_activation_derivative(input_3, is_logistic))
    for unit in range(fan_out):
        total = zeros()
        for row in range(row_count):
            total += load(deltas, row * fan_out + unit)
        store(gradient, fan_in * fan_out + unit, load(gradient, fan_in * fan_out + unit) + total)


@compiled
def shift_first_layer(problem: Problem, weights: Any) -> None:
    """Copy the first layer to `problem.first_layer`, adding Σ shift[input] · weights[input, unit] to each bias."""
    layer, shift, unit_count = problem.first_layer, problem.inputs.shift, problem.widths[0]
    for index in range(len(layer)):
        store(layer, index, load(weights, index))
    biases = layer[len(layer) - unit_count :]
    for column in range(len(shift)):
        for unit in range(unit_count):
            store(biases, unit, load(biases, unit) + shift[column] * load(weights, column * unit_count + unit))


@compiled
def propagate_block(problem: Problem, weights: Any, block: int) -> None:
    """Fill `problem.activations` for one row block. The last layer holds each shard's part of the logits."""
    inputs, widths, activations = problem.inputs, problem.widths, problem.activations
    row_count = inputs.block_rows
    for panel in range(inputs.panel_count):
        first_row = (block * inputs.panel_count + panel) * row_count
        multiply_csr(inputs.by_row, first_row, row_count, problem.first_layer, activations[0], widths[0], panel > 0)
    start = len(problem.first_layer)
    for depth in range(1, len(widths)):
        fan_in, fan_out = widths[depth - 1], widths[depth]
        apply_activation(activations[depth - 1], row_count * fan_in, problem.is_logistic)
        propagate_layer(activations[depth - 1], weights[start:], activations[depth], row_count, fan_in, fan_out)
        start += (fan_in + 1) * fan_out


@compiled
def compute_block_loss(problem: Problem, block: int) -> tuple[Lanes, Lanes]:
    """Return each shard's part of Σ sample_weight · loss and Σ sample_weight. Overwrite the logits with deltas."""
    logits, block_rows = problem.activations[len(problem.widths) - 1], problem.inputs.block_rows
    reduce_scatter(logits, block_rows, problem.shard_count)
    rows_per_shard = block_rows // problem.shard_count
    total_loss = total_weight = zeros()
    for row in range(rows_per_shard):
        index = block * rows_per_shard + row
        logit, outcome, weight = load(logits, row), load(problem.outcome, index), load(problem.sample_weights, index)
        exponential = exp_negative(abs(logit))
        is_positive = logit > 0.0
        risk = where(is_positive, 1.0, exponential) / (1.0 + exponential)
        residual = risk - outcome
        if problem.is_squared_error:
            loss, delta = residual * residual, 2.0 * residual * risk * (1.0 - risk)
        else:
            loss, delta = log1p(exponential) + (where(is_positive, 1.0, 0.0) - outcome) * logit, residual
        store(logits, row, weight * delta)
        total_loss += weight * loss
        total_weight += weight
    all_gather(logits, block_rows, problem.shard_count)
    return total_loss, total_weight


@compiled
def backpropagate_block(problem: Problem, weights: Any, gradient: Any, block: int) -> None:
    """Add one row block's contribution to `gradient`, with respect to the weights of the shifted inputs."""
    inputs, widths, activations = problem.inputs, problem.widths, problem.activations
    start = len(weights)
    for depth in range(len(widths) - 1, 0, -1):
        fan_in, fan_out = widths[depth - 1], widths[depth]
        start -= (fan_in + 1) * fan_out
        arrays = (activations[depth - 1], weights[start:], activations[depth], gradient[start:])
        if fan_out == 1 and not problem.is_logistic:  # constant arguments specialize the common case
            backpropagate_layer(*arrays, inputs.block_rows, fan_in, np.int64(1), np.bool_(False))
        else:
            backpropagate_layer(*arrays, inputs.block_rows, fan_in, fan_out, problem.is_logistic)
    column_count = len(inputs.shift) + 1
    first_row = block * column_count
    multiply_csr(inputs.by_column, first_row, column_count, activations[0], gradient, widths[0], np.bool_(True))


@compiled
def compute_objective(problem: Problem, weights: Any, gradient: Any, first_block: int, stop_block: int) -> Lanes:
    """Implement `algebra.evaluate_objective`."""
    shift_first_layer(problem, weights)
    for index in range(len(gradient)):
        store(gradient, index, zeros())
    total_loss = compensation = total_weight = zeros()
    for block in range(first_block, stop_block):
        propagate_block(problem, weights, block)
        block_loss, block_weight = compute_block_loss(problem, block)
        backpropagate_block(problem, weights, gradient, block)
        # Kahan summation: the line search compares objectives that differ in their last bits.
        term = block_loss - compensation
        new_total = total_loss + term
        total_loss, compensation = new_total, (new_total - total_loss) - term
        total_weight += block_weight

    shift, unit_count = problem.inputs.shift, problem.widths[0]
    for column in range(len(shift)):
        for unit in range(unit_count):
            index, bias_index = column * unit_count + unit, len(shift) * unit_count + unit
            store(gradient, index, load(gradient, index) + shift[column] * load(gradient, bias_index))

    total_weight = all_reduce_sum(total_weight, problem.shard_count)
    scale = where(total_weight > 0.0, 1.0 / total_weight, 0.0)
    l2_term = zeros()
    for index in range(len(gradient)):
        l2_gradient = load(problem.penalty, index) * load(weights, index)
        l2_term += l2_gradient * load(weights, index)
        store(gradient, index, (load(gradient, index) * scale + l2_gradient) * load(problem.mask, index))
    return all_reduce_sum(total_loss * scale + 0.5 * l2_term, problem.shard_count)
