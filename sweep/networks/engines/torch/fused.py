"""`backward.compute_head_loss` as one GPU kernel, which reads and writes the activations once."""

import torch
import triton
import triton.language as tl

from sweep.config.training import TrainingSettings

TILE_SIZE = 2048  # 16 elements per thread, which fit in registers


def compute_head_loss(
    products: torch.Tensor,
    head: torch.Tensor,
    outcome: torch.Tensor,
    sample_weights: torch.Tensor,
    training: TrainingSettings,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Like `backward.compute_head_loss`, but overwrites `products` with the derivative with respect to them."""
    network_count, unit_count, row_count = products.shape
    products, head, sample_weights = (
        products.contiguous(),
        head.contiguous(),
        sample_weights.expand(network_count, row_count),
    )
    loss, gradient = products.new_empty(network_count), torch.empty_like(head)
    compute_head_loss_kernel[(network_count,)](
        *(products, head, outcome, sample_weights, loss, gradient, sample_weights.stride(0), unit_count, row_count),
        **get_kernel_constants(unit_count, training),
    )
    return loss, products, gradient


def get_kernel_constants(unit_count: int, training: TrainingSettings) -> dict[str, int]:
    """Return the compile-time arguments of the kernel."""
    tile_units = max(4, triton.next_power_of_2(unit_count))
    return {
        "tanh": training.activation == "tanh",
        "cross_entropy": training.loss == "cross_entropy",
        "tile_units": tile_units,
        "tile_rows": min(128, TILE_SIZE // tile_units),
    }


# Each specialization would be compiled separately, and could change the order of summation.
@triton.jit(
    do_not_specialize=["sample_weight_stride", "unit_count", "row_count"],
    do_not_specialize_on_alignment=["head", "outcome", "sample_weights"],
)
def compute_head_loss_kernel(
    products: tl.tensor,
    head: tl.tensor,
    outcome: tl.tensor,
    sample_weights: tl.tensor,
    loss: tl.tensor,
    gradient: tl.tensor,
    sample_weight_stride: int,
    unit_count: int,
    row_count: int,
    tanh: tl.constexpr,
    cross_entropy: tl.constexpr,
    tile_units: tl.constexpr,
    tile_rows: tl.constexpr,
) -> None:
    """One program processes all rows of one network."""
    network = tl.program_id(0).to(tl.int64)
    units = tl.arange(0, tile_units)
    is_unit = units < unit_count
    products += network * unit_count * row_count
    head += network * (2 * unit_count + 1)
    gradient += network * (2 * unit_count + 1)
    biases = tl.load(head + units, is_unit, 0.0)[:, None]
    output_weights = tl.load(head + unit_count + units, is_unit, 0.0)[:, None]
    output_bias = tl.load(head + 2 * unit_count)

    bias_gradient, output_gradient = (
        tl.zeros((tile_units, tile_rows), tl.float32),
        tl.zeros((tile_units, tile_rows), tl.float32),
    )
    output_bias_gradient, losses = tl.zeros((tile_rows,), tl.float32), tl.zeros((tile_rows,), tl.float32)
    for first_row in range(0, row_count, tile_rows):
        rows = first_row + tl.arange(0, tile_rows)
        is_row = rows < row_count
        pointers, is_valid = products + units[:, None] * row_count + rows[None, :], is_unit[:, None] & is_row[None, :]
        target = tl.load(outcome + rows, is_row, 0.0)
        sample_weight = tl.load(sample_weights + network * sample_weight_stride + rows, is_row, 0.0)
        pre_activations = tl.load(pointers, is_valid, 0.0) + biases
        if tanh:
            hidden = 2 * tl.sigmoid(2 * pre_activations) - 1
            derivative = 1 - hidden * hidden
        else:
            hidden = tl.sigmoid(pre_activations)
            derivative = hidden * (1 - hidden)
        logit = tl.sum(output_weights * hidden, axis=0) + output_bias
        risk = tl.sigmoid(logit)
        residual = risk - target
        if cross_entropy:
            row_loss = tl.log(1 + tl.exp(-tl.abs(logit))) + tl.where(logit > 0, 1 - target, -target) * logit
            output_delta = residual * sample_weight
        else:
            row_loss = residual * residual
            output_delta = 2 * residual * risk * (1 - risk) * sample_weight
        delta = output_weights * output_delta[None, :] * derivative
        tl.store(pointers, delta, is_valid)
        bias_gradient += delta
        output_gradient += hidden * output_delta[None, :]
        output_bias_gradient += output_delta
        losses += row_loss * sample_weight

    tl.store(gradient + units, tl.sum(bias_gradient, axis=1), is_unit)
    tl.store(gradient + unit_count + units, tl.sum(output_gradient, axis=1), is_unit)
    tl.store(gradient + 2 * unit_count, tl.sum(output_bias_gradient))
    tl.store(loss + network, tl.sum(losses))
