"""`validate` changes only the files that sweep wrote."""

import shutil

import pytest
from stored_runs import read_tree
from support import make_table

pytestmark = pytest.mark.usefixtures("skip_figure_rendering")


@pytest.fixture
def validate(run_cli, reference, tmp_path):
    """Return a function that validates the reference model on a new cohort."""
    table = make_table(seed=1)
    table.assign(patient="Q" + table["patient"]).to_csv(tmp_path / "other.csv", index=False)
    return lambda *options, **keywords: run_cli("validate", reference.run, "other.csv", *options, **keywords)


@pytest.fixture
def run(reference, tmp_path):
    return shutil.copytree(reference.run, tmp_path / "run")


@pytest.mark.parametrize("name", ["report.html", "summary.json", "tables/roc.csv", "figures/roc.png"])
def test_validate_rejects_directory_with_foreign_file(validate, tmp_path, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text("the user's")
    assert path.name in validate("-o", "out", expect=2).err
    assert read_tree(tmp_path / "out") == {name: b"the user's"}


def test_validate_replaces_only_earlier_cohorts_files(validate, tmp_path):
    validate("-o", "out", "--set", 'subgroups=["ward"]')
    assert (tmp_path / "out/tables/subgroups.csv").exists()
    (tmp_path / "out/tables/notes.csv").write_text("the user's")
    validate("-o", "out")
    assert list(tmp_path.glob("out/*/subgroup*")) == []
    assert (tmp_path / "out/tables/notes.csv").read_text() == "the user's"


def test_validate_rejects_run_directory(validate, run):
    expected = read_tree(run)
    assert "is a run" in validate("-o", run, expect=2).err
    assert read_tree(run) == expected
