"""The cores and memory that this process may use, under a scheduler or a cgroup."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from sweep.networks.engines.registry import get_engine_provider
from sweep.stages.limits import estimate_worker_bytes
from sweep.workflow.context import Context

# Slurm, Grid Engine, PBS Pro, Torque and LSF. The first that is set applies.
CORE_COUNT_VARIABLES = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "NCPUS",
    "PBS_NUM_PPN",
    "LSB_DJOB_NUMPROC",
)
CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def get_worker_count(context: Context) -> int:
    """Return one worker for each GPU or allocated core, as far as the memory limit allows."""
    worker_count = get_engine_provider(context.study.training).get_worker_count(get_core_count())
    return max(1, min(worker_count, get_memory_limit() // estimate_worker_bytes(context)))


def get_core_count() -> int:
    """Return the least of the CPU affinity, the cgroup quotas and the scheduler's allocation."""
    limits = [os.process_cpu_count() or 1, *_read_variables(*CORE_COUNT_VARIABLES)[:1]]
    for directory in _list_cgroups("cpu"):
        quota_and_period = _read_integers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota_and_period) == 2:
            limits.append(math.ceil(quota_and_period[0] / quota_and_period[1]))
    return min(limits)


def get_memory_limit() -> int:
    """Return the least of the machine's memory, the cgroup limits and Slurm's allocation, in bytes."""
    limits = [psutil.virtual_memory().total]
    limits += [mib << 20 for mib in _read_variables("SLURM_MEM_PER_NODE")]
    for directory in _list_cgroups("memory"):
        limits += _read_integers(directory, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def _read_variables(*names: str) -> list[int]:
    """Return the values of those environment variables that hold a positive integer."""
    values = [os.environ.get(name, "") for name in names]
    return [int(value) for value in values if value.isdecimal() and int(value) > 0]


def _list_cgroups(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and its ancestors, in the version 2 hierarchy and in `controller`'s version 1."""
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                cgroup = Path(path.lstrip("/"))
                yield from (CGROUP_ROOT / controllers / ancestor for ancestor in (cgroup, *cgroup.parents))


def _read_integers(directory: Path, *file_names: str) -> list[int]:
    """Return the numbers in those files that exist, without "max" and -1, which mean no limit."""
    fields = []
    for name in file_names:
        with suppress(OSError):
            fields += (directory / name).read_text().split()
    return [int(field) for field in fields if field.isdecimal()]
