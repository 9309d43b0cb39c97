"""Undefined statistics are never printed as "nan"."""

import html
import re

import numpy as np
import pandas as pd
from support import SEARCH_ONLY, make_table, write_study


def find_nan(text):
    """Return each "nan" of a page or terminal output, with its context. Embedded images are skipped."""
    return re.findall(
        r".{0,40}(?<![a-z])nan(?![a-z]).{0,40}", html.unescape(re.sub('src="data:[^"]*"', "", text)), re.I
    )


def test_run_with_separable_classes_prints_no_nan(run_cli, tmp_path):
    first, second = np.random.default_rng(0).normal(size=(2, 400)).round(2)
    table = pd.DataFrame({"patient": [f"P{index}" for index in range(400)], "first": first, "second": 3 * second})
    table = table.assign(died=first + second > 0, site=np.where(first > 2, "rare", "usual"))[abs(first + second) > 0.4]
    overrides = {"data": {"subgroups": ["site"]}, "folds": {"splits": 2}, "grid": {"hidden": [0], "ensemble": [1]}}
    output = run_cli("run", write_study(tmp_path, table, **SEARCH_ONLY, **overrides), "-o", "run", "--workers", 1).out
    assert "1.000" in output
    assert find_nan(output + (tmp_path / "run/report.html").read_text()) == []


def test_validate_with_constant_risk_prints_no_nan(run_cli, reference, tmp_path):
    table = make_table(40, seed=5).assign(age=60, lab=5.0, noise=0.1, smoker="no", ward="east")
    table.assign(patient="Q" + table["patient"]).to_csv("constant.csv", index=False)
    output = run_cli("validate", reference.run / "model.h5", "constant.csv", "-o", "out").out
    assert "0.500" in output
    assert find_nan(output + (tmp_path / "out/report.html").read_text()) == []
