import json
import os
import shutil
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest
from support import wait_until

from sweep.execution import cancellation, status
from sweep.formatting import format_core_hours
from sweep.storage.attempts import HEARTBEAT_TIMEOUT, Attempt, run_heartbeat
from sweep.storage.run_directory import RunDirectory


@pytest.fixture
def run(reference, tmp_path):
    """A copy of the reference run that lacks its report."""
    shutil.copytree(reference.run, tmp_path / "run")
    (tmp_path / "run" / "report.html").unlink()
    return RunDirectory(tmp_path / "run")


def set_heartbeat_age(attempt, seconds):
    os.utime(attempt.get_path(".json"), (time.time() - seconds,) * 2)


@pytest.mark.parametrize(("age", "expected"), [(HEARTBEAT_TIMEOUT - 30, "running"), (HEARTBEAT_TIMEOUT, "interrupted")])
def test_remote_attempt_times_out_without_heartbeat(run, age, expected):
    set_heartbeat_age(Attempt.create(run, "local", 1, host="another-host"), age)
    assert status.get_status(run).state == expected


def test_heartbeat_keeps_remote_attempt_alive(run):
    attempt = Attempt.create(run, "local", 1, host="another-host")
    set_heartbeat_age(attempt, 2 * HEARTBEAT_TIMEOUT)
    assert not attempt.is_process_alive()
    with run_heartbeat(attempt.write_heartbeat, 0.01):
        wait_until(attempt.is_process_alive)


def test_cancel_succeeds_on_dead_remote_attempt(run, monkeypatch):
    monkeypatch.setattr(cancellation, "HEARTBEAT_SECONDS", 0)
    Attempt.create(run, "mpi", 2, host="another-host")
    assert cancellation.cancel_run(run)
    assert status.get_status(run).state == "cancelled"


def test_try_count_restarts_after_progress(run):
    attempt = Attempt.create(run, "local", 1)
    assert [attempt.reload().increment_try_count(tasks_done) for tasks_done in (0, 0, 0, 5, 5)] == [1, 2, 3, 1, 2]


def test_watch_backs_off_to_one_query_per_minute(run, monkeypatch):
    Attempt.create(run, "slurm", 1).mark_queued()
    clock, query_times = SimpleNamespace(now=0.0), []

    def advance_clock(seconds):
        clock.now += seconds

    def query_liveness(attempt):
        if attempt.may_have_jobs:
            query_times.append(clock.now)
        return status.Liveness(attempt.may_have_jobs and clock.now < 600)

    monkeypatch.setattr(status, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=advance_clock))
    monkeypatch.setattr(status, "query_liveness", query_liveness)
    assert [current.state for current in status.watch_status(run)] == ["running", "interrupted"]
    intervals = [later - earlier for earlier, later in pairwise(query_times)]
    assert len(intervals) > 8
    assert min(intervals[3:]) >= 60


def test_status_reports_core_hours(reference, run_cli):
    fields = json.loads(run_cli("status", reference.run, "--json", "--watch").out)
    assert 0 < fields["core_hours"] < fields["core_hours_allocated"] < 0.25
    assert f"used {format_core_hours(fields['core_hours'])} core-hours" in (reference.run / "report.html").read_text()


def test_run_writes_log_file(reference):
    log = (reference.run / "attempts" / "0000.log").read_text()
    assert "(search)" in log
    assert log.endswith("ended: complete\n")
