"""Keeps the standbys and the array elements of a running coordinator job in the queue.

It runs in a background thread, so a slow or failing Slurm command never stops the job's own work.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from sweep.errors import RunError
from sweep.execution.backends.slurm.commands import SlurmError
from sweep.execution.backends.slurm.queue import COORDINATOR, ELEMENT, Job, SlurmQueue
from sweep.execution.backends.slurm.sbatch import Submitter
from sweep.execution.backends.slurm.sizing import Request, RequestSizer, plan_array_change
from sweep.execution.backends.slurm.work_queue import WorkQueue
from sweep.execution.driver import BatchProgress
from sweep.execution.worker import uses_engine
from sweep.storage.job_records import JobRecord, get_job_path, list_job_records
from sweep.workflow.tasks import Task

STANDBY_COUNT = 2
MAX_STANDBY_SUBMISSIONS = 4 * STANDBY_COUNT  # per coordinator job, whatever squeue reports
MAX_UNPRODUCTIVE_ARRAYS = 3
MIN_INTERVAL, ARRAY_INTERVAL, IDLE_INTERVAL = 2.0, 60.0, 300.0  # seconds between calls of squeue

logger = logging.getLogger(__name__)


class SharedBatch(NamedTuple):
    """A batch that elements may help with."""

    work_queue: WorkQueue
    tasks: list[Task]
    progress: BatchProgress


class Supervisor:
    """Supervises the queue for the coordinator job `job`."""

    def __init__(self, queue: SlurmQueue, sizer: RequestSizer, job: JobRecord) -> None:
        self.standby_count = 0  # at the last query
        self._queue, self._submitter, self._sizer, self._job = queue, Submitter(queue), sizer, job
        self._job_id = job.name.partition("-")[0]
        self._shared_batch: SharedBatch | None = None
        self._has_changed = threading.Event()
        self._standby_submissions, self._unproductive_arrays, self._productive_element_count = 0, 0, 0
        self._element_limit = sizer.settings.jobs
        self._has_extended_standbys = False
        self._admitted: dict[Request, bool] = {}

    def share_batch(self, shared_batch: SharedBatch | None) -> None:
        """Set the batch for which elements are requested. With None, pending elements are cancelled."""
        if shared_batch is not self._shared_batch:
            self._shared_batch = shared_batch
            self._has_changed.set()

    def is_near_time_limit(self) -> bool:
        return get_job_path(self._queue.attempt, self._job.name, ".timeout").exists()

    def requeue_if_last_job(self) -> None:
        """Requeue this job if it is at its time limit and has no standby, as where jobs may not submit jobs."""
        if self.is_near_time_limit():
            with suppress(SlurmError):
                if not self._select_standbys(self._queue.list_jobs()):
                    self._queue.run_command("scontrol", "requeue", self._job_id)

    def _select_standbys(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if job.role == COORDINATOR and job.state == "PENDING" and job.id != self._job_id]

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        stopped = threading.Event()
        thread = threading.Thread(target=self._run_loop, args=[stopped], daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def _run_loop(self, stopped: threading.Event) -> None:
        next_time, retry_interval, was_near_time_limit = 0.0, MIN_INTERVAL, False
        while True:
            is_near_time_limit = self.is_near_time_limit()
            is_due = time.monotonic() >= next_time or is_near_time_limit != was_near_time_limit
            if is_due or (self._has_changed.is_set() and retry_interval == MIN_INTERVAL):
                self._has_changed.clear()
                was_near_time_limit = is_near_time_limit
                if self.reconcile_queue():
                    interval, retry_interval = ARRAY_INTERVAL if self._shared_batch else IDLE_INTERVAL, MIN_INTERVAL
                else:
                    interval = retry_interval = min(2 * retry_interval, ARRAY_INTERVAL)
                next_time = time.monotonic() + interval
            if stopped.wait(MIN_INTERVAL):
                return

    def reconcile_queue(self) -> bool:
        """Submit and cancel jobs until the queue holds those that are needed. Returns False if a command failed."""
        is_reconciled = True
        try:
            jobs = self._queue.list_jobs()
        except RunError as error:
            logger.warning("%s", error)
            return False
        for role, reconcile in ((COORDINATOR, self._reconcile_standbys), (ELEMENT, self._reconcile_elements)):
            try:
                reconcile([job for job in jobs if job.role == role and job.state != "COMPLETING"])
            except (RunError, OSError) as error:
                logger.warning("Continuing without a new %s job: %s", role, error)
                is_reconciled = False
        return is_reconciled

    def _reconcile_standbys(self, jobs: list[Job]) -> None:
        standbys = self._select_standbys(jobs)
        self.standby_count = len(standbys)
        request = self._apply_history(COORDINATOR, Request(self._job.minutes, None, self._sizer.gpu_count))
        if request.minutes > self._job.minutes and not self._has_extended_standbys:
            # A longer standby is submitted before the old ones are cancelled, so that a failure loses none.
            self._submitter.submit_job(COORDINATOR, request)
            self._has_extended_standbys = True
            self._queue.cancel_jobs(standbys)
            self.standby_count = 1
        while self.standby_count < STANDBY_COUNT and self._standby_submissions < MAX_STANDBY_SUBMISSIONS:
            self._submitter.submit_job(COORDINATOR, request)
            self._standby_submissions += 1
            self.standby_count += 1

    def _reconcile_elements(self, elements: list[Job]) -> None:
        shared_batch, required_count = self._shared_batch, 0
        if shared_batch is not None:
            tasks = [shared_batch.tasks[index] for index in shared_batch.work_queue.list_unclaimed_tasks()]
            core_seconds = shared_batch.progress.counters.cost_scale_factor * sum(task.cost for task in tasks)
            required_count = min(self._sizer.count_elements(core_seconds, len(tasks)), self._element_limit)
        pending_count = sum(job.state == "PENDING" for job in elements)
        missing_count = plan_array_change(required_count, len(elements) - pending_count, pending_count)
        if missing_count < 0:
            self._queue.cancel_role(ELEMENT, only_pending=True)
        if missing_count <= 0 or not self._may_submit_array():
            return
        request = self._sizer.size_element(core_seconds, required_count, any(map(uses_engine, tasks)))
        submitted_count = self._submitter.submit_elements(self._apply_history(ELEMENT, request), missing_count)
        self._unproductive_arrays += 1
        if submitted_count < missing_count:
            self._element_limit = max(1, len(elements) + submitted_count)
            logger.warning("The site's limits admit only %d element(s)", len(elements) + submitted_count)

    def _may_submit_array(self) -> bool:
        """Return False after `MAX_UNPRODUCTIVE_ARRAYS` arrays, until another element finishes a task."""
        records = list_job_records(self._queue.attempt)
        productive_count = sum(job.role == ELEMENT and job.task_count > 0 for job in records)
        if productive_count > self._productive_element_count:
            self._productive_element_count, self._unproductive_arrays = productive_count, 0
        return self._unproductive_arrays < MAX_UNPRODUCTIVE_ARRAYS

    def _apply_history(self, role: str, request: Request) -> Request:
        """Return `request` with what earlier jobs have shown: more time and memory, and nodes to exclude."""
        attempt = self._queue.attempt
        records = list_job_records(attempt)
        # This job's own allocation is known to be within the site's limits.
        known_request = Request(
            min(request.minutes, self._job.minutes), self._job.memory_mib or None, request.gpu_count
        )
        timed_out = [
            job for job in records if job.role == role and get_job_path(attempt, job.name, ".timeout").exists()
        ]
        request = Request(
            minutes=max([known_request.minutes, *(2 * job.minutes for job in timed_out)]),
            memory_mib=max(job.memory_mib for job in (self._job, *records)) or None,
            gpu_count=request.gpu_count,
            faulty_nodes=tuple(sorted({node for job in records for node in job.faulty_nodes})),
        )
        for candidate in (request, replace(request, minutes=known_request.minutes)):
            if candidate == known_request or self._is_admitted(candidate):
                return candidate
        return known_request

    def _is_admitted(self, request: Request) -> bool:
        if request not in self._admitted:
            self._admitted[request] = self._submitter.is_admitted(request)
        return self._admitted[request]
