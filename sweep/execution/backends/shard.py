"""`--share`: one element of a hand-written job array. Elements do not communicate, so the partition is static."""

import heapq
from dataclasses import dataclass

from sweep.errors import RESUME_HINT
from sweep.execution.coordinator import PendingBatch
from sweep.execution.driver import BatchOutcome, BatchProgress, PoolBackend
from sweep.stages.pipeline import PRELIMINARY_STAGES
from sweep.storage.attempts import ReportedError


def partition_tasks(costs: list[float], shard_count: int) -> list[list[int]]:
    """Return the task indices of each shard: the costliest task first, each to the least loaded shard."""
    shards: list[list[int]] = [[] for _ in range(shard_count)]
    loads = [(0.0, 0, shard_index) for shard_index in range(shard_count)]
    for index in sorted(range(len(costs)), key=lambda index: -costs[index]):
        load, task_count, shard_index = loads[0]
        shards[shard_index].append(index)
        heapq.heapreplace(loads, (load + costs[index], task_count + 1, shard_index))
    return shards


@dataclass
class ShardBackend:
    """Runs preliminary batches in full, then shard `shard_index` (from 0) of the next batch, and defers the rest."""

    local: PoolBackend
    shard_index: int
    shard_count: int

    def run_batch(self, pending: PendingBatch, progress: BatchProgress) -> BatchOutcome:
        if progress.stage in PRELIMINARY_STAGES:
            return self.local.run_batch(pending, progress)
        # Finished tasks are partitioned too, so that elements which start at different times agree.
        shard = partition_tasks([task.cost for task in pending.tasks], self.shard_count)[self.shard_index]
        runner, missing = self.local.runner, set(pending.missing)
        self.local.track_progress(progress, runner.pool.worker_count * self.shard_count)
        if not runner.run_tasks(pending, [index for index in shard if index in missing]):
            raise ReportedError(f"Tasks of this shard failed.{runner.attempt.describe_errors()}\n{RESUME_HINT}")
        return BatchOutcome.DEFERRED
