"""Synthetic cohorts whose true risks are known. No value comes from a real patient."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

REGISTRY_ROWS = 18_362
EVENT_RATE = 0.049
INDICATOR_COUNT = 61
# Log odds ratios of flag_01, flag_02, … Later indicators have none.
INDICATOR_EFFECTS = (0.9, 0.8, 0.7, 0.6, 0.6, 0.5, 0.5, 0.4, 0.4, 0.3, 0.3, -0.3, -0.4, 0.25, 0.25, 0.2)


class SimulatedCohort(NamedTuple):
    """A simulated `table`, and the (row,) `true_risk` from which its outcomes were drawn."""

    table: pd.DataFrame
    true_risk: np.ndarray


def simulate_registry(row_count: int = REGISTRY_ROWS, seed: int = 0) -> SimulatedCohort:
    """Simulate `row_count` patients with 11 measurements, 61 binary indicators and the outcome `died`.

    Risk rises with age and creatinine, falls with ejection fraction, is U-shaped in BMI, and has an interaction
    of blood pressure with heart rate. The remaining 5 measurements and 45 of the indicators have no effect.
    """
    random = np.random.default_rng(seed)
    frailty = random.normal(size=(row_count, 1))  # a latent factor that correlates the measurements
    z_scores = 0.3 * frailty + np.sqrt(0.91) * random.normal(size=(row_count, 11))
    measurements = {
        "age": np.round(63 + 10.7 * z_scores[:, 0]),
        "creatinine": np.round(95 * np.exp(0.3 * z_scores[:, 1])),
        "ejection_fraction": np.round(55 - 8 * z_scores[:, 2]),
        "bmi": np.round(27 * np.exp(0.14 * z_scores[:, 3]), 1),
        "systolic_pressure": np.round(132 + 19 * z_scores[:, 4]),
        "heart_rate": np.round(74 + 11 * z_scores[:, 5]),
        "height": np.round(170 + 9 * z_scores[:, 6]),
        "sodium": np.round(139 + 3 * z_scores[:, 7]),
        "platelets": np.round(240 * np.exp(0.25 * z_scores[:, 8])),
        "glucose": np.round(5.8 * np.exp(0.2 * z_scores[:, 9]), 1),
        "haematocrit": np.round(40 - 4 * z_scores[:, 10]),
    }
    # From 2% to 55%, in an order that is unrelated to the effects.
    prevalence = np.geomspace(0.02, 0.55, INDICATOR_COUNT)[np.arange(INDICATOR_COUNT) * 23 % INDICATOR_COUNT]
    indicators = (random.random((row_count, INDICATOR_COUNT), np.float32) < prevalence).astype(np.int8)

    logit = (
        0.05 * (measurements["age"] - 63)
        + 1.3 * np.log(measurements["creatinine"] / 95)
        - 0.045 * (measurements["ejection_fraction"] - 55)
        + 0.2 * (np.log(measurements["bmi"] / 27) / 0.14) ** 2
        - 0.3 * (measurements["systolic_pressure"] - 132) / 19 * (measurements["heart_rate"] - 74) / 11
        + indicators[:, : len(INDICATOR_EFFECTS)] @ INDICATOR_EFFECTS
    )
    risk = expit(logit + brentq(lambda shift: expit(logit + shift).mean() - EVENT_RATE, -30, 30))
    table = pd.DataFrame(
        measurements | {f"flag_{index + 1:02}": indicators[:, index] for index in range(INDICATOR_COUNT)}
    )
    return SimulatedCohort(table.assign(died=_draw_events(risk, random)), risk)


def _draw_events(risk: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Systematic sampling: each row's event probability is its `risk`, and the event count is their sum ± 1."""
    return np.diff(np.floor(np.cumsum(np.append(random.random(), risk)))).astype(np.int8)


def simulate_registry_with_blind_cohort(row_count: int = REGISTRY_ROWS, seed: int = 0) -> SimulatedCohort:
    """Simulate a registry of `row_count` rows, followed by a tenth as many whose `cohort` is "blind"."""
    table, risk = simulate_registry(row_count + row_count // 10, seed)
    return SimulatedCohort(table.assign(cohort=np.where(table.index < row_count, "development", "blind")), risk)


def simulate_dialysis(row_count: int = 3_200, seed: int = 0) -> SimulatedCohort:
    """Simulate `failed` after `months`, with censoring, missing values and small centres. The risk is at month 12."""
    random = np.random.default_rng(seed)
    sizes = np.geomspace(1, 0.01, 30)
    centre = random.choice(30, row_count, p=sizes / sizes.sum())
    age, albumin, ferritin, residual = random.normal(size=(4, row_count))
    diabetes = random.random(row_count) < 0.3
    log_hazard = 0.3 * age - 0.4 * albumin + 0.3 * ferritin + 0.5 * diabetes + 0.4 * diabetes * age
    hazard = 0.014 * np.exp(log_hazard + random.normal(0, 0.35, 30)[centre])
    failure, censoring = random.exponential(1 / hazard), random.uniform(1, 60, row_count)
    table = pd.DataFrame(
        {
            "centre": [f"unit {index + 1:02}" for index in centre],
            "age": np.round(58 + 11 * age),
            "male": (random.random(row_count) < 0.6).astype(int),
            "diabetes": diabetes.astype(int),
            "albumin": np.round(33 + 5 * albumin),
            "haemoglobin": np.round(11 + 0.9 * albumin + 1.1 * residual, 1),
            "ferritin": np.round(220 * np.exp(0.8 * ferritin)),
            "pth": np.round(20 * random.lognormal(0, 0.9, row_count), 1),
        }
    )
    for name in ("diabetes", "albumin", "haemoglobin", "ferritin", "pth"):
        table[name] = table[name].mask(random.random(row_count) < 0.1)
    months = np.ceil(10 * np.minimum(failure, censoring)) / 10
    return SimulatedCohort(
        table.assign(months=months, failed=(failure <= censoring).astype(int)), 1 - np.exp(-12 * hazard)
    )
