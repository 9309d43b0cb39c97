"""The `[run]` and `[slurm]` tables, which may change between attempts, and the site's defaults for `[slurm]`."""

import os
import re
import sys
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from sweep.config.base import Settings, parse_settings
from sweep.errors import InputError

RESERVED_OPTIONS = ("array", "dependency", "job-name", "output", "error", "nodes", "ntasks", "wait", "wrap")
MIB_PER_UNIT = {"K": 2**-10, "": 1, "M": 1, "G": 2**10, "T": 2**20}
MEMORY_PATTERN = re.compile(r"(\d+)([KMGT]?)B?", re.IGNORECASE)

SingleLine = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]


class RunSettings(Settings):
    checkpoint_seconds: float = Field(30, ge=0, description="Longest that a finished task waits to be saved")
    late_seconds: float = Field(90, ge=0, description="How long a result may take to appear on a shared file system")


class SlurmSettings(Settings):
    jobs: int = Field(100, ge=1, description="Array elements in the queue at once, at most")
    cpus: int = Field(8, ge=1, description="Cores per job; with `nodes`, ranks per node")
    nodes: int | None = Field(None, ge=1, description="Run as one MPI allocation of this many nodes, without arrays")
    minutes: int | None = Field(None, ge=1, description="Time limit per job; by default from the cost estimate")
    partition: SingleLine | None = Field(None, description="sbatch's --partition")
    account: SingleLine | None = Field(None, description="sbatch's --account")
    qos: SingleLine | None = Field(None, description="sbatch's --qos")
    memory: SingleLine | None = Field(None, description='Per node, such as "8G"; by default from the memory estimate')
    gpus: int = Field(0, ge=0, description='GPUs per node for `device = "cuda"`, with one worker on each; at least 1')
    setup: list[str] = Field([], description="Shell lines that each job runs first, such as `module load`")
    python: SingleLine | None = Field(
        None, description='The interpreter command in jobs, such as "apptainer exec sweep.sif python"'
    )
    mail: SingleLine | None = Field(None, description="Address for one message when the run ends or fails")
    extra: dict[str, bool | int | SingleLine] = Field({}, description='Further sbatch options: { constraint = "zen4" }')
    queue_seconds: float = Field(
        300, ge=0, description="The expected queue wait: an element is requested only for at least this much work"
    )

    @field_validator("memory")
    @classmethod
    def _check_memory(cls, memory: str | None) -> str | None:
        if memory is not None and not MEMORY_PATTERN.fullmatch(memory):
            raise ValueError('should be an integer with the unit K, M, G or T, such as "8G"')
        return memory

    @field_validator("extra")
    @classmethod
    def _normalize_options(cls, options: dict) -> dict:
        for name in options:
            if not re.fullmatch(r"[a-z][a-z_-]*", name):
                raise ValueError(f"'{name}' is not the long name of an sbatch option, without its dashes")
            if name.replace("_", "-") in RESERVED_OPTIONS:
                raise ValueError(f"sweep sets '{name}' itself")
        return {name.replace("_", "-"): value for name, value in options.items()}

    @property
    def memory_mib(self) -> int | None:
        """`memory` in MiB. To Slurm, 0 means all of a node's memory."""
        match = MEMORY_PATTERN.fullmatch(self.memory or "")
        return None if match is None else round(int(match[1]) * MIB_PER_UNIT[match[2].upper()])


class SiteSettings(Settings):
    slurm: SlurmSettings = SlurmSettings()


def apply_site_defaults(settings: SlurmSettings) -> SlurmSettings:
    """Fill the keys that `settings` does not set from the site file. `extra` is merged by option."""
    default_paths = [Path(sys.prefix, "etc", "sweep", "site.toml"), Path("/etc/sweep/site.toml")]
    path = os.environ.get("SWEEP_SITE_FILE") or next((path for path in default_paths if path.exists()), None)
    if path is None:
        return settings
    try:
        tables = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the site file {path}: {error}") from None
    site = parse_settings(SiteSettings, tables, f"The site file {path}").slurm
    return site.model_copy(update=settings.model_dump(exclude_unset=True) | {"extra": site.extra | settings.extra})
