"""Synthetic tables and loaders for the tests of row and column selection."""

import numpy as np
import pandas as pd

from sweep.api.drafting import write_draft
from sweep.config.data import DataSettings
from sweep.config.study import read_study
from sweep.data.loading import load_cohort


def make_patients(row_count=160, seed=0):
    """Generate distinct patients with five variables and an outcome that is independent of them."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(35, 90, row_count),
            "sex": random.choice(["Female", "Male"], row_count),
            "creatinine": np.exp(random.normal(0, 0.3, row_count)).round(2),
            "lvef": random.integers(20, 70, row_count),
            "diabetes": (random.random(row_count) < 0.3).astype(int),
            "died": (random.random(row_count) < 0.35).astype(int),
        }
    )


def load_frame(frame, group=None, by=None, **keys):
    data = DataSettings(path="", **{"outcome": "died"} | keys)
    return load_cohort(data, group=group, by=by, frame=frame.reset_index(drop=True))


def get_variable_names(cohort):
    return [variable.name for variable in cohort.variables]


def draft_and_load(directory, frame, **keys):
    """Return the study that `sweep init` drafts for `frame`, and the cohort that it loads."""
    frame.to_csv(directory / "table.csv", index=False)
    write_draft(DataSettings(path=directory / "table.csv", **{"outcome": "died"} | keys), directory / "study.toml")
    study = read_study(directory / "study.toml")
    return study, load_cohort(study.data, group=study.folds.group)
