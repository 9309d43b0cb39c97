"""The limits and cost model of the `cpu` engine."""

from math import ceil

from sweep.networks.engines.base import Engine
from sweep.networks.engines.cpu import LANE_COUNT
from sweep.networks.engines.provider import CostRates, EngineProvider, Workload
from sweep.networks.layout import Layout

SHARD_COUNTS = (1, 2, 4, 8, 16)
LANE_GROUP_OVERHEAD = 1.5  # the fixed cost of a lane group, as a multiple of the cost of one hidden unit


class CpuProvider(EngineProvider):
    """One single-threaded worker per core, each training LANE_COUNT networks at a time."""

    libraries = ("numba",)
    cost_rates = CostRates(per_product=3e-11, per_unit=4e-10, per_loss=1.2e-9, per_weight_update=6e-9)
    lane_count = LANE_COUNT

    def load(self) -> type[Engine]:
        from sweep.networks.engines.cpu.engine import CpuEngine

        return CpuEngine

    def count_products(self, workload: Workload) -> float:
        layout = workload.layout
        return layout.weight_count - (1 - workload.density) * layout.input_count * layout.widths[1]

    def estimate_batch_seconds(self, workload: Workload, network_count: int, batch_invariant: bool = True) -> float:
        seconds, layout = super().estimate_batch_seconds(workload, network_count), workload.layout
        if batch_invariant or len(layout.hidden) != 1:
            return seconds
        sharded_cost = _estimate_relative_cost(layout, network_count, choose_shard_count(layout, network_count))
        return seconds * sharded_cost / _estimate_relative_cost(layout, network_count, 1)


def choose_shard_count(layout: Layout, network_count: int, block_rows: int = LANE_COUNT) -> int:
    """Return the number of lanes per network that trains `network_count` networks fastest. It divides `block_rows`."""
    if len(layout.hidden) != 1:
        return 1
    shard_counts = [count for count in SHARD_COUNTS if block_rows % count == 0]
    return min(shard_counts, key=lambda count: _estimate_relative_cost(layout, network_count, count))


def _estimate_relative_cost(layout: Layout, network_count: int, shard_count: int) -> float:
    group_count = ceil(network_count * shard_count / LANE_COUNT)
    return group_count * (ceil(layout.hidden[0] / shard_count) + LANE_GROUP_OVERHEAD)
