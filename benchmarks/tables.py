"""The public clinical tables that SWEEP_TEST_DATA holds, as `[data]` settings."""

import json
import os
from pathlib import Path
from typing import Any

# sets.json states these outcomes as comparisons; a study lists the values.
OUTCOME_SETTINGS: dict[str, dict[str, Any]] = {
    "mi_complications": {"positive": [1, 2, 3, 4, 5, 6, 7]},
    "cleveland": {"positive": [1, 2, 3, 4]},
    "dialysis": {"positive": 1, "time": "time", "horizon": 12},
}


def list_public_tables() -> dict[str, dict[str, Any]]:
    if "SWEEP_TEST_DATA" not in os.environ:
        raise SystemExit("Set SWEEP_TEST_DATA to the directory that holds data/sets.json.")
    directory = Path(os.environ["SWEEP_TEST_DATA"]).absolute() / "data"
    tables = {}
    for entry in json.loads((directory / "sets.json").read_text()):
        data = {key: entry[key] for key in ("outcome", "exclude", "rows", "names", "categorical") if entry.get(key)}
        data |= OUTCOME_SETTINGS.get(entry["name"]) or {"positive": json.loads(entry["positive"].removeprefix("=="))}
        tables[entry["name"]] = {"path": str(directory / entry["file"]), **data}
    return tables
