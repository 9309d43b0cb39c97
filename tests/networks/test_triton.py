"""The Triton kernels. Triton selects its interpreter once per process, so without a GPU they run in subprocesses."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import torch
from support import require_dependency


def run_cases(file_name, tmp_path, interpret):
    require_dependency(find_spec("triton"), "The kernels need Triton")
    environment = os.environ | {"TRITON_INTERPRET": str(int(interpret)), "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).with_name(file_name)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def test_kernels_match_references(tmp_path):
    run_cases("triton_numerical_cases.py", tmp_path, interpret=not torch.cuda.is_available())


def test_kernels_compile_for_hopper(tmp_path):
    """The interpreter accepts code that the compiler rejects."""
    run_cases("triton_compilation_cases.py", tmp_path, interpret=False)
