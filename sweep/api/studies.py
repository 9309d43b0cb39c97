"""The `study` argument of the Python API."""

from pathlib import Path
from typing import Any

from sweep.config.study import Study, parse_study, read_study


def load_study(study: str | Path | dict[str, Any], *, has_frame: bool) -> Study:
    """Return the study in a file or a dictionary. With `has_frame`, a dictionary needs no `data.path`."""
    if not isinstance(study, dict):
        return read_study(Path(study))
    if has_frame:
        study = study | {"data": {"path": "DataFrame", **study.get("data", {})}}
    return parse_study(study, Path.cwd())
