from dataclasses import replace

import numpy as np
import pytest
from stored_runs import StoredRun, list_differences
from support import make_context, make_table

from sweep.execution.coordinator import Coordinator
from sweep.networks.engines.provider import CostRates, EngineProvider
from sweep.networks.engines.registry import get_engine_provider
from sweep.records import record, stored, to_dict
from sweep.storage import checkpoints
from sweep.storage.result_store import read_entries, read_progress
from sweep.storage.run_directory import RunDirectory
from sweep.workflow.combinators import await_task, await_tasks
from sweep.workflow.keys import KeyBuilder
from sweep.workflow.serialization import serialize
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import TaskType


@record
class EchoArguments:
    split: SplitId = stored("split")
    text: str = stored("text")


@record
class Echo:
    text: str = stored("text")


ECHO = TaskType("echo", 1, "echo", (), print, EchoArguments, Echo)


@pytest.fixture(scope="module")
def context():
    return make_context(make_table())


def run_two_batches(task_count):
    first = yield from await_tasks(ECHO, [EchoArguments(SplitId(0), str(index)) for index in range(task_count)], 1.0)
    second = yield from await_task(ECHO, EchoArguments(SplitId(0), f"after {first[0].text}"), 1.0)
    return [result.text for result in (*first, second)]


def create_coordinator(path, context, task_count=3):
    (path / "checkpoints").mkdir(parents=True, exist_ok=True)
    return Coordinator(RunDirectory(path), context, run_two_batches(task_count), lambda: 0.0)


def save_text(pending, text, indices=None):
    results = dict.fromkeys(pending.missing if indices is None else indices, serialize(to_dict(Echo(text))))
    pending.batch.save_results(pending.tasks, results, 0, 0.0)


def finish_with_text(coordinator, text):
    for pending in coordinator:
        save_text(pending, text)
    return coordinator.result


def test_first_commit_wins_over_a_late_result(tmp_path, context, monkeypatch):
    slow = create_coordinator(tmp_path, context)
    late = next(batches := iter(slow))
    assert finish_with_text(create_coordinator(tmp_path, context), "first") == ["first"] * 4
    with monkeypatch.context() as patch:  # as on a node that does not yet see the commit
        patch.setattr(type(late.batch), "is_committed", lambda _: False)
        save_text(late, "late")
    assert list(batches) == []
    assert slow.result == finish_with_text(create_coordinator(tmp_path, context), "never") == ["first"] * 4


def test_result_is_recomputed_when_a_lost_input_changes(tmp_path, context):
    finish_with_text(create_coordinator(tmp_path, context), "one CPU")
    first, second = sorted(tmp_path.glob("checkpoints/results/*"))
    first.write_bytes(b"corrupt")
    assert finish_with_text(create_coordinator(tmp_path, context), "another CPU") == ["another CPU"] * 4
    assert second.exists()
    assert len(list(tmp_path.glob("checkpoints/results/*.damaged-*"))) == 1


def test_saved_parts_survive_another_batching(tmp_path, context):
    save_text(next(iter(create_coordinator(tmp_path, context, 3))), "before", [0, 1])
    assert finish_with_text(create_coordinator(tmp_path, context, 4), "after") == ["before"] * 2 + ["after"] * 3
    assert list(tmp_path.glob("checkpoints/pending/*")) == []


def test_commit_records_library_versions(tmp_path, context):
    finish_with_text(create_coordinator(tmp_path, context), "")
    assert [group.versions["numpy"] for group, _ in read_entries(RunDirectory(tmp_path))] == [np.__version__] * 2


def save_all_but_500(path, context, task_count):
    pending = next(iter(create_coordinator(path, context, task_count)))
    for start in range(0, task_count - 500, 500):
        save_text(pending, "", range(start, start + 500))
    return sum(file.stat().st_size for file in pending.batch.directory.iterdir()) / task_count


def test_bytes_per_task_do_not_grow(tmp_path, context):
    assert save_all_but_500(tmp_path / "large", context, 50_000) < 1.1 * save_all_but_500(
        tmp_path / "small", context, 5000
    )


def test_read_progress_opens_no_payload(tmp_path, context, monkeypatch):
    save_all_but_500(tmp_path, context, 2000)
    types, deserialize = set(), checkpoints.deserialize
    monkeypatch.setattr(
        checkpoints, "deserialize", lambda data: types.add(type(deserialize(data))) or deserialize(data)
    )
    counters = read_progress(RunDirectory(tmp_path)).counters
    assert (counters.tasks_done, counters.tasks_known) == (1500, 2000)
    assert types == {dict}  # every payload is a list


def test_key_ignores_python_names_but_not_the_version(context):
    @record
    class Renamed:
        message: str = stored("text")
        split: SplitId = stored("split")

    def compute_key(task_type, arguments):
        return KeyBuilder(context).compute_key(task_type, arguments).key

    original = compute_key(ECHO, EchoArguments(SplitId(0), "a"))
    assert compute_key(replace(ECHO, function=repr, argument_type=Renamed), Renamed("a", SplitId(0))) == original
    assert compute_key(replace(ECHO, version=2), EchoArguments(SplitId(0), "a")) != original


@pytest.mark.parametrize("method", ["backward", "drop_one"])
def test_cost_constants_change_no_key_or_result(tmp_path, monkeypatch, method):
    study = {"variables": {"method": method}, "grid": {"weight_decay": {"from": 1, "to": 9, "steps": 20}}}
    study["bootstrap"] = {"samples": 20}
    before = StoredRun(tmp_path / "before", make_table(), study)
    expected = before.execute()
    provider_type = type(get_engine_provider(before.context.study.training))
    monkeypatch.setattr(provider_type, "cost_rates", CostRates(1, 2, 3, 4))
    monkeypatch.setattr(EngineProvider, "get_ensembles_per_batch", lambda *_: 1)
    resumed = StoredRun(tmp_path / "before", make_table(), study)
    assert list_differences(expected, resumed.execute()) == []
    assert not resumed.executed
    assert list_differences(expected, StoredRun(tmp_path / "after", make_table(), study).execute()) == []
