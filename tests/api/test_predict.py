"""The commands that write one file: `predict` and `simulate`."""

import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SWEEP, make_table

import sweep


@pytest.fixture
def predict(run_cli, reference):
    make_table(50, seed=3).to_csv("new.csv", index=False)
    return lambda output, *options, **keywords: run_cli(
        "predict", reference.run, "new.csv", "-o", output, *options, **keywords
    )


@pytest.fixture
def expected_text(predict):
    predict("expected.csv")
    return Path("expected.csv").read_text()


def test_predict_command_equals_python_api(run_cli, reference, tmp_path):
    model, table = sweep.Model.load(shutil.copy(reference.run / "model.h5", tmp_path)), make_table(50, seed=3)
    table.loc[3, "age"], table.loc[4, "ward"], table.loc[5, "age"] = 105, "south", 999
    names = [variable.name for variable in model.variables]
    table[[*names[::-1], "patient"]].rename(columns=str.upper).to_parquet("new.parquet")
    notes = run_cli("predict", "model.h5", "new.parquet", "-o", "risks.csv").err
    written, expected = pd.read_csv("risks.csv"), model.predict(table)
    assert list(written) == ["patient", "risk", "risk_low", "risk_high", "warning"]
    np.testing.assert_allclose(written.iloc[:, 1:4], expected.iloc[:, 1:4], rtol=1e-12)
    assert written["warning"].fillna("").tolist() == expected["warning"].tolist()
    assert Path("risks.csv").read_text().splitlines()[6].startswith("P000005,,,,")
    assert all(text in notes for text in ("outside the training range", "new level ('south')", "1 row(s) have no risk"))


def test_predict_keeps_identifiers_as_text(predict):
    make_table(3).assign(patient=["007", "=1+1", "-5"]).to_csv("new.csv", index=False)
    predict("risks.csv")
    assert pd.read_csv("risks.csv", dtype=str)["patient"].tolist() == ["007", "'=1+1", "-5"]


def test_predict_takes_range_from_option(predict):
    predict("risks.csv", "--set", "columns.age.range=[18, 70]")
    assert pd.read_csv("risks.csv")["risk"].isna().tolist() == (pd.read_csv("new.csv")["age"] > 70).tolist()


@pytest.mark.parametrize("output", ["expected.csv", "absent.csv", "-"])
@pytest.mark.parametrize(
    "change", [lambda table: table.drop(columns="age"), lambda table: table.eval("age = age * 12")]
)
def test_rejected_table_writes_nothing(predict, expected_text, output, change):
    change(make_table()).to_csv("new.csv", index=False)
    result = predict(output, expect=2)
    assert "'age'" in result.err
    assert not result.out
    assert sorted(path.name for path in Path().iterdir()) == ["expected.csv", "new.csv"]
    assert Path("expected.csv").read_text() == expected_text


def test_predict_writes_through_symlink_with_same_mode(predict, expected_text):
    target = Path("target.csv")
    target.write_text("patient,risk,risk_low,risk_high\nP1,0.5,0.4,0.6\n")
    target.chmod(0o600)
    Path("link.csv").symlink_to(target)
    predict("link.csv")
    assert Path("link.csv").is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (expected_text, 0o600)


def test_predict_writes_to_fifo(predict, expected_text):
    os.mkfifo("pipe")
    keep_open = os.open("pipe", os.O_RDWR)  # so that the reader neither blocks on opening nor ends early
    with Path("pipe").open() as pipe, ThreadPoolExecutor(1) as executor:
        received = executor.submit(pipe.read)
        try:
            predict("pipe")
        finally:
            os.close(keep_open)
        assert received.result() == expected_text
    assert Path("pipe").is_fifo()


def test_predict_writes_only_csv_to_standard_output(predict, expected_text):
    assert predict("-").out == expected_text


def test_predict_appends_to_redirected_dev_stdout(reference, expected_text):
    Path("log.txt").write_text("first\n")
    with Path("log.txt").open("a") as log:
        subprocess.run([*SWEEP, "predict", reference.run, "new.csv", "-o", "/dev/stdout"], stdout=log, check=True)
    assert Path("log.txt").read_text() == f"first\n{expected_text}"


@pytest.mark.parametrize("name", ["new.csv", "other.csv", "notes.txt", "annotated.csv"])
def test_predict_keeps_foreign_file(predict, name):
    shutil.copy("new.csv", "other.csv")
    Path("notes.txt").write_text("mine")
    Path("annotated.csv").write_text("patient,risk,warning,comment\nP1,0.5,,call back\n")
    before = Path(name).read_bytes()
    assert name in predict(name, expect=2).err
    assert Path(name).read_bytes() == before


def test_predict_keeps_every_file_of_run(predict, reference, tmp_path):
    run = shutil.copytree(reference.run, tmp_path / "run")
    for path in [*run.glob("*.*"), *run.glob("tables/*")]:
        predict(path, expect=2)


def test_simulate_is_deterministic(run_cli):
    for name in ("a.csv", "b.csv", "a.csv"):
        run_cli("simulate", "-o", name, "--rows", 500)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert pd.read_csv("a.csv").shape == (500, 73)


@pytest.mark.parametrize(
    ("output", "truth"), [("mine.csv", "new.csv"), ("new.csv", "mine.csv"), ("new.csv", "new.csv")]
)
def test_simulate_keeps_existing_table(run_cli, output, truth):
    Path("mine.csv").write_text("age,died\n61,0\n")
    run_cli("simulate", "-o", output, "--truth", truth, "--rows", 50, expect=2)
    assert list(Path().iterdir()) == [Path("mine.csv")]
    assert Path("mine.csv").read_text() == "age,died\n61,0\n"
