"""Exported files of every format, and the public tables, through the commands."""

import json
import os
import tomllib
from pathlib import Path

import numpy as np
import pyreadstat
import pytest
import tomli_w
from support import SEARCH_ONLY, SMALL, make_table, merge_studies, run_in_process

import sweep
from sweep.config.study import parse_study
from sweep.storage.snapshot import read_context

DATA_DIRECTORY = os.environ.get("SWEEP_TEST_DATA")
WRITERS = {
    "table.tsv.gz": lambda table, path: table.to_csv(path, sep="\t", index=False, na_rep="NA"),
    "decimal-comma.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-16"),
    "uppercase.csv": lambda table, path: path.write_text(
        f"Export\n\n{table.to_csv(index=False, na_rep='?').upper()}\n\n"
    ),
    "table.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2),
    "table.parquet": lambda table, path: table.to_parquet(path),
    "table.sav": pyreadstat.write_sav,
    "table.dta": pyreadstat.write_dta,
    "table.xpt": pyreadstat.write_xport,
}


def compute_test_risks(path):
    study = parse_study(merge_studies(SMALL, SEARCH_ONLY, {"data": {"path": str(path)}}))
    return np.concatenate([fold.test_risks["ann"] for fold in run_in_process(read_context(study, path))])


@pytest.mark.parametrize("name", WRITERS)
def test_file_format_does_not_change_test_risks(tmp_path, name):
    make_table().to_csv(tmp_path / "clean.csv", index=False)
    WRITERS[name](make_table(), tmp_path / name)
    np.testing.assert_array_equal(compute_test_risks(tmp_path / name), compute_test_risks(tmp_path / "clean.csv"))


POSITIVE = {"mi_complications": "1,2,3,4,5,6,7", "cleveland": "1,2,3,4", "z_alizadeh_sani": "Cad", "asah": "Poor"}
ENTRIES = json.loads(Path(DATA_DIRECTORY, "data", "sets.json").read_text()) if DATA_DIRECTORY else [{"name": "absent"}]
# Columns that restate the outcome or follow from it.
LEAKING_COLUMNS = {
    "support2": {"d.time"},
    "mi_complications": {"RAZRIV"},
    "cardiacsurgery": {"time"},
    "asah": {"gos6"},
    "tbi": {"d.gos", "d.unfav"},
}
# scikit-learn's LogisticRegression(C=0.3) without the `exclude` columns of sets.json: 2 folds of at most 5,000 rows.
REFERENCE_AUCS = {
    **{"gusto": 0.81, "support2": 0.81, "mi_complications": 0.88, "cleveland": 0.92, "z_alizadeh_sani": 0.92},
    **{"heart_failure": 0.78, "ilpd": 0.73, "cardiacsurgery": 0.78, "dialysis": 0.69, "asah": 0.87, "tbi": 0.80},
    "indo_rct": 0.59,
}
requires_public_tables = pytest.mark.skipif(not DATA_DIRECTORY, reason="SWEEP_TEST_DATA is not set")


def draft_study(run_cli, entry):
    """Return the study that `init` writes for a public table, with a small search."""
    options = ["--outcome", entry["outcome"], "--positive", POSITIVE.get(entry["name"], 1), "-o", "study.toml"]
    if "names" in entry:
        options += ["--names", *entry["names"]]
    run_cli("init", Path(DATA_DIRECTORY, "data", entry["file"]), *options)
    small_search = {"grid": {"hidden": [2], "ensemble": [1]}, "folds": {"outer": 2, "inner": 2}}
    return merge_studies(tomllib.loads(Path("study.toml").read_text()), SEARCH_ONLY, small_search)


def run_study(run_cli, study):
    Path("study.toml").write_text(tomli_w.dumps(study))
    run_cli("plan", "study.toml")
    run_cli("run", "study.toml", "--workers", 1)
    return sweep.Results("results/study").summary


@pytest.mark.faults
@requires_public_tables
@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["name"])
def test_public_table_reaches_reference_auc_without_leakage(run_cli, entry):
    study = draft_study(run_cli, entry)
    excluded = set(study["data"].get("exclude", []))
    assert excluded >= LEAKING_COLUMNS.get(entry["name"], set())
    study["data"]["exclude"] = sorted(excluded | set(entry["exclude"]) - {study["data"].get("id")})
    network, reference = run_study(run_cli, study)["models"]["ann"], REFERENCE_AUCS[entry["name"]]
    assert network["auc"] > reference - 0.1
    assert network["auc_ci"][0] < reference + 0.05  # the bound, since a small table's AUC has a standard error of 0.04


@pytest.mark.faults
@requires_public_tables
def test_leakage_in_drafted_support2_study_is_excluded_or_flagged(run_cli):
    (entry,) = (entry for entry in ENTRIES if entry["name"] == "support2")
    summary = run_study(run_cli, draft_study(run_cli, entry))
    assert summary["suspicious_area"] or summary["models"]["ann"]["auc"] < REFERENCE_AUCS["support2"] + 0.1
