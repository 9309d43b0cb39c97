"""The errors that a command reports without a traceback."""

RESUME_HINT = "Finished work is kept, and the same command resumes it."


class InputError(ValueError):
    """The user's input is invalid. The message names the cause and how to fix it. Exit status 2."""


class RunError(RuntimeError):
    """The input is valid, but the run is unfinished. Exit status 1."""


def require_known_format(path: object, version: int, newest: int) -> None:
    """Raise InputError if the file at `path` has a format `version` above `newest`."""
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this sweep reads up to {newest}. Upgrade sweep to open it."
        )
