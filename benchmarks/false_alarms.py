"""How often the input checks reject or group a clean table, on seeded tables of many shapes."""

from pathlib import Path

import numpy as np
import pandas as pd

from sweep.config.data import DataSettings
from sweep.data.loading import load_cohort
from sweep.errors import InputError

TABLE_COUNT = 200


def make_clean_table(seed: int) -> pd.DataFrame:
    """Generate 80 to 5,000 distinct patients with 2 to 24 variables, some of them derived from others."""
    random = np.random.default_rng(seed)
    row_count = int(np.exp(random.uniform(np.log(80), np.log(5_000))))
    severity = random.normal(size=row_count)

    def draw_normal(mean: float, deviation: float) -> np.ndarray:
        return mean + deviation * (0.5 * severity + 0.87 * random.normal(size=row_count))

    def add_outliers(values: np.ndarray) -> np.ndarray:
        values[random.choice(row_count, random.integers(1, 4), replace=False)] *= random.uniform(3, 20)
        return values

    def drop_values(values: np.ndarray) -> np.ndarray:
        return np.where(random.random(row_count) < random.uniform(0, 0.45), np.nan, values)

    age = draw_normal(66, 13).clip(18, 104).round()
    creatinine = add_outliers(np.exp(draw_normal(0, 0.35))).round(2)
    level_weights = 1 / np.arange(1, 31) ** 1.5
    columns = {
        "age": age,
        "birth_year": 2020 - age,
        "elderly": (age >= 75).astype(int),
        "sex": random.choice(["F", "M"], row_count),
        "creatinine": creatinine,
        "egfr": (175 * creatinine**-1.154 * age**-0.203).round(),
        "crp": drop_values(add_outliers(np.exp(draw_normal(2.5, 1.2))).round()),
        "bilirubin": add_outliers(np.exp(draw_normal(-0.3, 0.8))).round(1),
        "ferritin": drop_values(np.exp(draw_normal(5, 1)).round()),
        "platelets": draw_normal(250, 70).clip(5).round() * 1000,
        "saturation": (100 - random.poisson(4, row_count)),
        "base_excess": draw_normal(0, 3).round(),
        "pressure": (draw_normal(130, 20) / 5).round() * 5,
        "ejection_fraction": draw_normal(50, 12).round(),
        "admissions": random.negative_binomial(1, 0.55, row_count),
        "pack_years": np.where(random.random(row_count) < 0.6, 0, random.gamma(2, 12, row_count)).round(),
        "coma_score": (15 - random.geometric(0.5, row_count) + 1).clip(3),
        "nyha": random.integers(1, 5, row_count),
        "procedure": random.choice(
            [f"type {code}" for code in range(30)], row_count, p=level_weights / level_weights.sum()
        ),
        **{f"flag_{index}": (draw_normal(0, 1) > random.uniform(0, 2.3)).astype(int) for index in range(5)},
    }
    variable_count = random.choice([2, 3, 4, 6, 10, len(columns)])
    table = pd.DataFrame({name: columns[name] for name in random.permutation(list(columns))[:variable_count]})
    table["died"] = (random.random(row_count) < 1 / (1 + np.exp(random.uniform(0, 2.5) - severity))).astype(int)
    return table.sort_values(list(table.columns[:3])) if seed % 4 == 0 else table


def find_false_alarm(seed: int) -> str | None:
    """Return why the clean table of `seed` is rejected or grouped, or None if it is accepted as it is."""
    try:
        cohort = load_cohort(DataSettings(path="", outcome="died"), frame=make_clean_table(seed).reset_index(drop=True))
    except InputError as error:
        return str(error)
    return None if cohort.group is None else cohort.notes[0]


def main(directory: Path) -> None:
    alarms = {seed: alarm for seed in range(TABLE_COUNT) if (alarm := find_false_alarm(seed))}
    for seed, alarm in alarms.items():
        print(f"Seed {seed}: {alarm}")
    print(f"{len(alarms)} of {TABLE_COUNT} clean tables are rejected or grouped.")
