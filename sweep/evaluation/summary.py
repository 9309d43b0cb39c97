"""Serialization of `summary.json`."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def to_json_value(value: Any) -> Any:
    """Convert NumPy scalars and tuples recursively to JSON types. NaN and infinity, which JSON lacks, become None."""
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(to_json_value, value))
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def serialize_summary(summary: Mapping[str, Any]) -> bytes:
    """Return the content of `summary.json`. `summary` holds JSON values only: see `to_json_value`."""
    return json.dumps(summary, indent=2, allow_nan=False).encode()
