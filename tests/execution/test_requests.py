"""Slurm requests and scripts. No test here calls Slurm."""

import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_study

from sweep.config.slurm import SlurmSettings
from sweep.execution.backends.shard import partition_tasks
from sweep.execution.backends.slurm.sizing import RequestSizer

CUDA = {"engine": "torch", "device": "cuda"}
WORKER_BYTES = 2**29


@pytest.fixture
def render_scripts(run_cli, tmp_path):
    def render(**overrides):
        output = run_cli("submit", write_study(tmp_path, **overrides), "--dry-run").out
        assert not (tmp_path / "results").exists()
        return ["#!/bin/bash\n" + script for script in output.split("#!/bin/bash\n")[1:]]

    return render


def list_options(script):
    return re.findall(r"^#SBATCH (.*)", script, re.MULTILINE)


def test_dry_run_of_short_study_has_no_array(render_scripts):
    (script,) = render_scripts(slurm={"python": "apptainer exec sweep.sif python", "setup": ["module load 'a b'"]})
    assert "--time=10" in list_options(script)
    assert "\nmodule load 'a b'\nexec apptainer exec sweep.sif python -m sweep job" in script
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)


@pytest.mark.parametrize("variables", [{"screen": 0.5}, {"step": 2}])
def test_dry_run_sizes_array_for_search_after_screening(render_scripts, variables):
    element, _ = render_scripts(variables=variables, slurm={"jobs": 10, "cpus": 1, "queue_seconds": 0})
    assert "--array=0-9" in list_options(element)


@pytest.mark.parametrize(
    ("training", "slurm", "expected"),
    [
        ({}, {"gpus": 2}, []),
        (CUDA, {"gpus": 2}, ["--gpus-per-node=2"]),
        (CUDA, {}, ["--gpus-per-node=1"]),
        (CUDA, {"gpus": 1, "extra": {"gpus-per-node": "a100:1"}}, ["--gpus-per-node=a100:1"]),
        (CUDA, {"gpus": 1, "extra": {"gres": "gpu:a100:1"}}, ["--gres=gpu:a100:1"]),
    ],
)
def test_script_requests_gpus_once_and_only_for_cuda(render_scripts, training, slurm, expected):
    (script,) = render_scripts(training=training, slurm=slurm)
    assert [option for option in list_options(script) if "gpu" in option] == expected


def test_study_overrides_site_file(render_scripts, tmp_path, monkeypatch):
    site = tmp_path / "site.toml"
    site.write_text('[slurm]\npartition = "site"\naccount = "lab"\ncpus = 4\nextra = { constraint = "zen4", nice = 1 }')
    monkeypatch.setenv("SWEEP_SITE_FILE", str(site))
    (script,) = render_scripts(slurm={"partition": "mine", "cpus": 8, "extra": {"nice": 5}})
    expected = {"--partition=mine", "--account=lab", "--cpus-per-task=8", "--constraint=zen4", "--nice=5"}
    assert expected <= set(list_options(script))


def test_invalid_site_file_is_named(run_cli, tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text("[slurm]\npartiton = 'a'")
    monkeypatch.setenv("SWEEP_SITE_FILE", str(tmp_path / "site.toml"))
    errors = run_cli("submit", write_study(tmp_path), "--dry-run", expect=2).err
    assert "site.toml" in errors
    assert "Did you mean 'partition'" in errors


def test_plan_recommends_request(run_cli, tmp_path):
    output = run_cli("plan", write_study(tmp_path, slurm={"cpus": 4})).out
    assert re.search(r'Recommended Slurm request: one job with cpus = 4, minutes = 10, memory = "\d+[MG]"\.', output)


@given(st.floats(0, 1e8), st.integers(1, 10**6), st.integers(1, 1000), st.integers(1, 128))
def test_every_job_gets_queue_seconds_of_work(core_seconds, task_count, jobs, cpus):
    sizer = RequestSizer(SlurmSettings(jobs=jobs, cpus=cpus), WORKER_BYTES, 0)
    element_count = sizer.count_elements(core_seconds, task_count)
    assert 0 <= element_count <= jobs
    assert element_count == 0 or core_seconds / cpus / (element_count + 1) >= 300 - 1e-6


@given(st.lists(st.floats(0, 100), min_size=1, max_size=200), st.integers(1, 9))
def test_partitions_hold_each_task_once(costs, count):
    sizer = RequestSizer(SlurmSettings(cpus=count), WORKER_BYTES, 0)
    for groups in (sizer.split_into_chunks(dict(enumerate(costs))), partition_tasks(costs, count)):
        assert sorted(index for group in groups for index in group) == list(range(len(costs)))


def test_request_follows_estimates_unless_study_sets_it():
    estimated = RequestSizer(SlurmSettings(), WORKER_BYTES, 0).size_coordinator(8 * 20 * 60)
    assert (estimated.minutes, estimated.memory_mib) == (40, 5888)
    explicit = RequestSizer(SlurmSettings(minutes=7, memory="3G"), WORKER_BYTES, 0).size_coordinator(8 * 20 * 60)
    assert (explicit.minutes, explicit.memory_mib) == (7, 3072)


def test_element_without_engine_tasks_requests_no_gpu():
    sizer = RequestSizer(SlurmSettings(gpus=2), WORKER_BYTES, 2)
    assert [sizer.size_element(1e4, 3, uses_engine).gpu_count for uses_engine in (True, False)] == [2, 0]
