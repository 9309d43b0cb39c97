"""Built-in tables that `data.path` can name: `bundled:heart`, `simulated:registry:3000`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from sweep.config.data import is_builtin
from sweep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

BUNDLED = Path(__file__).with_name("bundled")
SIMULATED = ("registry", "registry_with_blind_cohort", "dialysis")
MAX_SIMULATED_ROWS = 3_000_000


def find_table(path: str) -> Path | pd.DataFrame:
    """Resolve `path` to a file, or to a data frame if it names a simulated table."""
    if not is_builtin(path):
        return Path(path)
    if path == "bundled:heart":
        return BUNDLED / "heart.csv"
    name, _, row_count = path.removeprefix("simulated:").partition(":")
    is_valid_count = row_count.isdecimal() and 0 < int(row_count) <= MAX_SIMULATED_ROWS
    if name not in SIMULATED or (row_count and not is_valid_count):
        raise InputError(
            f"data.path '{path}' is not a built-in table. There are bundled:heart and simulated:NAME or "
            f"simulated:NAME:ROWS, where NAME is one of {', '.join(SIMULATED)}."
        )
    from sweep.data import simulate

    simulate_cohort = getattr(simulate, f"simulate_{name}")
    return (simulate_cohort(int(row_count)) if row_count else simulate_cohort()).table
