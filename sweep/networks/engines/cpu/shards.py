"""Collective operations over the shards of a network.

A network with one hidden layer is the sum of smaller networks, each with some of its hidden units. To fill the
lanes with a small batch, `shard_count` adjacent lanes hold one such shard each. `shard_count` is a power of two;
when it is 1, every function here is the identity.
"""

from typing import Any

from sweep.networks.algebra import load, store, where
from sweep.networks.engines.cpu.compilation import compiled, inlined
from sweep.networks.engines.cpu.lanes import Lanes, transpose_lanes


@inlined
def transpose_shards(a: Lanes, b: Lanes, stride: int) -> tuple[Lanes, Lanes]:
    """Call `transpose_lanes` with a `stride` that is known only at run time."""
    if stride == 1:
        return transpose_lanes(a, b, 1)
    if stride == 2:
        return transpose_lanes(a, b, 2)
    if stride == 4:
        return transpose_lanes(a, b, 4)
    return transpose_lanes(a, b, 8)


@compiled
def all_reduce_sum(value: Lanes, shard_count: int) -> Lanes:
    """Return the sum over each network's shards, bitwise identical in all of them."""
    stride = 1
    while stride < shard_count:
        lower, upper = transpose_shards(value, value, stride)
        value = lower + upper
        stride *= 2
    return value


@compiled
def all_reduce_max(value: Lanes, shard_count: int) -> Lanes:
    """Return the maximum over each network's shards."""
    stride = 1
    while stride < shard_count:
        lower, upper = transpose_shards(value, value, stride)
        value = where(lower > upper, lower, upper)
        stride *= 2
    return value


@compiled
def reduce_scatter(values: Any, row_count: int, shard_count: int) -> None:
    """Sum each row over its shards in place. Row `i · shard_count + s` ends in shard `s` of `values[i]`."""
    stride = 1
    while stride < shard_count:
        for index in range(row_count // (2 * stride)):
            lower, upper = transpose_shards(load(values, 2 * index), load(values, 2 * index + 1), stride)
            store(values, index, lower + upper)
        stride *= 2


@compiled
def all_gather(values: Any, row_count: int, shard_count: int) -> None:
    """Copy each row of the layout of `reduce_scatter` to all shards of `values[row]`, in place."""
    stride = shard_count // 2
    while stride > 0:
        for index in range(row_count // (2 * stride) - 1, -1, -1):
            lower, upper = transpose_shards(load(values, index), load(values, index), stride)
            store(values, 2 * index, lower)
            store(values, 2 * index + 1, upper)
        stride //= 2
