"""Calls of Slurm's command-line tools, isolated from environment variables that change their meaning."""

import os
import re
import shutil
import subprocess

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

from sweep.errors import RunError

COMMAND_TIMEOUT = 60
OUTAGE_TIMEOUT = 300  # a backup controller takes over after 120 s by default
OUTAGE_PATTERN = "timed out|unable to contact|temporarily|try again|connection refused|connect failure|zero bytes"
# Filters for the query commands, and the description of the job that this process runs in.
IGNORED_PREFIXES = ("SQUEUE_", "SCANCEL_", "SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_", "SBATCH_ARRAY", "SBATCH_WAIT")
KEPT_PREFIXES = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_MPI_TYPE", "SLURM_JWT")


class SlurmError(RunError):
    """A Slurm command failed. That says nothing about the jobs, so it must never be read as an empty queue."""

    def __init__(self, program: str, reason: str) -> None:
        super().__init__(f"{program} failed: {reason}")
        self.reason = reason

    @property
    def is_outage(self) -> bool:
        return re.search(OUTAGE_PATTERN, self.reason, re.IGNORECASE) is not None


def is_slurm_installed() -> bool:
    return shutil.which("squeue") is not None


def run_slurm_command(arguments: list[str], timeout: float = 0) -> str:
    """Return the standard output of a Slurm command. An outage is retried for `timeout` seconds."""
    retrying = Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, SlurmError) and error.is_outage),
        wait=wait_exponential(max=15),
        stop=stop_after_delay(timeout),
        reraise=True,
    )
    return retrying(_run_once, arguments)


def _run_once(arguments: list[str]) -> str:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(KEPT_PREFIXES) or not name.startswith(IGNORED_PREFIXES)
    }
    try:
        process = subprocess.run(
            arguments,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            timeout=COMMAND_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(arguments[0], f"timed out after {COMMAND_TIMEOUT} s") from None
    except OSError as error:
        raise SlurmError(arguments[0], str(error)) from None
    if process.returncode:
        output = process.stderr.strip() or process.stdout.strip()
        raise SlurmError(arguments[0], output or f"exit status {process.returncode}")
    return process.stdout
