"""False alarms and detection rates of the input checks of `predict`, on the public tables in SWEEP_TEST_DATA.

Each table is split in half at random. One half stands for the training rows, and the checks see the other half: whole,
only its events (a sicker cohort), and with each continuous variable multiplied or divided by a unit factor.
"""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from sweep.config.data import DataSettings
from sweep.data.cohort import Variable
from sweep.data.filters.conditions import TRUE, evaluate_condition
from sweep.data.filters.expressions import parse_condition
from sweep.data.schema.columns import read_column
from sweep.data.schema.matching import MatchedColumn
from sweep.data.table import Table
from sweep.model.checks.categorical import CategoricalCheck
from sweep.model.checks.column import ColumnCheck
from sweep.model.checks.numeric import NumericCheck
from sweep.model.checks.value_rules import derive_value_rule
from sweep.model.profiles import Profile

SEED_COUNT = 5
UNIT_FACTORS = (2.2, 10, 18, 88.4)
MIN_DISTINCT_COUNT = 20  # of a continuous variable


def check_column(variable: Variable, training: np.ndarray, values: np.ndarray) -> ColumnCheck:
    """Return the check of `values` against the `training` values of `variable`."""
    profile = Profile.from_column(variable, training)
    rule = derive_value_rule(profile, count_distinct(training) == 2, None)
    check = CategoricalCheck(variable, profile) if rule is None else NumericCheck(variable, profile, rule)
    check.check_cells(MatchedColumn(values))
    return check


def count_distinct(values: np.ndarray) -> int:
    return len(np.unique(values[~np.isnan(values)]))


def count_outcomes(directory: Path, entry: dict[str, Any]) -> Counter[str]:
    """Return the counts of checks, rejections and invalid values for the table that `entry` of sets.json describes."""
    path = directory / entry["file"]
    table = Table(path, DataSettings(path=str(path), outcome=entry["outcome"], names=entry.get("names")))
    condition = parse_condition(f"`{entry['outcome']}` {entry['positive']}", "positive")
    is_event = evaluate_condition(condition, table, "positive") == TRUE
    counts: Counter[str] = Counter()
    for name in table.source.names:
        column = read_column(table.get_cells(name, "The benchmark"))
        if name in (entry["outcome"], *entry["exclude"]) or column.kind not in ("number", "yes/no", "category"):
            continue
        variable = Variable(name, column.levels)
        for seed in range(SEED_COUNT):
            is_training = np.random.default_rng(seed).random(table.row_count) < 0.5
            training, values = column.values[is_training], column.values[~is_training]
            if count_distinct(training) < 2:
                continue
            for cohort, cohort_values in (("events", values[is_event[~is_training]]), ("all", values)):
                check = check_column(variable, training, cohort_values)
                counts[f"{cohort}: columns"] += 1
                if message := check.describe_mismatch():
                    counts[f"{cohort}: columns rejected"] += 1
                    print(f"{entry['name']}, {cohort}: {message}")
            counts["all: values"] += check.observed_count
            counts["all: values invalid"] += check.invalid_count
            if column.levels or count_distinct(training) < MIN_DISTINCT_COUNT:
                continue
            for factor in UNIT_FACTORS:
                for converted in (values * factor, values / factor):
                    counts[f"factor {factor}: columns"] += 1
                    is_rejected = check_column(variable, training, converted).describe_mismatch() is not None
                    counts[f"factor {factor}: columns rejected"] += is_rejected
    return counts


def main() -> None:
    directory = Path(os.environ["SWEEP_TEST_DATA"], "data")
    totals: Counter[str] = Counter()
    for entry in json.loads((directory / "sets.json").read_text()):
        totals.update(count_outcomes(directory, entry))
    for name, count in sorted(totals.items()):
        print(f"{name}: {count:,}")


if __name__ == "__main__":
    main()
