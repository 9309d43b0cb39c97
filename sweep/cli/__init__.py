"""The command line: it parses, calls one function and prints."""

import os
import sys

from sweep.errors import InputError, RunError
from sweep.threads import SINGLE_THREAD_ENVIRONMENT


def main() -> None:
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # before any library loads
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    from sweep.cli.app import app

    try:
        app(prog_name="sweep")
    except (InputError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except (OSError, MemoryError) as error:
        is_path_error = isinstance(error, (NotADirectoryError, IsADirectoryError, FileExistsError, PermissionError))
        hint = (
            "Choose another path."
            if is_path_error
            else "Finished work is kept: fix the cause and run the same command again."
        )
        print(f"Error: {str(error) or 'Out of memory'}. {hint}", file=sys.stderr)
        sys.exit(2 if is_path_error else 1)
