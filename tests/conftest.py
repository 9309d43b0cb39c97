import os
import sys
from types import SimpleNamespace

import pytest

from sweep.threads import SINGLE_THREAD_ENVIRONMENT

os.environ.update(SINGLE_THREAD_ENVIRONMENT)
pytest.register_assert_rewrite("support")


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The small study, run uninterrupted on one worker. Tests must not modify it."""
    from support import CliHarness

    harness = CliHarness(tmp_path_factory.mktemp("reference"))
    harness.output = harness.run_command("run", harness.study, "-o", harness.run, "--workers", 1)
    return harness


@pytest.fixture
def harness(tmp_path):
    from support import CliHarness

    harness = CliHarness(tmp_path)
    yield harness
    harness.close()


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """Call the command line in this process, which avoids the import time. An uncaught exception fails the test."""
    from sweep.cli import main

    monkeypatch.chdir(tmp_path)

    def call_main(*arguments, expect=0):
        monkeypatch.setattr(sys, "argv", ["sweep", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        assert (exit_info.value.code or 0) == expect, err
        return SimpleNamespace(out=out, err=err)

    return call_main
