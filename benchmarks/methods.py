"""Each paper's study as it stands, and each of their methods on a small and a large table."""

from pathlib import Path

import pandas as pd

from benchmarks.harness import SEARCH_ONLY, SWEEP, run_study, time_command, write_registry_table
from sweep import Results
from sweep.data.builtin import BUNDLED

CONFIGS = Path(__file__).parents[1] / "configs"
ONE = {"hidden": [4], "ensemble": [4], "weight_decay": [10]}
METHODS = {
    "one candidate": {},
    "conjugate gradients": {"training": {"optimizer": "cg", "loss": "squared_error"}},
    "stochastic gradient descent": {"training": {"optimizer": "sgd", "early_stopping": 0.15}},
    "10 restarts": {"training": {"restarts": 10}},
    "screening, sensitivity": {"variables": {"method": "sensitivity", "screen": 0.05}},
    "drop_one": {"variables": {"method": "drop_one", "step": 2}},
    "permutation": {"variables": {"method": "permutation", "step": 2}},
    "confidence network": {"bootstrap": {"samples": 50, "confidence_network": True}},
    "reliability": {"reliability": {"transductive": True}},
}


def main(directory: Path) -> None:
    for name in ("nilsson2006-reduced", "lippmann1997", "kukar", "hong", "tangri"):
        measurement = time_command([*SWEEP, "run", CONFIGS / f"{name}.toml", "-o", directory / name])
        print(f"{name:20}{measurement.seconds:5.0f} s  {Results(directory / name).summary['answer'][0]}")
    print(Results(directory / "kukar").tables["reliability"].query("patients == 'all'").to_string())

    pd.read_csv(BUNDLED / "heart.csv").sample(1000, replace=True, random_state=0).to_csv(
        directory / "new.csv", index=False
    )
    model = directory / "kukar"
    measurement = time_command(
        [*SWEEP, "predict", model, directory / "new.csv", "-o", directory / "out.csv", "--training-run", model]
    )
    print(f"Reliability of 1,000 patients: {measurement.seconds:.1f} s\nSeconds on 303 × 13 and on 10,000 × 72:")

    tables = [{"path": "bundled:heart", "outcome": "diameter narrowing"}, write_registry_table(directory, 10_000)]
    for index, (name, keys) in enumerate(METHODS.items()):
        studies = [SEARCH_ONLY | {"data": data, "grid": ONE} | keys for data in tables]
        seconds = [run_study(directory / f"{index}-{size}", study).seconds for size, study in enumerate(studies)]
        print(f"  {name:24}{seconds[0]:6.1f}{seconds[1]:7.1f}")
