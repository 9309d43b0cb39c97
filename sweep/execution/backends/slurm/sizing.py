"""Sizes Slurm requests from cost estimates. Nothing here calls Slurm, so the simulation uses it as it is."""

import math
from dataclasses import dataclass, replace

from sweep.config.slurm import SlurmSettings
from sweep.stages.limits import estimate_worker_bytes
from sweep.workflow.context import Context

TIME_MARGIN, MEMORY_MARGIN = 2.0, 1.25
MIN_MINUTES, MAX_MINUTES = 10, 24 * 60
COORDINATOR_SECONDS = 3600  # the work that a coordinator job expects to keep, while elements take the rest
CHUNK_SECONDS, MAX_CHUNKS_PER_JOB = 15.0, 40
GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")


@dataclass(frozen=True)
class Request:
    """The resources of one job that vary within an attempt. Memory is per node; None is the site's default."""

    minutes: int
    memory_mib: int | None
    gpu_count: int = 0
    faulty_nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class RequestSizer:
    """Sizes jobs under `settings`. A worker needs `worker_bytes`, and `gpu_count` is per node."""

    settings: SlurmSettings
    worker_bytes: int
    gpu_count: int

    @classmethod
    def from_context(cls, context: Context, settings: SlurmSettings | None = None) -> RequestSizer:
        """Return the sizer of `context`, under `settings` or else the study's `[slurm]` table."""
        settings = settings or context.study.slurm
        gpu_count = max(settings.gpus, 1) if context.study.training.device == "cuda" else 0
        return cls(settings, estimate_worker_bytes(context), gpu_count)

    @property
    def workers_per_node(self) -> int:
        return self.gpu_count or self.settings.cpus

    @property
    def workers_per_job(self) -> int:
        return self.workers_per_node * (self.settings.nodes or 1)

    def count_elements(self, core_seconds: float, task_count: int) -> int:
        """Return how many elements should help the coordinator job with `task_count` tasks of `core_seconds` in all.

        Every job, the coordinator included, must get at least `queue_seconds` of work: with less, the running jobs
        finish before the queue starts another.
        """
        if self.settings.nodes:
            return 0
        element_count = min(self.settings.jobs, math.ceil(task_count / self.workers_per_job))
        if self.settings.queue_seconds > 0:
            job_count = int(core_seconds / self.workers_per_job / self.settings.queue_seconds)
            element_count = min(element_count, job_count - 1)
        return max(element_count, 0)

    def size_coordinator(self, core_seconds: float) -> Request:
        """Return the request of a coordinator job, when the whole run has `core_seconds` of work left."""
        seconds = core_seconds / self.workers_per_job
        if not self.settings.nodes:
            seconds = min(seconds, max(COORDINATOR_SECONDS, seconds / (self.settings.jobs + 1)))
        return self._size_job(seconds)

    def size_element(self, core_seconds: float, element_count: int, uses_engine: bool) -> Request:
        """Return the request of `element_count` elements for `core_seconds` of work."""
        # An element that starts early also does the work of those that are still pending.
        seconds = core_seconds / self.workers_per_job / (element_count + 1) + 2 * self.settings.queue_seconds
        request = self._size_job(seconds)
        return request if uses_engine else replace(request, gpu_count=0)

    def _size_job(self, seconds: float) -> Request:
        minutes = min(max(5 * math.ceil(TIME_MARGIN * seconds / 300), MIN_MINUTES), MAX_MINUTES)
        return Request(self.settings.minutes or minutes, self._size_memory(), self.gpu_count)

    def _size_memory(self) -> int | None:
        if any(self.settings.extra.get(option) for option in MEMORY_OPTIONS):
            return None
        if self.settings.memory_mib is not None:
            return self.settings.memory_mib
        process_count = self.workers_per_node + 1  # the coordinating process holds the table too
        return 256 * math.ceil(MEMORY_MARGIN * process_count * self.worker_bytes / 2**28)

    def split_into_chunks(self, seconds_by_task: dict[int, float]) -> list[list[int]]:
        """Group the task indices into chunks, the units that jobs claim. Those with the longest tasks come first."""
        chunk_seconds = max(
            min(CHUNK_SECONDS, self.settings.queue_seconds) * self.workers_per_job,
            sum(seconds_by_task.values()) / (MAX_CHUNKS_PER_JOB * (self.settings.jobs + 1)),
        )
        chunks: list[list[int]] = []
        filled_seconds = math.inf
        for index, seconds in seconds_by_task.items():  # in order, since neighbours use the same encoded split
            if not chunks or (filled_seconds >= chunk_seconds and len(chunks[-1]) >= self.workers_per_job):
                chunks.append([])
                filled_seconds = 0.0
            chunks[-1].append(index)
            filled_seconds += seconds
        return sorted(chunks, key=lambda chunk: -max(seconds_by_task[index] for index in chunk))


def plan_array_change(required_count: int, running_count: int, pending_count: int) -> int:
    """Return the number of elements to submit, or minus `pending_count` if the pending ones are no longer needed."""
    if required_count <= running_count:
        return -pending_count
    return max(0, required_count - running_count - pending_count)


def format_memory(memory_mib: int) -> str:
    """Return `memory_mib` in sbatch's notation."""
    return f"{memory_mib // 1024}G" if memory_mib and memory_mib % 1024 == 0 else f"{memory_mib}M"
