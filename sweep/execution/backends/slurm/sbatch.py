"""Submits an attempt's jobs, within the site's limits."""

import logging
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sweep.execution.backends.slurm.commands import SlurmError, run_slurm_command
from sweep.execution.backends.slurm.queue import COORDINATOR, ELEMENT, PROBE, SlurmQueue
from sweep.execution.backends.slurm.script import BatchScript, get_slurm_settings, render_script
from sweep.execution.backends.slurm.sizing import Request

# The line of `--parsable`, or the usual one if a wrapper drops that option.
JOB_ID_LINE = re.compile(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$", re.MULTILINE)
JOB_COUNT_LIMIT = re.compile(r"Invalid job array|(Max|Grp)Submit|MaxJobCount|too many jobs", re.IGNORECASE)
# Slurm's text for any violated accounting limit. The line before it, if there is one, names the limit.
ACCOUNTING_LIMIT = re.compile("job submit limit")
TIME_LIMIT = re.compile(r"TimeLimit|MaxWall|time limit is invalid|MinutesPerJob|PartitionConfig")
MEMORY_LIMIT = re.compile(r"Memory|MaxMem|node configuration", re.IGNORECASE)

logger = logging.getLogger(__name__)


class BlockedJobError(SlurmError):
    """Slurm accepted a job that it will never start."""

    def __init__(self, reason: str) -> None:
        super().__init__("sbatch", f"the job would stay pending forever ({reason})")


@dataclass(frozen=True)
class Submitter:
    queue: SlurmQueue

    def submit_job(self, role: str, request: Request) -> None:
        self._submit_script(render_script(self.queue.attempt, role, request))

    def submit_elements(self, request: Request, element_count: int) -> int:
        """Submit an array of `element_count` elements, or as many as the site's limits admit. Returns that number."""
        while element_count:
            try:
                self._submit_script(render_script(self.queue.attempt, ELEMENT, request, element_count))
                break
            except SlurmError as error:
                if not (JOB_COUNT_LIMIT.search(error.reason) or ACCOUNTING_LIMIT.search(error.reason)):
                    raise
                element_count = 3 * element_count // 4
        return element_count

    def submit_first_coordinator(self, request: Request) -> Request:
        """Submit a coordinator job, with less time or memory than `request` if a limit demands it.

        Returns the accepted request. Memory that the study sets is never reduced.
        """
        is_memory_estimated = get_slurm_settings(self.queue.attempt).memory is None
        original, memory_options = request, _list_smaller_memory(request.memory_mib if is_memory_estimated else None)
        first_error = None
        while True:
            try:
                self._submit_checked(COORDINATOR, render_script(self.queue.attempt, COORDINATOR, request))
                return request
            except SlurmError as error:
                first_error = first_error or error
                if TIME_LIMIT.search(error.reason) and request.minutes > 1:
                    request = replace(request, minutes=_get_shorter_limit(request.minutes))
                elif MEMORY_LIMIT.search(error.reason) and (memory_mib := next(memory_options, 0)) != 0:
                    request = replace(request, memory_mib=memory_mib)
                else:
                    raise (error if request.minutes == original.minutes else first_error) from None

    def is_admitted(self, request: Request) -> bool:
        """Return whether the site's limits would let a job with `request` start. An empty job is the only test."""
        options = render_script(self.queue.attempt, PROBE, request).options
        try:
            self._submit_checked(PROBE, BatchScript(options, "#!/bin/sh\n"))
        except SlurmError as error:
            if error.is_outage:
                raise
            logger.warning("The site does not admit %s: %s", request, error)
            return False
        self.queue.cancel_role(PROBE, only_pending=False)
        return True

    def _submit_checked(self, role: str, script: BatchScript) -> None:
        """Submit a job, and cancel it if it is blocked: by default, Slurm accepts jobs that exceed a limit."""
        job_id = self._submit_script(script)
        try:
            blocked = [job for job in self.queue.list_jobs() if job.id == job_id and job.is_blocked]
        except SlurmError as error:
            logger.warning("Cannot check the %s job: %s", role, error)
            return
        if blocked:
            self.queue.cancel_jobs(blocked)
            raise BlockedJobError(blocked[0].reason)

    def _submit_script(self, script: BatchScript) -> str | None:
        """Return the job ID, or None if a wrapper hides it. Later jobs go to the cluster that accepts the first."""
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="sweep-", suffix=".sh") as file:
            file.write(script.text)
            file.flush()
            output = run_slurm_command(["sbatch", "--parsable", *script.options, file.name], self.queue.timeout)
        job_id, cluster = next(reversed(JOB_ID_LINE.findall(output)), (None, None))
        if cluster and not self.queue.get_cluster_options():
            self.queue.attempt.write_file(".cluster", cluster)
        logger.info("Submitted job %s: %s", job_id, " ".join(script.options))
        return job_id


def _get_shorter_limit(minutes: int) -> int:
    """Return the longest customary time limit below `minutes`."""
    return max(limit for limit in (1, 2, 5, 10, 15, 20, 30, 60, 120, 240, 360, 480, 720, 1440, 2880) if limit < minutes)


def _list_smaller_memory(memory_mib: int | None) -> Iterator[int | None]:
    """Yield the requests to try after `memory_mib` is rejected. The last is the site's default."""
    if memory_mib:
        yield from (3 * memory_mib // 4, memory_mib // 2, None)
