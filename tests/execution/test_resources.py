import os

import pytest
from support import make_context, make_table

from sweep.execution import resources
from sweep.execution.backends.mpi import get_launched_rank_count
from sweep.stages.limits import estimate_worker_bytes


@pytest.fixture(scope="module")
def context():
    return make_context(make_table())


@pytest.fixture
def cgroup_root(monkeypatch, tmp_path):
    """An empty cgroup file system on a machine with 64 cores, outside any scheduler."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    (tmp_path / "membership").write_text("4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/job/step\n")
    return tmp_path


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_worker_count_respects_cpu_affinity(context):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert resources.get_worker_count(context) == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("name", ["SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC"])
def test_core_count_respects_scheduler(cgroup_root, name):
    for value, expected in (("3", 3), ("200", 64), ("", 64), ("0", 64)):
        os.environ[name] = value
        assert resources.get_core_count() == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ({"cpu,cpuacct/job/cpu.cfs_quota_us": "200000", "cpu,cpuacct/job/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_core_count_respects_cgroup_quota(cgroup_root, files, expected):
    for name, text in files.items():
        write_file(cgroup_root / name, text)
    assert resources.get_core_count() == expected


@pytest.mark.parametrize("name", ["job/memory.max", "memory/job/step/memory.limit_in_bytes"])
def test_worker_count_respects_memory_cgroup(cgroup_root, context, name):
    write_file(cgroup_root / name, str(int(2.5 * estimate_worker_bytes(context))))
    assert resources.get_worker_count(context) == 2


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 1),
        ({"SLURM_STEP_NUM_TASKS": "2"}, 2),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PTY_PORT": "1", "SLURM_PROCID": "0"}, 1),
        ({"SLURM_PTY_PORT": "1", "OMPI_COMM_WORLD_SIZE": "4"}, 4),
        ({"SLURM_PTY_PORT": "1", "PMI_SIZE": "4", "MPI_LOCALNRANKS": "2"}, 4),
        ({"PMI_PORT": "host:1", "PMI_ID": "0"}, None),
    ],
)
def test_rank_count_follows_launcher(monkeypatch, environment, expected):
    monkeypatch.setattr(os, "environ", environment)
    assert get_launched_rank_count() == expected
