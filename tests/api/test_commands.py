import csv
import os
import shlex
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import SEARCH_ONLY, make_table, write_study

import sweep


def test_demo_completes(run_cli, tmp_path):
    output = run_cli("demo")
    assert "Janosi" in output.err
    assert "left" in output.err
    assert "Best candidates" in output.out
    assert sweep.Results(tmp_path / "results" / "demo").summary["models"]["ann"]["auc"] > 0.88
    assert run_cli("status", "results/demo").out.startswith("complete")


def test_init_writes_study_that_plan_accepts(run_cli, tmp_path):
    table = make_table()
    table = table.assign(**{'cause "of" death\n#': table["died"] * 2.5, "admitted": "2020-01-31"})
    pd.concat([table, table[:20]]).to_csv("export.csv", sep=";", decimal=",", index=False)
    assert "target leakage" in run_cli("init", "export.csv", "--outcome", "Died").out
    study = tomllib.loads((tmp_path / "export.toml").read_text())
    assert [name[:5] for name in study["data"]["exclude"]] == ["cause"]
    assert study["data"]["id"] == study["folds"]["group"] == "patient"
    output = run_cli("plan", "export.toml").out
    assert "320 rows" in output
    assert "5 variables" in output
    assert all(text in output for text in ("core-hours", "Memory", "Disk"))
    assert not (tmp_path / "results").exists()


def test_missing_values_leave_the_mean_risk_unchanged(reference):
    model, table = sweep.Model.load(reference.run), make_table()
    for variable in model.variables:
        risks = model.predict(table.assign(**{variable.name: None}))["risk"]
        assert risks.mean() == pytest.approx(model.predict(table)["risk"].mean(), abs=0.01)


def test_shared_files_hold_no_patient_data(reference):
    values = make_table()["lab"].dropna()
    assert len(sweep.Model.load(reference.run).encoder.variable_encoders[1].knots) < values.nunique() / 10
    for name in ("model.h5", "calculator.html"):
        content = (reference.run / name).read_bytes()
        assert b"P000" not in content
        assert os.fsencode(reference.study.parent) not in content


def test_holdout_is_used_only_for_validation(run_cli, reference, tmp_path):
    later = make_table(200, seed=9).assign(year=2021, patient=lambda table: "L" + table["patient"])
    table = pd.concat([make_table().assign(year=2019), later])
    run_cli("run", write_study(tmp_path, table, data={"holdout": "year >= 2020", "exclude": ["year"]}), "-o", "run")
    results, model = sweep.Results("run"), sweep.Model.load(reference.run)
    np.testing.assert_array_equal(results.model.ensemble.weights, model.ensemble.weights)
    expected = roc_auc_score(later["died"], model.predict(later)["risk"])
    assert results.summary["holdout"]["models"]["ann"]["auc"] == pytest.approx(expected)


def test_run_warns_about_leakage_through_two_columns(run_cli, tmp_path):
    table, noise = make_table(), np.random.default_rng(1).normal(0, 3, 300).round(2)
    table = table.assign(a=noise, b=noise + 2 * table["died"])
    study = write_study(tmp_path, table, **SEARCH_ONLY, grid={"weight_decay": [0.01]})
    assert "suspicious" in run_cli("run", study, "-o", "run").out


def test_score_is_evaluated_on_rows_that_have_it(run_cli, tmp_path):
    table = make_table()
    table = table.assign(safety=(-table["age"]).where(table.index >= 100))
    run_cli(
        "run", write_study(tmp_path, table, data={"scores": ["-safety"]}, **SEARCH_ONLY), "-o", "run", "--workers", 1
    )
    results = sweep.Results("run")
    assert results.summary["models"]["safety"]["rows"] == 200
    assert results.summary["models"]["safety"]["auc_pooled"] == pytest.approx(
        roc_auc_score(table["died"][100:], table["age"][100:])
    )
    assert "safety" not in results["variables/name"]


def test_report_rebuilds_identical_files(run_cli, reference, tmp_path):
    run = shutil.copytree(reference.run, tmp_path / "run")
    for name in ("tables", "figures"):
        shutil.rmtree(run / name)
    (run / "report.html").unlink()
    run_cli("report", run)
    for path in [reference.run / "report.html", *reference.run.glob("tables/*"), *reference.run.glob("figures/*")]:
        assert (run / path.relative_to(reference.run)).read_bytes() == path.read_bytes()
    with (run / "tables" / "ranking.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 5


def test_submit_dry_run_only_prints_quoted_script(run_cli, tmp_path):
    slurm = {"partition": "a b", "account": "$(id)", "qos": "it's", "memory": "8G", "gpus": 2, "cpus": 4, "minutes": 33}
    slurm |= {"setup": ["module load python"], "extra": {"constraint": "zen4", "exclusive": True}}
    script = run_cli("submit", write_study(tmp_path, slurm=slurm), "-o", 'my "run" $(id)', "--dry-run").out
    directives = [line.removeprefix("#SBATCH") for line in script.splitlines() if line.startswith("#SBATCH")]
    options = set(shlex.split(" ".join(directives)))
    assert options >= {"--partition=a b", "--account=$(id)", "--qos=it's", "--mem=8G", "--time=33"}
    assert not [option for option in options if "gpu" in option]  # the study trains on CPUs
    assert options >= {"--cpus-per-task=4", "--constraint=zen4", "--exclusive", "--requeue"}
    assert "\nmodule load python\n" in script
    assignment = next(line for line in script.splitlines() if line.startswith("job_arguments=("))
    run_directory = subprocess.check_output(["bash", "-c", f'{assignment}; echo "${{job_arguments[0]}}"'], text=True)
    assert run_directory.rstrip() == str(tmp_path / 'my "run" $(id)')
    assert sorted(path.name for path in tmp_path.iterdir()) == ["study.toml", "table.csv"]


def test_light_commands_avoid_slow_imports(reference, tmp_path):
    def list_imports(*arguments):
        process = subprocess.run(
            [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
        )
        return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}

    assert not list_imports("-c", "import sweep") & {"numpy", "pydantic"}
    assert not list_imports("-m", "sweep", "status", reference.run) & {"pandas", "numba", "scipy"}
    predict_imports = list_imports(
        "-m", "sweep", "predict", reference.run, reference.study.with_name("table.csv"), "-o", tmp_path / "o"
    )
    assert predict_imports & {"h5py", "numba", "torch", "matplotlib", "sklearn"} == {"h5py"}
