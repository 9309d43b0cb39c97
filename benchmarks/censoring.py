"""Bias of the mean predicted risk under competing events and under drop-out that depends on risk."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import sweep

HORIZON = 5.0
ROW_COUNT = 4_000
SEED_COUNT = 10


@dataclass(frozen=True)
class Scenario:
    """Constant hazards per year. Drop-out has the hazard ratio `exp(dropout_slope × the event's log hazard ratio)`."""

    competing_hazard: float
    dropout_slope: float
    visit_interval: float | None = None  # times are rounded up to a multiple of it, which gives heavy ties


SCENARIOS = {
    "competing events": Scenario(0.15, 0.0),
    "high-risk patients drop out": Scenario(0.0, 0.8),
    "low-risk patients drop out": Scenario(0.0, -0.8),
    "both, with quarterly visits": Scenario(0.15, 0.8, 0.25),
}


def simulate_follow_up(scenario: Scenario, row_count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table with `years` and `status` (0 censored, 1 event, 2 competing), and each row's true risk."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(row_count, 6)).round(3), columns=[f"x{index}" for index in range(6)])
    table["stage"] = random.choice(["I", "II", "III"], row_count)
    log_ratio = (0.8 * table["x0"] + 0.5 * table["x1"] + 0.6 * (table["stage"] == "III") - 0.2).to_numpy()
    event_hazard = 0.055 * np.exp(log_ratio)
    total_hazard = event_hazard + scenario.competing_hazard
    end_time = random.exponential(1 / total_hazard)
    cause = np.where(random.random(row_count) < event_hazard / total_hazard, 1, 2)
    dropout_time = random.exponential(1 / (0.09 * np.exp(scenario.dropout_slope * log_ratio))).clip(max=8)
    if interval := scenario.visit_interval:
        end_time, dropout_time = (np.ceil(time / interval) * interval for time in (end_time, dropout_time))
    table["years"] = np.minimum(end_time, dropout_time)
    table["status"] = np.where(end_time <= dropout_time, cause, 0)
    return table, event_hazard / total_hazard * (1 - np.exp(-total_hazard * HORIZON))


def make_data_keys(scenario: Scenario) -> dict[str, object]:
    keys = {"outcome": "status", "positive": 1, "time": "years", "horizon": HORIZON}
    return keys | ({"competing": "status == 2"} if scenario.competing_hazard else {})


def measure_bias(scenario: Scenario, seed: int, directory: Path) -> tuple[float, float]:
    """Run a small study, and return the final model's mean risk and the true mean risk of its rows."""
    table, true_risk = simulate_follow_up(scenario, ROW_COUNT, seed)
    study = {
        "data": make_data_keys(scenario),
        "folds": {"outer": 2, "inner": 3},
        "grid": {"hidden": [0, 2]},
        "variables": {"method": "none"},
        "bootstrap": {"samples": 0},
        "rivals": {"models": []},
    }
    results = sweep.run(study, directory, data=table, workers=1, progress=False)
    return float(results.model.predict(table)["risk"].mean()), float(true_risk.mean())


def main(directory: Path) -> None:
    for index, (name, scenario) in enumerate(SCENARIOS.items()):
        runs = [measure_bias(scenario, seed, directory / f"{index}-{seed}") for seed in range(SEED_COUNT)]
        predicted, true = np.array(runs).T
        standard_error = np.std(predicted - true, ddof=1) / np.sqrt(SEED_COUNT)
        print(f"{name}: mean risk {predicted.mean():.4f} for a true {true.mean():.4f}", end=" ")
        print(f"(standard error {standard_error:.4f}; {SEED_COUNT} cohorts of {ROW_COUNT:,} rows)")
