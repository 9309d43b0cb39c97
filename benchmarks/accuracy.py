"""Mean test AUCs on the public tables under defaults, beside the baselines and beside keeping every variable."""

from pathlib import Path

import pandas as pd

from benchmarks.harness import run_study
from benchmarks.tables import list_public_tables
from sweep import Results

MAIN_BASELINES = ["logistic", "spline", "boosted_trees"]


def main(directory: Path) -> None:
    rows = {}
    for name, data in list_public_tables().items():
        measurement = run_study(directory / name, {"data": data})
        unpruned = {"variables": {"method": "none"}, "bootstrap": {"samples": 0}, "rivals": {"models": []}}
        run_study(directory / f"{name}-all", {"data": data} | unpruned)
        results = Results(directory / name)
        aucs = results.test_areas.mean()
        rows[name] = {
            "rows": results.summary["rows"],
            **aucs,
            "all variables": Results(directory / f"{name}-all").test_areas["ann"].mean(),
            "above best": aucs["ann"] - aucs[MAIN_BASELINES].max(),
            "kept": results["variables/kept"].sum(axis=1).mean(),
            "of": len(results.ranking),
            "slope": results.summary["models"]["ann"]["calibration_slope"],
            "peak MB": round(measurement.peak_mb),
        }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(table.to_string(float_format=lambda value: f"{round(value, 4):g}"))
