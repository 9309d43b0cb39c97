"""An attempt's jobs in Slurm's queue. They are identified by their names, so no job ID needs to be stored."""

import getpass
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sweep.execution.backends.slurm.commands import run_slurm_command
from sweep.storage.attempts import Attempt

COORDINATOR, ELEMENT, PROBE = ROLES = ("coordinator", "element", "probe")
QUEUED_STATES = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "COMPLETING")
# Reasons for which a job stays pending forever, however idle the cluster is.
BLOCKING_REASON = re.compile(
    "Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Max\\w*Per(Job|Node|Limit)|Invalid(Account|QOS)"
    "|(Account|QOS)NotAllowed"
)


class Job(NamedTuple):
    """A job or an array element, as squeue lists it."""

    id: str
    role: str
    state: str
    core_count: int
    reason: str

    @property
    def is_blocked(self) -> bool:
        return self.state == "PENDING" and BLOCKING_REASON.search(self.reason) is not None


@dataclass(frozen=True)
class SlurmQueue:
    """Queries and cancels the jobs of `attempt`. An outage is retried for `timeout` seconds."""

    attempt: Attempt
    timeout: float = 0

    def get_job_name(self, role: str) -> str:
        study_name = re.sub(r"[^\w.-]+", "_", self.attempt.record.study_name, flags=re.ASCII)[:40]
        return f"sweep-{study_name}-{role}-{self.attempt.record.token}"

    def get_cluster_options(self) -> list[str]:
        """Return the option that selects the cluster which accepted the attempt's first job, if one was named."""
        with suppress(FileNotFoundError):
            return [f"--clusters={self.attempt.get_path('.cluster').read_text()}"]
        return []

    def run_command(self, program: str, *arguments: str) -> str:
        return run_slurm_command([program, *self.get_cluster_options(), *arguments], self.timeout)

    def list_jobs(self) -> list[Job]:
        """Return the attempt's unfinished jobs, with one entry for each array element."""
        roles = {self.get_job_name(role): role for role in ROLES}
        rows = self._query(f"--name={','.join(roles)}")
        return [
            Job(job_id, roles[name], state, int(core_count), reason)
            for job_id, name, state, core_count, reason in rows
            if name in roles and state in QUEUED_STATES
        ]

    def is_job_running(self, job_id: str) -> bool:
        """Return whether any job of the attempt's user, not only one of `list_jobs`, runs under `job_id`."""
        return any(row[0] == job_id and row[2] != "PENDING" for row in self._query(id_format="%A"))

    def cancel_jobs(self, jobs: list[Job]) -> None:
        if jobs:
            self.run_command("scancel", "--quiet", *(job.id for job in jobs))

    def cancel_role(self, role: str, *, only_pending: bool) -> None:
        """Cancel the jobs of `role` by name, which needs no answer from squeue."""
        state_filter = ["--state=PENDING"] if only_pending else []
        self.run_command(
            "scancel", "--quiet", *self._get_user_option(), *state_filter, f"--name={self.get_job_name(role)}"
        )

    def _get_user_option(self) -> list[str]:
        return [f"--user={self.attempt.record.user}"] if self.attempt.record.user else []

    def _query(self, *filters: str, id_format: str = "%i") -> list[list[str]]:
        user = self.attempt.record.user
        user_filter = "--me" if user is None or user == getpass.getuser() else f"--user={user}"
        output = self.run_command(
            "squeue", user_filter, "--all", "--array", "--noheader", f"--format={id_format}|%j|%T|%C|%r", *filters
        )
        rows = (line.strip().split("|", 4) for line in output.splitlines())
        return [row for row in rows if len(row) == 5]  # wrappers and --clusters print other lines
