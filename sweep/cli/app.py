"""The `sweep` application, assembled from the command groups."""

from typing import Annotated

from typer import Exit, Option, Typer

import sweep
from sweep.cli.commands import comparison, models, reports, runs, studies

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (studies, runs, reports, comparison, models):
    app.add_typer(group.app)


@app.callback(invoke_without_command=True)
def _handle_global_options(version: Annotated[bool, Option("--version", help="Print the version")] = False) -> None:
    """Choose a neural network and its variables for a binary outcome in a table."""
    if version:
        print(f"sweep {sweep.__version__}")
        raise Exit
