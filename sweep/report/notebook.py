"""The HTML fragment that a notebook displays for a run's results."""

from collections.abc import Sequence
from html import escape

import pandas as pd

from sweep.evaluation.labels import get_column_label
from sweep.formatting import UNDEFINED


def render_notebook_display(title: str, conclusions: Sequence[str], chosen: pd.DataFrame) -> str:
    """Return `title`, a paragraph per conclusion, and the best candidates in `chosen` (`Results.chosen`)."""
    parts = [f"<p><code>{escape(title)}</code></p>", *(f"<p>{escape(sentence)}</p>" for sentence in conclusions)]
    if len(chosen):
        display = chosen.drop(columns="combination").rename(columns=get_column_label)
        parts.append(display.to_html(index=False, na_rep=UNDEFINED, float_format="{:.3g}".format))
    return f"<div>{''.join(parts)}</div>"
