import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import make_table

import sweep
from sweep.evaluation.overlap import measure_overlap


@pytest.fixture
def table():
    return make_table(400, seed=4)


def get_auc(summary):
    return summary["models"]["ann"]["auc"]


def test_validate_finds_no_problem_in_clean_cohort(reference, table):
    summary = sweep.validate(reference.run, table)
    assert summary["data_problems"] == []
    assert "No row equals a training row." in summary["data_notes"]
    risks = sweep.Model.load(reference.run).predict(table)["risk"]
    assert get_auc(summary) == pytest.approx(roc_auc_score(table["died"], risks))


def test_validate_command_reports_problems_first(run_cli, reference, table):
    older = table.query("age > 55").reset_index(drop=True)
    older.loc[:2, "age"] = 999
    older.to_csv("other.csv", index=False)
    lines = run_cli("validate", reference.run / "model.h5", "other.csv", "-o", "out").out.splitlines()
    summary, page = json.loads(Path("out/summary.json").read_text()), Path("out/report.html").read_text()
    assert lines[0] == summary["answer"][0]
    assert lines[0].startswith("Warning: age: 3 row(s) with an invalid value ('999')")
    assert page.index("with an invalid value") < page.index("AUC")
    assert all("was not checked" in text for text in ("".join(lines), page, summary["data_notes"][0]))
    risks = sweep.Model.load(reference.run).predict(older[3:])["risk"]
    assert (summary["rows"], get_auc(summary)) == (len(risks), pytest.approx(roc_auc_score(older["died"][3:], risks)))
    differences = pd.read_csv("out/tables/cohort_differences.csv", index_col="variable")
    assert differences.at["age", "standardised_difference"] > 0.4


def test_validate_lists_empty_column_as_problem(reference, table):
    (problem,) = sweep.validate(reference.run, table.assign(age=None))["data_problems"]
    assert problem.startswith("age: 400 row(s) with a missing value")


def test_validate_rejects_every_mismatched_column(run_cli, reference, table):
    table.assign(age=table["age"] * 12, ward=table["ward"].factorize()[0]).to_csv("other.csv", index=False)
    message = run_cli("validate", reference.run, "other.csv", "-o", "out", expect=2).err
    assert "'age'" in message
    assert "'ward'" in message
    assert not Path("out").exists()


@pytest.mark.parametrize("overlap_count", [10, 300])
def test_validate_counts_training_rows_under_new_identifiers(reference, table, overlap_count):
    mixed = pd.concat([table, make_table().head(overlap_count)], ignore_index=True).drop(columns="patient")
    summary = sweep.validate(reference.run / "model.h5", mixed, training_run=reference.run)
    assert summary["data_problems"][0].startswith(f"{overlap_count} of the {len(mixed)} rows overlap")


def test_validate_recognizes_training_table_without_run(reference):
    (problem,) = sweep.validate(reference.run / "model.h5", make_table())["data_problems"]
    assert "trained on" in problem


@pytest.mark.parametrize("level_count", [2, 8, 20, 100])
def test_overlap_ignores_chance_matches(level_count):
    for seed in range(10):
        training, values = np.random.default_rng(seed).integers(level_count, size=(2, 300, 3)).astype(float)
        assert not measure_overlap(training, None, values).exceeds_chance
    assert measure_overlap(training, None, training).exceeds_chance == (level_count > 2)


def test_validate_rejects_outcome_value_absent_from_training(reference, table):
    model = sweep.Model.load(reference.run)
    data = model.study.data.model_copy(update={"positive": 1})
    model = replace(model, study=model.study.model_copy(update={"data": data}))
    recoded = table.assign(died=table["died"] + 1)
    with pytest.raises(sweep.InputError, match=r"(?s)'died'.*2"):
        sweep.validate(model, recoded)
    assert get_auc(sweep.validate(model, recoded, positive=2)) == get_auc(sweep.validate(model, table))


def test_validate_reports_reversed_outcome(reference, table):
    summary = sweep.validate(reference.run, table.assign(died=1 - table["died"]))
    assert summary["answer"][0].startswith("Warning: The outcome looks reversed")
    assert "That is worse than chance." in summary["answer"]


def test_validate_interval_allows_for_repeated_patients(reference, table):
    def get_width(rows):
        lower, upper = sweep.validate(reference.run, rows)["models"]["ann"]["auc_ci"]
        return upper - lower

    assert get_width(pd.concat([table] * 4)) == pytest.approx(get_width(table), rel=0.1)
