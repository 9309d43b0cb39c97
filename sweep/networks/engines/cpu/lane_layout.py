"""Conversion between per-network arrays and the lane arrays of the kernels."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod

import numpy as np

from sweep.networks.engines.cpu import LANE_COUNT
from sweep.networks.layout import Layout

CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class LaneLayout:
    """Networks of `layout`, each split over `shard_count` lanes as `shards` describes.

    A lane array is (…, network, shard). Unused networks repeat the first, so they converge when it does.
    """

    layout: Layout
    shard_count: int = 1

    @property
    def network_count(self) -> int:
        """The networks in one lane group."""
        return LANE_COUNT // self.shard_count

    @cached_property
    def shard_layout(self) -> Layout:
        """The layout of the network in one lane."""
        return Layout(self.layout.input_count, tuple(ceil(size / self.shard_count) for size in self.layout.hidden))

    @cached_property
    def weight_indices(self) -> np.ndarray:
        """(shard weight, shard) indices into the weights of `layout`; -1 for padding."""
        indices = np.arange(self.layout.weight_count)
        if self.shard_count == 1:
            return indices[:, None]
        (unit_count,), (shard_unit_count,) = self.layout.hidden, self.shard_layout.hidden
        by_unit = np.full((self.layout.input_count + 2, shard_unit_count * self.shard_count), -1)
        by_unit[:, :unit_count] = indices[:-1].reshape(-1, unit_count)
        output_bias = np.full(self.shard_count, -1)
        output_bias[0] = indices[-1]
        return np.vstack([by_unit.reshape(-1, self.shard_count), output_bias])

    def allocate_zeros(self, *shape: int) -> np.ndarray:
        """Return a zero lane array aligned to a cache line, since a load across two lines costs double."""
        size = prod(shape) * LANE_COUNT
        buffer = np.zeros(size + CACHE_LINE_BYTES // 4, np.float32)
        start = -buffer.ctypes.data % CACHE_LINE_BYTES // 4
        return buffer[start : start + size].reshape(*shape, self.network_count, self.shard_count)

    def pack_values(self, values: np.ndarray) -> np.ndarray:
        """Return the lane array of (network, index, shard) `values`, broadcasting over shards."""
        lanes = self.allocate_zeros(values.shape[1])
        lanes[:, : len(values)] = values.swapaxes(0, 1)
        lanes[:, len(values) :] = values[0, :, None]
        return lanes

    def pack_weights(self, weights: np.ndarray) -> np.ndarray:
        """Return the lane array of (network, weight) values, with zeros as padding."""
        if self.shard_count == 1:
            return self.pack_values(weights[:, :, None])
        return self.pack_values(np.where(self.weight_indices >= 0, weights[:, self.weight_indices], 0))

    def unpack_weights(self, lanes: np.ndarray) -> np.ndarray:
        """Invert `pack_weights`, for all `network_count` networks."""
        by_network = lanes.swapaxes(0, 1)
        if self.shard_count == 1:
            return by_network[:, :, 0]
        is_weight = self.weight_indices >= 0
        weights = np.empty((self.network_count, self.layout.weight_count), np.float32)
        weights[:, self.weight_indices[is_weight]] = by_network[:, is_weight]
        return weights

    def pack_rows(self, values: np.ndarray, padded_row_count: int) -> np.ndarray:
        """Return (network, row) `values`, padded with zeros, in the layout of `shards.reduce_scatter`."""
        padded = np.zeros((len(values), padded_row_count), np.float32)
        padded[:, : values.shape[1]] = values
        return self.pack_values(padded.reshape(len(values), -1, self.shard_count))
