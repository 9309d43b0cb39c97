"""A report as sections of text, tables and figures, and its rendering to files."""

import base64
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from sweep.evaluation.summary import serialize_summary
from sweep.formatting import format_number
from sweep.report.plotting import render_figure
from sweep.report.spreadsheet import escape_formula

TEMPLATES = Environment(
    loader=PackageLoader("sweep.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
MAX_EXPANDED_ROWS = 25  # a longer table is initially collapsed


@dataclass(frozen=True)
class TextBlock:
    """A paragraph, or preformatted text if `is_code`."""

    kind: ClassVar[str] = "text"
    text: str
    is_code: bool = False


@dataclass(frozen=True)
class TableBlock:
    """A table of formatted cells."""

    kind: ClassVar[str] = "table"
    caption: str
    header: list[str]
    rows: list[list[str]]
    is_collapsed: bool


@dataclass(frozen=True)
class FigureBlock:
    """A reference to `Page.figures[name]`, whose `width` is in inches."""

    kind: ClassVar[str] = "figure"
    name: str
    caption: str
    width: float


@dataclass
class Page:
    """One HTML page. `summary` is the content of its `summary.json`, whose `answer` opens the page."""

    title: str
    subtitle: str
    summary: dict[str, Any]
    sections: list[tuple[str, list[TextBlock | TableBlock | FigureBlock]]] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)

    def add_section(self, heading: str) -> None:
        """Start a section, to which the following blocks are added."""
        self.sections.append((heading, []))

    def add_text(self, *sentences: str) -> None:
        """Add a paragraph of the non-empty `sentences`, if there are any."""
        if text := " ".join(filter(None, sentences)):
            self._add_block(TextBlock(text))

    def add_code(self, code: str) -> None:
        """Add preformatted text."""
        self._add_block(TextBlock(code, is_code=True))

    def add_table(self, name: str, table: pd.DataFrame, caption: str, display: pd.DataFrame) -> None:
        """Add `table` as `tables/<name>.csv`, and `display`, its form for reading, to the page."""
        self.tables[name] = table
        rows = [list(map(_format_cell, row)) for row in display.itertuples(index=False, name=None)]
        self._add_block(TableBlock(caption, list(map(str, display.columns)), rows, len(rows) > MAX_EXPANDED_ROWS))

    def add_figure(self, name: str, figure: Figure, caption: str, data: pd.DataFrame | None = None) -> None:
        """Add `figure` to the page and as `figures/<name>.svg` and `.png`, with `data` as `tables/<name>.csv`."""
        self.figures[name] = figure
        if data is not None:
            self.tables[name] = data
        self._add_block(FigureBlock(name, caption, figure.get_figwidth()))

    def _add_block(self, block: TextBlock | TableBlock | FigureBlock) -> None:
        _, blocks = self.sections[-1]
        blocks.append(block)

    def render_files(self) -> dict[str, bytes]:
        """Return the content of the tables, the figures, `summary.json` and `report.html`, by relative path."""
        files = {f"tables/{name}.csv": _serialize_table(table) for name, table in self.tables.items()}
        for name, figure in self.figures.items():
            files[f"figures/{name}.svg"], files[f"figures/{name}.png"] = render_figure(figure)
        files["summary.json"] = serialize_summary(self.summary)
        images = {name: base64.b64encode(files[f"figures/{name}.svg"]).decode() for name in self.figures}
        files["report.html"] = TEMPLATES.get_template("report.html").render(page=self, images=images).encode()
        return files


def _serialize_table(table: pd.DataFrame) -> bytes:
    escaped = table.copy()
    for column in table.select_dtypes(exclude="number").columns:
        escaped[column] = table[column].map(escape_formula)
    return escaped.rename(columns=escape_formula).to_csv(index=False).encode()


def _format_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return format_number(value, ".1f" if abs(value) >= 10 else "z.3f")
