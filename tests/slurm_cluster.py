"""A real four-node Slurm for one test, from slurm/local-slurm."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from support import ROOT, CliHarness, assert_bitwise_identical, require_dependency, wait_until

# Without a queue wait to save, every batch is offered to elements.
SLURM_TABLE = {"jobs": 2, "cpus": 1, "minutes": 30, "queue_seconds": 0}
IN_ELEMENT, IN_COORDINATOR = {"SLURM_JOB_NAME": "-element-"}, {"SLURM_JOB_NAME": "-coordinator-"}


class SlurmCluster:
    """`directory` holds the test's files. The cluster's state has a short path of its own, for its sockets."""

    def __init__(self, directory):
        self.directory, self.state = directory, Path(tempfile.mkdtemp(prefix="slurm-"))
        self.mock_directory, self.harnesses = self.state.with_name(f"{self.state.name}-bin"), []
        self.mock_directory.mkdir()
        path = os.pathsep.join([str(self.mock_directory), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.environment = {"SLURM_CONF": str(self.state / "slurm.conf"), "PATH": path}

    def control(self, *arguments, **environment):
        subprocess.run(
            ["bash", ROOT / "slurm" / "local-slurm", self.state, *arguments], env=os.environ | environment, check=True
        )

    def start(self, configuration="", **environment):
        """Start the cluster with the extra slurm.conf lines `configuration`."""
        # Clusters search for free ports, so two must not start at once.
        with (self.state.parent / "sweep-test-clusters.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # On a loaded machine, a healthy node can miss the default timeouts of the script.
            timeouts = "MessageTimeout=30\nSlurmdTimeout=60\nBatchStartTimeout=60"
            self.control("up", LOCAL_SLURM_EXTRA=f"{timeouts}\n{configuration}", **environment)
        return self

    def create_harness(self, name="harness", overrides=None, **slurm):
        """Return the small study with `overrides` and the `[slurm]` keys `slurm`. A key of None is left unset."""
        table = {key: value for key, value in (SLURM_TABLE | slurm).items() if value is not None}
        harness = CliHarness(self.directory / name, slurm=table, **overrides or {})
        harness.environment |= self.environment
        self.harnesses.append(harness)
        return harness

    def call(self, program, *arguments, environment=None):
        """Return the output of the real `program`, not of its mock."""
        command = list(map(str, [shutil.which(program), *arguments]))
        environment = environment or os.environ | self.environment
        return subprocess.check_output(command, env=environment, cwd=self.directory, text=True).strip()

    def mock_command(self, program, script):
        """Run the shell lines `script` before every call of `program`."""
        path = self.mock_directory / f"{program}.new"
        path.write_text(f'#!/bin/bash\n{script}\nexec {shutil.which(program)} "$@"\n')
        path.chmod(0o755)
        path.replace(path.with_suffix(""))

    def list_queue(self, columns="%i %j %T %r"):
        return self.call("squeue", "--noheader", "--array", f"--format={columns}").splitlines()

    def list_ended_jobs(self):
        """Return the fields of each entry in the job completion log."""
        log = self.state / "log" / "jobs.txt"
        return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in log.read_text().splitlines()]

    def list_mail(self):
        log = self.state / "log" / "mail.txt"
        return log.read_text().splitlines() if log.exists() else []

    def restart_node(self, node):
        self.control("kill-node", node)
        self.control("revive-node", node)

    def list_processes(self, node):
        return psutil.Process(int((self.state / "pid" / node).read_text().split()[0])).children(recursive=True)

    def kill_process(self, marker):
        """Kill the process that wrote `marker`, whose process ID is one of its node's namespace."""
        for process in self.list_processes(marker["host"]):
            with suppress(OSError):
                if re.search(rf"NSpid:.*\s{marker['pid']}\n", Path(f"/proc/{process.pid}/status").read_text()):
                    process.send_signal(signal.SIGKILL)
                    return
        raise AssertionError(f"No process matches {marker}")

    def wait_until_empty(self, timeout=800):
        wait_until(lambda: not self.list_queue(), timeout, interval=1)

    def assert_completes(self, harness, reference):
        """Clear the fault rule, and check that the run then finishes by itself with the results of `reference`."""
        harness.inject_fault()
        self.wait_until_empty()
        status = harness.get_status()
        assert status["state"] == "complete", status
        assert_bitwise_identical(harness.run, reference.run)
        return status

    def stop(self):
        for harness in self.harnesses:
            harness.close()
        self.control("down")
        logs = [*self.state.glob("log/head.log"), *self.directory.glob("slurm-*.out")]
        logs += [log for harness in self.harnesses for log in sorted(harness.run.glob("jobs/*/*.log"))]
        for log in logs:  # pytest shows them if the test failed
            print(f"--- {log}", *log.read_text().splitlines()[-25:], sep="\n")
        shutil.rmtree(self.state)
        shutil.rmtree(self.mock_directory)


@contextmanager
def open_cluster(directory):
    is_available = shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin") and os.geteuid() == 0
    require_dependency(is_available, "the test cluster needs root and Slurm: see slurm/local-slurm")
    cluster = SlurmCluster(directory)
    try:
        yield cluster
    finally:
        cluster.stop()


def submit_study(harness, *options, expect=0):
    return harness.run_command("submit", harness.study, "-o", harness.run, *options, expect=expect)
