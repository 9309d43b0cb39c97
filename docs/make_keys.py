"""Writes keys.md from the settings themselves: `python docs/make_keys.py`. A test checks that it is current."""

import json
from pathlib import Path
from typing import Any

from sweep.config.base import Settings
from sweep.config.columns import ColumnSettings
from sweep.config.data import DataSettings
from sweep.config.study import Study

INTRODUCTION = """\
# Study keys

A study is a TOML file. Only `data.path` and `data.outcome` are required, and an unknown key is an error. `[report]`,
`[run]` and `[slurm]` may change in place; any other change needs [a new run](reuse.md).
[Tables](tables.md) explains how files are read, and [Methods](methods.md) what is computed.

`data.path` can also name a built-in table: `bundled:heart`, `simulated:registry`,
`simulated:registry_with_blind_cohort` or `simulated:dialysis`. A simulated one takes a size, as in
`simulated:registry:3000`.

At the top level, `seed` (default `1`) determines every random draw.
"""


def format_table(name: str, settings_type: type[Settings], defaults: dict[str, Any]) -> list[str]:
    """Return the Markdown lines that document the keys of the study's table `name`."""
    lines = [f"## [{name}]", "", "| Key | Default | Meaning |", "|---|---|---|"]
    fields = settings_type.model_fields
    for key in sorted(fields, key=lambda key: not fields[key].is_required()):
        default = "none" if defaults[key] is None else f"`{json.dumps(defaults[key])}`"
        literals = [item for item in getattr(fields[key].annotation, "__args__", ()) if isinstance(item, str)]
        choices = f". One of {', '.join(f'`{literal}`' for literal in literals)}" if literals else ""
        meaning = f"{fields[key].description}{choices}"
        lines.append(f"| `{key}` | {'required' if fields[key].is_required() else default} | {meaning} |")
    return [*lines, ""]


def render_key_reference() -> str:
    """Return the text of keys.md."""
    study = Study(data=DataSettings(path="", outcome=""))
    lines = [INTRODUCTION]
    for table, defaults in study.to_dict().items():
        if table != "seed":
            lines += format_table(table, type(getattr(study, table)), defaults)
        if table == "data":
            lines += format_table("data.columns.NAME", ColumnSettings, ColumnSettings().model_dump())
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("keys.md").write_text(render_key_reference(), encoding="utf-8")
