"""The supervisor against a fake sbatch and a queue that stays empty, as when every job dies at once."""

from collections import Counter

import pytest

from sweep.config.slurm import RunSettings, SlurmSettings
from sweep.execution.backends.slurm import supervisor as supervisor_module
from sweep.execution.backends.slurm.queue import COORDINATOR, ELEMENT, SlurmQueue
from sweep.execution.backends.slurm.sbatch import Submitter
from sweep.execution.backends.slurm.sizing import RequestSizer
from sweep.execution.backends.slurm.work_queue import WorkQueue
from sweep.execution.driver import BatchProgress
from sweep.storage.attempts import Attempt
from sweep.storage.job_records import JobRecord, get_job_path, write_job_record
from sweep.storage.progress import ProgressCounters
from sweep.storage.run_directory import RunDirectory
from sweep.storage.task_batches import TaskBatch
from sweep.workflow.tasks import Task

SETTINGS = SlurmSettings(jobs=10, cpus=1)
TASKS = [Task("search", "search", 600.0, b"", b"", b"", None)] * 100


@pytest.fixture
def attempt(tmp_path):
    run = RunDirectory(tmp_path)
    run.checkpoints.mkdir()
    return Attempt.create(run, "slurm", 1, settings={"slurm": SETTINGS.model_dump(), "run": RunSettings().model_dump()})


@pytest.fixture
def submissions(monkeypatch):
    """The role and the request of each call of sbatch."""
    calls = []

    def submit_elements(self, request, element_count):
        calls.append((ELEMENT, request))
        return element_count

    monkeypatch.setattr(SlurmQueue, "list_jobs", lambda self: [])
    monkeypatch.setattr(Submitter, "submit_job", lambda self, role, request: calls.append((role, request)))
    monkeypatch.setattr(Submitter, "submit_elements", submit_elements)
    monkeypatch.setattr(Submitter, "is_admitted", lambda self, request: request.minutes <= 60)
    return calls


@pytest.fixture
def supervisor(attempt, submissions):
    job = JobRecord("1-0", COORDINATOR, 0.0, 1, 30, 1024, [])
    supervisor = supervisor_module.Supervisor(SlurmQueue(attempt), RequestSizer(SETTINGS, 2**29, 0), job)
    work_queue = WorkQueue.create(attempt, TaskBatch(attempt.run, "000000-0"), [[index] for index in range(100)])
    progress = BatchProgress("search", ProgressCounters(), 60_000)
    supervisor.share_batch(supervisor_module.SharedBatch(work_queue, TASKS, progress))
    return supervisor


def test_resubmission_is_bounded(supervisor, submissions):
    for _ in range(50):
        assert supervisor.reconcile_queue()
    assert Counter(role for role, _ in submissions) == {
        COORDINATOR: supervisor_module.MAX_STANDBY_SUBMISSIONS,
        ELEMENT: supervisor_module.MAX_UNPRODUCTIVE_ARRAYS,
    }


@pytest.mark.parametrize(("timed_out_minutes", "expected_minutes"), [(30, 60), (60, 30)])
def test_request_follows_earlier_elements(attempt, supervisor, submissions, timed_out_minutes, expected_minutes):
    write_job_record(attempt, JobRecord("2-0", ELEMENT, 0.0, 1, timed_out_minutes, 2048, ["n1"]))
    get_job_path(attempt, "2-0", ".timeout").touch()
    supervisor.reconcile_queue()
    request = dict(submissions)[ELEMENT]
    assert (request.minutes, request.memory_mib, request.faulty_nodes) == (expected_minutes, 2048, ("n1",))


def test_concurrent_claims_cover_each_task_once(attempt):
    WorkQueue.create(attempt, TaskBatch(attempt.run, "000000-0"), [[0, 1], [2], [3, 4], [5]])
    first, second = (WorkQueue.read_latest(attempt).claim_tasks() for _ in range(2))
    assert [next(first), next(second), next(second), *first, *second] == [0, 2, 3, 1, 5, 4]
