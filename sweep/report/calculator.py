"""The calculator: one offline page that computes the final model's risk for a patient."""

import base64
import json
from typing import Any

import numpy as np

from sweep.data.column_settings import get_column_settings
from sweep.model.final_model import Model
from sweep.model.posterior import VARIANCE_DRAW_COUNT, get_critical_value
from sweep.preprocessing.conditional import get_deviates
from sweep.preprocessing.marginals import MAX_LEVEL_SCORES, SCORE_GRID
from sweep.records import to_dict
from sweep.report.calculator_form import build_form_fields
from sweep.report.page import TEMPLATES


def render_calculator(model: Model) -> str:
    """Return the HTML of the calculator for `model`."""
    performance = model.test_performance
    return TEMPLATES.get_template("calculator.html").render(
        model=model,
        event=format_event_name(model),
        fields=build_form_fields(model),
        payload=_build_model_payload(model),
        is_chance_level=performance is not None and (performance.auc_low or 0) <= 0.5,
    )


def format_event_name(model: Model) -> str:
    """Return the event that `model` predicts, such as "status = dead within 365 days"."""
    data = model.study.data
    name = get_column_settings(data, data.outcome).label or data.outcome
    if data.positive is not None:
        values = data.positive if isinstance(data.positive, list) else [data.positive]
        name += f" = {' or '.join(map(str, values))}"
    if data.time is None or data.horizon is None:
        return name
    unit = get_column_settings(data, data.time).unit
    return f"{name} within {data.horizon:g} {unit or f'(in the unit of {data.time})'}"


def _build_model_payload(model: Model) -> dict[str, Any]:
    """Return what model.js needs to compute a risk and its interval."""
    description, level = to_dict(model.to_description()), model.study.bootstrap.level
    payload = {name: description[name] for name in ("encoding", "calibration", "sampler", "posterior")} | {
        "widths": model.ensemble.layout.widths,
        "activation": model.ensemble.activation,
        "members": model.ensemble.weights.shape[1],
        "weights": model.ensemble.weights,
        "skip_weights": model.ensemble.skip_weights,
        "replicates": None if model.bootstrap is None else model.bootstrap.weights,
        "level": level,
        "critical_value": get_critical_value(level),
        "deviates": get_deviates().tolist(),
        "score_grid": SCORE_GRID.tolist(),
        "max_level_scores": MAX_LEVEL_SCORES,
        "variance_draw_count": VARIANCE_DRAW_COUNT,
    }
    return json.loads(json.dumps(payload, default=_encode_array))


def _encode_array(array: np.ndarray) -> dict[str, str]:
    dtype = array.dtype.newbyteorder("<")
    return {"dtype": dtype.str, "base64": base64.b64encode(array.astype(dtype).tobytes()).decode()}
