"""Twelve public tables, read as they were published. They are not in the repository."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from sweep.config.data import DataSettings
from sweep.data.loading import load_cohort
from sweep.data.new_rows import NewRowReader
from sweep.errors import InputError

DIRECTORY = os.environ.get("SWEEP_TEST_DATA")
pytestmark = pytest.mark.skipif(not DIRECTORY, reason="SWEEP_TEST_DATA does not name the public tables' directory")

# Rows, variables and events. One of Z-Alizadeh Sani's 55 columns is constant.
COUNTS = {
    "gusto": (40_830, 23, 2_851),
    "support2": (9_105, 30, 2_360),
    "mi_complications": (1_700, 102, 271),
    "cleveland": (303, 13, 139),
    "z_alizadeh_sani": (303, 54, 216),
    "heart_failure": (299, 11, 96),
    "ilpd": (583, 10, 416),
    "cardiacsurgery": (5_595, 3, 416),
    "dialysis": (4_117, 3, 951),
    "asah": (113, 5, 41),
    "tbi": (2_159, 20, 503),
    "indo_rct": (602, 20, 79),
}
OUTCOME_RULES = {
    "mi_complications": {"positive": list(range(1, 8))},
    "cleveland": {"positive": [1, 2, 3, 4]},
    "z_alizadeh_sani": {"positive": "Cad"},
    "dialysis": {"time": "time", "horizon": 12},
    "asah": {"positive": "Poor"},
}


def make_settings(name, **changes):
    directory = Path(DIRECTORY) / "data"
    (entry,) = (entry for entry in json.loads((directory / "sets.json").read_text()) if entry["name"] == name)
    keys = {key: entry[key] for key in ("outcome", "rows", "exclude", "names", "categorical") if key in entry}
    return DataSettings(path=directory / entry["file"], **keys | OUTCOME_RULES.get(name, {"positive": 1}) | changes)


@pytest.mark.parametrize("name", COUNTS)
def test_public_table_reads_alike_for_training_and_prediction(name):
    data = make_settings(name)
    cohort = load_cohort(data)
    assert (*cohort.values.shape, cohort.outcome.sum()) == COUNTS[name]
    chunks = NewRowReader(Path(data.path), cohort.variables, data, None).read_chunks()
    values = np.vstack([np.column_stack([column.values for column in chunk.columns]) for chunk in chunks])
    np.testing.assert_array_equal(values[cohort.source], cohort.values)


@pytest.mark.parametrize(
    ("name", "column"), [("support2", "d.time"), ("tbi", "d.gos"), ("tbi", "d.unfav"), ("mi_complications", "RAZRIV")]
)
def test_post_outcome_column_is_rejected(name, column):
    with pytest.raises(InputError, match=f"'{column}' looks like target leakage"):
        load_cohort(make_settings(name, exclude=[]))


def test_predictive_identifier_is_excluded():
    assert "identifier" in load_cohort(make_settings("mi_complications", exclude=["RAZRIV"])).left_out["ID"]


@pytest.mark.parametrize(("name", "copy_count"), [("ilpd", 13), ("cardiacsurgery", 0), ("dialysis", 0)])
def test_only_copies_are_grouped(name, copy_count):
    group = load_cohort(make_settings(name)).group
    assert (0 if group is None else len(group) - len(set(group))) == copy_count
