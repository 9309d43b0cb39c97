"""Arguments that several commands share."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Option

from sweep.errors import InputError

if TYPE_CHECKING:
    from sweep.config.data import ReadSettings

ALLOW_EXTRA_ARGUMENTS = {"allow_extra_args": True}  # for `--names a b c`

StudyPath = Annotated[Path, Argument(metavar="STUDY", help="A study file", readable=False)]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A run's directory")]
ReusedRuns = Annotated[
    list[Path] | None,
    Option("--reuse", metavar="RUN", help="Take every result that this earlier run already holds; may be repeated"),
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model.h5, or a run")]
TablePath = Annotated[Path, Argument(metavar="TABLE", help="CSV, Excel, Parquet, SPSS, Stata or SAS")]
RunOutput = Annotated[
    Path | None, Option("--output", "-o", help="The run's directory; by default results/<study's name>")
]
Workers = Annotated[int | None, Option(help="Processes; by default one for each allocated core")]
Names = Annotated[list[str] | None, Option(help="Column names, for a file without a header: a,b,c or a b c")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook, by name or counted from 1")]
Keys = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any other key of the study's data table, such as decimal=,"),
]


def parse_data_options(
    names: list[str] | None, sheet: str | None, keys: list[str] | None, extra_arguments: list[str]
) -> dict[str, Any]:
    """Return the `[data]` keys given as options. Unparsed `extra_arguments` extend `--names`."""
    if extra_arguments and not names:
        raise InputError(f"Unexpected argument: {extra_arguments[0]}")
    settings: dict[str, Any] = {}
    for pair in keys or []:
        key, _, value = pair.partition("=")
        key = key.strip().removeprefix("data.")
        if key.startswith("columns."):
            column_name, _, column_key = key.removeprefix("columns.").rpartition(".")
            settings.setdefault("columns", {}).setdefault(column_name.strip('"'), {})[column_key] = parse_value(value)
        else:
            settings[key] = parse_value(value)
    if names:
        arguments = [*names, *extra_arguments]
        settings["names"] = [name.strip() for name in arguments[0].split(",")] if len(arguments) == 1 else arguments
    if sheet is not None:
        settings["sheet"] = int(sheet) if sheet.isdecimal() and int(sheet) < 100 else sheet
    return settings


def parse_value(text: str) -> Any:
    """Parse `text` as a TOML value, falling back to the string itself."""
    import tomllib

    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return value if isinstance(value, (int, float, list, str)) else text


def parse_read_settings(keys: dict[str, Any]) -> ReadSettings:
    from sweep.config.base import parse_settings
    from sweep.config.data import ReadSettings

    return parse_settings(ReadSettings, keys, "The options")


def get_message_stream(*outputs: Path | None) -> TextIO:
    """Return standard error if one of `outputs` is standard output, and otherwise standard output."""
    from sweep.api.output_files import is_standard_output

    return sys.stderr if any(path and is_standard_output(path) for path in outputs) else sys.stdout


def parse_positive_values(arguments: list[str]) -> Any:
    """Parse `--positive`: one value, repeated values, or comma-separated numbers."""
    parsed_list = parse_value(f"[{arguments[0]}]")
    values = parsed_list if len(arguments) == 1 and isinstance(parsed_list, list) else list(map(parse_value, arguments))
    return values[0] if len(values) == 1 else values
