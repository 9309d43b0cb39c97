"""`python -m benchmarks [NAME …]`: each benchmark beside its peers, in a fresh directory."""

import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from sweep.threads import SINGLE_THREAD_ENVIRONMENT

QUICK = ["networks", "elimination", "checkpoints", "reading", "predicting"]
LONG = [
    "studies",
    "reuse",
    "whole_sweep",
    "parallel",
    "growth",
    "planning",
    "accuracy",
    "racing",
    "coverage",
    "auc_coverage",
    "nested_coverage",
    "false_alarms",
    "censoring",
    "methods",
    "paper",
    "cluster",
    "gpu",
]
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # they hold the peers to an older BLAS kernel


def describe_machine() -> None:
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_info

    cpu_info = Path("/proc/cpuinfo").read_text()
    cpu = cpu_info.partition("model name")[2].partition("\n")[0].strip("\t: ") or platform.machine()
    kernels = {
        f"{library['internal_api']} {library.get('architecture')}"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    print(
        f"CPU: {cpu}{', AVX-512' * ('avx512f' in cpu_info)}, {len(os.sched_getaffinity(0))} cores. BLAS: "
        f"{', '.join(kernels)}."
    )


def main() -> None:
    names = sys.argv[1:] or QUICK
    if unknown := set(names) - {*QUICK, *LONG}:
        raise SystemExit(f"No benchmark is called {min(unknown)}. There are: {', '.join(QUICK + LONG)}.")
    for name in BLAS_OVERRIDES:
        os.environ.pop(name, None)
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    sys.stdout.reconfigure(line_buffering=True)
    describe_machine()
    import_module("sweep.networks.engines.cpu.kernels")  # so that no timed run compiles
    for name in names:
        benchmark = import_module(f"benchmarks.{name}")
        print(f"\n== {name}: {benchmark.__doc__.splitlines()[0]}")
        with tempfile.TemporaryDirectory() as directory:
            benchmark.main(Path(directory))


if __name__ == "__main__":
    main()
