"""Models with random weights, for tests of how a table is read and checked."""

import numpy as np
import pandas as pd

from sweep import Model
from sweep.config.study import parse_study
from sweep.data.loading import load_cohort
from sweep.model.profiles import Profile
from sweep.networks.ensembles import Ensembles
from sweep.networks.layout import Layout
from sweep.preprocessing.encoder import fit_encoder


def make_clinical_table(row_count=300, seed=0, severity=0.0):
    """Return a cohort whose numeric variables are shifted toward higher risk by `severity` standard deviations."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(6, row_count)) + severity
    return pd.DataFrame(
        {
            "age": np.round(65 + 11 * z[0]).clip(18, 102),
            "creatinine": np.round(np.exp(0.35 * z[1]), 2),
            "crp": np.round(8 * np.exp(1.1 * z[2]), 1),
            "lvef": np.round(50 - 11 * z[3]).clip(10, 80),
            "weight": np.round(78 + 14 * random.normal(size=row_count)).clip(40),
            "nyha": np.digitize(z[4], [-0.8, 0.2, 1.0]) + 1,
            "diabetes": (z[5] > 1.2).astype(int),
            "sex": random.choice(["Female", "Male"], row_count),
            "ward": random.choice(["east", "north", "west"], row_count),
            "died": (z[0] + z[1] + 1.5 * random.normal(size=row_count) > 1).astype(int),
        }
    )


def make_untrained_model(table, **data_keys):
    """Return a model of `died` whose encoder is fitted to `table`, a DataFrame or a path."""
    is_frame = isinstance(table, pd.DataFrame)
    study = parse_study({"data": {"path": "frame" if is_frame else str(table), "outcome": "died", **data_keys}})
    cohort = load_cohort(study.data, frame=table if is_frame else None)
    encoder = fit_encoder(cohort.variables, cohort.values, study.data)
    weights = np.random.default_rng(0).normal(0, 0.4, (1, 1, encoder.input_count + 1)).astype(np.float32)
    return Model(
        study=study,
        variables=cohort.variables,
        profiles=tuple(map(Profile.from_column, cohort.variables, cohort.values.T, strict=True)),
        encoder=encoder,
        ensemble=Ensembles(Layout(encoder.input_count, ()), "tanh", weights),
        weight_decay=1.0,
        row_count=len(cohort.outcome),
        event_rate=float(cohort.outcome.mean()),
    )
