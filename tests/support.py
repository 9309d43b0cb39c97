"""Synthetic tables, small studies and harnesses that all tests share."""

import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import psutil
import pytest
import tomli_w

from sweep.config.study import parse_study
from sweep.stages.pipeline import Pipeline
from sweep.storage.snapshot import read_context
from sweep.workflow.replay import run_serially

ROOT = Path(__file__).parents[1]
SWEEP = [sys.executable, "-m", "sweep"]
SMALL = {
    "data": {"path": "table.csv", "outcome": "died", "id": "patient"},
    "folds": {"outer": 2, "inner": 3},
    "grid": {"hidden": [0, 3], "weight_decay": [1, 3], "ensemble": [1, 2]},
    "bootstrap": {"samples": 100},
    "rivals": {"models": ["logistic"]},
    "run": {"checkpoint_seconds": 0, "late_seconds": 2},
}
SEARCH_ONLY = {"variables": {"method": "none"}, "bootstrap": {"samples": 0}, "rivals": {"models": []}}


def make_table(row_count=300, seed=0):
    """Generate a synthetic cohort with numeric, binary and categorical variables and the outcome `died`."""
    random = np.random.default_rng(seed)
    age, lab, noise = random.normal(size=(3, row_count))
    smoker, ward = (
        random.random(row_count) < 0.3,
        random.choice(["east", "north", "west"], row_count, p=[0.5, 0.3, 0.2]),
    )
    logit = age + 0.8 * (lab**2 - 1) + 1.2 * smoker + 1.2 * (ward == "west") - 1.2
    return pd.DataFrame(
        {
            "patient": [f"P{index:06}" for index in range(row_count)],
            "age": np.round(60 + 10 * age),
            "lab": np.where(random.random(row_count) < 0.1, np.nan, np.round(5 * np.exp(0.4 * lab), 2)),
            "noise": noise.round(3),
            "smoker": np.where(smoker, "yes", "no"),
            "ward": ward,
            "died": (random.random(row_count) < 1 / (1 + np.exp(-logit))).astype(int),
        }
    )


def merge_studies(*studies):
    """Merge study dictionaries table by table; later keys override earlier ones."""
    result = {}
    for study in studies:
        for table, keys in study.items():
            result[table] = result.get(table, {}) | keys if isinstance(keys, dict) else keys
    return result


def write_study(directory, table=None, **overrides):
    """Write `SMALL` with `overrides` and its table to `directory`, and return the path of the study file."""
    directory.mkdir(parents=True, exist_ok=True)
    (make_table() if table is None else table).to_csv(directory / "table.csv", index=False)
    (directory / "study.toml").write_text(tomli_w.dumps(merge_studies(SMALL, overrides)))
    return directory / "study.toml"


def make_context(table, *studies):
    study = parse_study(merge_studies({"data": {"path": "frame", "outcome": "died"}}, *studies))
    return read_context(study, table)


def run_in_process(context):
    """Run the whole study in this process, and return every outer fold's results with the final model's last."""
    return run_serially(context, Pipeline(context).run())


def read_datasets(run):
    """Read every dataset of results.h5 and model.h5 in a form that compares bitwise."""
    datasets = {}
    for file_name in ("results.h5", "model.h5"):
        with h5py.File(run / file_name) as file:
            names = []
            file.visit(names.append)
            for name in names:
                if isinstance(file[name], h5py.Dataset):
                    array = file[name][...]
                    datasets[f"{file_name}/{name}"] = array.tolist() if array.dtype == object else array.tobytes()
    return datasets


def assert_bitwise_identical(run, expected_run):
    actual, expected = read_datasets(run), read_datasets(expected_run)
    assert len(actual) > 30
    assert [name for name in {*actual, *expected} if actual.get(name) != expected.get(name)] == []


def require_dependency(is_available, reason):
    """Skip the test unless `is_available`. CI installs every dependency, so there the test fails instead."""
    if not is_available:
        (pytest.fail if os.environ.get("SWEEP_TEST_REQUIRE_ALL") else pytest.skip)(reason)


def wait_until(condition, timeout=300, interval=0.05):
    """Poll `condition` every `interval` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition is still false after {timeout} s"
        time.sleep(interval)
    return value


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class CliHarness:
    """Runs the small study in subprocesses, with the task log and fault injection of tests/injection."""

    def __init__(self, directory, **overrides):
        self.study = write_study(directory, **overrides)
        self.run = directory / "run"
        self.control = directory / "control"
        self.control.mkdir()
        paths = [str(ROOT / "tests" / "injection"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "SWEEP_TEST_CONTROL": str(self.control)}
        self.processes = []

    def start_command(self, *arguments, launcher=()):
        """Start `sweep` with `arguments`; by default it runs the study on two workers."""
        arguments = arguments or ("run", self.study, "-o", self.run, "--workers", 2)
        command = list(map(str, [*launcher, *SWEEP, *arguments]))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.processes.append(subprocess.Popen(command, env=self.environment, start_new_session=True, **pipes))
        return self.processes[-1]

    def wait_for_exit(self, process, expect=0, timeout=900):
        """Return stdout and stderr of `process`. `expect` is its exit status, or a predicate on it."""
        output, errors = process.communicate(timeout=timeout)
        assert process.returncode == expect if isinstance(expect, int) else expect(process.returncode), errors
        return output + errors

    def run_command(self, *arguments, expect=0, launcher=()):
        return self.wait_for_exit(self.start_command(*arguments, launcher=launcher), expect)

    def get_status(self):
        return json.loads(self.run_command("status", self.run, "--json"))

    def inject_fault(self, **rule):
        """Replace the fault rule. A call without arguments clears it, which releases blocked tasks."""
        (self.control / "rule.new").write_text(json.dumps(rule))
        (self.control / "rule.new").replace(self.control / "rule")

    def update_study(self, **overrides):
        self.study.write_text(tomli_w.dumps(merge_studies(tomllib.loads(self.study.read_text()), overrides)))

    def block_tasks(self, kind, after=2, **rule):
        """Let `after` more tasks of `kind` complete, and block the following ones until the rule changes."""
        for marker in self.control.glob("blocked-*"):
            marker.unlink()
        completed_count = sum(line.startswith(kind) for line in self.read_task_log())
        self.inject_fault(block=kind, after=completed_count + after, **rule)

    def list_blocked_tasks(self):
        """Return the process ID, host and Slurm variables of each task that has blocked, oldest first."""
        return [json.loads(marker.read_text()) for marker in sorted(self.control.glob("blocked-*"))]

    def wait_for_blocked_task(self, **fields):
        """Wait for an entry of `list_blocked_tasks` whose `fields` contain the given strings, and return it."""

        def find_marker():
            for marker in self.list_blocked_tasks():
                if all(value in (marker[name] or "") for name, value in fields.items()):
                    return marker
            is_local = "SLURM_CONF" not in self.environment
            assert not is_local or self.processes[-1].poll() is None, self.processes[-1].communicate()
            return None

        return wait_until(find_marker, 600)

    def read_task_log(self):
        log = self.control / "log"
        return log.read_text().splitlines() if log.exists() else []

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
