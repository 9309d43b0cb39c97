"""Installation into new environments outside the checkout. These tests download the dependencies."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from support import ROOT

pytestmark = pytest.mark.faults


@pytest.mark.parametrize("source", ["a wheel with the lowest dependencies", "a git URL"])
def test_demo_runs_after_installation(tmp_path, source):
    def run_command(*command, directory=tmp_path):
        return subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True).stdout

    copy, bin_directory = tmp_path / "copy", tmp_path / "environment" / "bin"
    shutil.copytree(ROOT / "sweep", copy / "sweep", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    run_command(sys.executable, "-m", "venv", bin_directory.parent)
    if source == "a git URL":
        for step in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=test", "commit", "-m", "copy"]):
            run_command("git", *step, directory=copy)
        requirements = [f"git+{copy.as_uri()}"]
    else:
        run_command(bin_directory / "pip", "wheel", "--no-deps", copy)
        bounds = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        assert all(">=" in bound for bound in bounds)
        requirements = [*tmp_path.glob("*.whl"), *(bound.replace(">=", "==").partition(",")[0] for bound in bounds)]
    run_command(bin_directory / "pip", "install", "--quiet", "--no-compile", *requirements)
    shutil.rmtree(copy)

    assert "Best candidates" in run_command(bin_directory / "sweep", "demo")
    assert (tmp_path / "results" / "demo" / "report.html").exists()
    assert not re.search(r"^(torch|mpi)", run_command(bin_directory / "pip", "freeze"), re.MULTILINE)
    assert list(bin_directory.parent.glob("lib/*/site-packages/sweep/py.typed"))
    shutil.rmtree(bin_directory.parent)
