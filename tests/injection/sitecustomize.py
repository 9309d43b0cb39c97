"""Fault injection, imported by every process of a `CliHarness`. It logs each task, and applies the current rule:

block, after    block the tasks of a kind, or the writes of a file name or suffix, after `after` have completed
fail            raise in the tasks of a kind
where           apply `block` and `fail` only if each named environment variable contains the given string
seconds         delay tasks, by kind
die_sending     kill the first worker that sends a result of this kind, halfway through
count_threads   record the size of the thread pools
no_locks        make file locks fail
"""

import fcntl
import hashlib
import json
import os
import signal
import socket
import time
import uuid
from multiprocessing.connection import Connection
from pathlib import Path

CONTROL = Path(os.environ["SWEEP_TEST_CONTROL"])


def read_rule():
    return json.loads((CONTROL / "rule").read_text()) if (CONTROL / "rule").exists() else {}


def applies_here(rule):
    return all(value in os.environ.get(name, "") for name, value in rule.get("where", {}).items())


def count_completed(kind):
    log = CONTROL / "log"
    return sum(line.startswith(kind) for line in log.read_text().splitlines()) if log.exists() else 0


def block_if_required(kind):
    """Block for as long as the current rule, or a later one, blocks `kind`."""
    while (rule := read_rule()).get("block") == kind and applies_here(rule) and count_completed(kind) >= rule["after"]:
        names = ("job_id", "job_name", "array_task_id", "restart_count", "procid")
        job = {name: os.environ.get(f"SLURM_{name.upper()}") for name in names}
        marker = CONTROL / uuid.uuid4().hex
        marker.write_text(json.dumps({"pid": os.getpid(), "host": socket.gethostname(), **job}))
        marker.rename(CONTROL / f"blocked-{time.time_ns()}")
        while read_rule() == rule:
            time.sleep(0.1)


def send_half_and_die(connection, message):
    os.write(connection.fileno(), message[: len(message) // 2])
    (CONTROL / "died").touch()
    os.kill(os.getpid(), signal.SIGKILL)


def patch_task_dispatch():
    from threadpoolctl import threadpool_info

    from sweep.workflow import tasks

    dispatch_task = tasks.dispatch_task

    def dispatch_with_faults(context, task):
        block_if_required(task.kind)
        rule = read_rule()
        if rule.get("fail") == task.kind and applies_here(rule):
            raise ArithmeticError("injected fault")
        time.sleep(rule.get("seconds", {}).get(task.kind, 0))
        result = dispatch_task(context, task)
        if rule.get("count_threads"):
            (CONTROL / f"threads-{max(pool['num_threads'] for pool in threadpool_info())}").touch()
        if rule.get("die_sending") == task.kind and not (CONTROL / "died").exists():
            Connection._send = send_half_and_die
        identity = task.key + (b"" if task.items is None else task.items.tobytes())
        with (CONTROL / "log").open("a") as log:
            log.write(f"{task.kind} {hashlib.sha256(identity).hexdigest()}\n")
        return result

    tasks.dispatch_task = dispatch_with_faults


def patch_file_operations():
    def wrap_rename(rename):
        def rename_with_faults(source, target, **options):
            for kind in (Path(target).name, Path(target).suffix):
                block_if_required(kind)
            rename(source, target, **options)

        return rename_with_faults

    def reject_lock(*_):
        raise OSError(38, "Function not implemented")

    os.replace, os.link = wrap_rename(os.replace), wrap_rename(os.link)
    if read_rule().get("no_locks"):
        fcntl.flock = fcntl.lockf = reject_lock


patch_task_dispatch()
patch_file_operations()
