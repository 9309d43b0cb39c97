"""CPU time and mean test AUC of whole default studies, beside the checkout that SWEEP_BASELINE names."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import SEARCH_ONLY, write_registry_table, write_study
from benchmarks.tables import list_public_tables

PUBLIC_TABLES = ("support2", "mi_complications")


def measure_study(checkout: Path, study: Path, run: Path) -> tuple[float, float]:
    """Run `study` with the sweep of `checkout`. Return the CPU seconds of all processes, and the mean test AUC."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "sweep", "run", study, "-o", run, "--workers", "1"]
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    auc = json.loads((run / "summary.json").read_bytes())["models"]["ann"]["auc_fold_mean"]
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, auc


def write_wide_table(directory: Path) -> dict[str, str]:
    """Write 1,000 rows of 30 numbers and 270 binary indicators, of which 5 and 10 have an effect."""
    generator = np.random.default_rng(3)
    values = np.hstack([generator.normal(size=(1000, 30)).round(2), generator.random((1000, 270)) < 0.2])
    risk = expit(0.6 * values[:, :5].sum(axis=1) + 0.8 * values[:, 30:40].sum(axis=1) - 2.5)
    table = pd.DataFrame(values).add_prefix("x").assign(died=(generator.random(1000) < risk).astype(int))
    table.to_csv(directory / "wide.csv", index=False)
    return {"path": str(directory / "wide.csv"), "outcome": "died"}


def main(directory: Path) -> None:
    if "SWEEP_BASELINE" not in os.environ:
        raise SystemExit("Set SWEEP_BASELINE to a checkout of the commit to compare with.")
    checkouts = (Path(__file__).parents[1], Path(os.environ["SWEEP_BASELINE"]))
    elimination = {"variables": {"method": "backward"}, "grid": {"hidden": [2], "weight_decay": [10], "ensemble": [2]}}
    studies = {
        "registry": {"data": write_registry_table(directory, seed=21)},
        **{name: {"data": list_public_tables()[name]} for name in PUBLIC_TABLES},
        "300 variables": SEARCH_ONLY
        | elimination
        | {"data": write_wide_table(directory), "folds": {"outer": 2, "inner": 3}},
    }
    for name, study in studies.items():
        path = write_study(directory / f"{name}.toml", study)
        (seconds, auc), (baseline_seconds, baseline_auc) = (
            measure_study(checkout, path, directory / f"{name}-{index}") for index, checkout in enumerate(checkouts)
        )
        print(
            f"{name:18}{seconds:5.0f} CPU s against {baseline_seconds:.0f}: {baseline_seconds / seconds:.1f}× faster; "
            f"mean test AUC {auc:.4f} against {baseline_auc:.4f}"
        )
