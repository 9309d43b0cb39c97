"""The batch script and the sbatch options of a job."""

import shlex
import sys
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined, Template

from sweep.config.slurm import SlurmSettings
from sweep.execution.backends.slurm.commands import OUTAGE_PATTERN, OUTAGE_TIMEOUT
from sweep.execution.backends.slurm.queue import COORDINATOR, SlurmQueue
from sweep.execution.backends.slurm.sizing import GPU_OPTIONS, Request, format_memory
from sweep.storage.attempts import Attempt

WARNING_SECONDS = 15  # before the time limit; Slurm may send the signal up to a minute earlier
MAX_SELF_RETRIES = 6


class BatchScript(NamedTuple):
    """`options` repeats the `#SBATCH` lines of `text`, because only the command line overrides SBATCH_* variables."""

    options: list[str]
    text: str


def get_slurm_settings(attempt: Attempt) -> SlurmSettings:
    return SlurmSettings(**attempt.record.settings["slurm"])


def render_script(attempt: Attempt, role: str, request: Request, element_count: int | None = None) -> BatchScript:
    """Return the script of one job of `role`, or of an array of `element_count` elements."""
    settings = get_slurm_settings(attempt)
    values = _build_options(attempt, settings, role, request)
    if element_count is not None:
        values["array"] = f"0-{element_count - 1}"
    options = [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in values.items()
        if value is not None and value is not False
    ]
    text = _load_template().render(
        options=options,
        request=request,
        role=role,
        is_coordinator=role == COORDINATOR,
        run_directory=attempt.run.path,
        job_directory=attempt.job_directory,
        attempt_number=attempt.number,
        setup=settings.setup,
        python=settings.python or shlex.quote(sys.executable),
        mail=settings.mail,
        ranks_per_node=settings.nodes and values["ntasks-per-node"],
        cpus_per_rank=values["cpus-per-task"],
        excluded_nodes=values["exclude"] or "",
        late_seconds=round(attempt.record.settings["run"]["late_seconds"]),
        outage_pattern=OUTAGE_PATTERN,
        outage_timeout=OUTAGE_TIMEOUT,
        max_retries=MAX_SELF_RETRIES,
    )
    return BatchScript(options, text)


def _build_options(attempt: Attempt, settings: SlurmSettings, role: str, request: Request) -> dict[str, object]:
    """Return the value of each sbatch option. `slurm.extra` replaces an option of the same name."""
    queue, extra = SlurmQueue(attempt), dict(settings.extra)
    task_count = (request.gpu_count or settings.cpus) if settings.nodes else 1
    has_extra_gpus = any(extra.get(name) for name in GPU_OPTIONS) or "gpu" in str(extra.get("gres"))
    excluded_nodes = [str(nodes) for nodes in (extra.pop("exclude", None), *request.faulty_nodes) if nodes]
    options: dict[str, object] = {
        "job-name": queue.get_job_name(role),
        "nodes": settings.nodes or 1,
        "ntasks-per-node": task_count,
        "cpus-per-task": max(1, settings.cpus // task_count),
        "time": request.minutes,
        "mem": None if request.memory_mib is None else format_memory(request.memory_mib),
        "gpus-per-node": None if has_extra_gpus else request.gpu_count or None,
        "partition": settings.partition,
        "account": settings.account,
        "qos": settings.qos,
        "exclude": ",".join(excluded_nodes) or None,
        "output": "/dev/null",
        "signal": f"B:USR2@{WARNING_SECONDS}",
        "requeue": not extra.get("no-requeue"),
        "dependency": "singleton" if role == COORDINATOR else None,  # one coordinator job runs at a time
    }
    for option in queue.get_cluster_options():
        extra["clusters"] = option.partition("=")[2]
    return options | extra


@cache
def _load_template() -> Template:
    def quote_option(option: str) -> str:
        name, separator, value = option.partition("=")
        return name + separator + (shlex.quote(value) if separator else "")

    environment = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    environment.filters |= {"quote": lambda value: shlex.quote(str(value)), "quote_option": quote_option}
    return environment.from_string(files(__package__).joinpath("job.sh.j2").read_text())
