"""Single output files that the user names: regular files, symbolic links, FIFOs, devices and standard output."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from sweep.errors import InputError
from sweep.storage.atomic import atomic_output


def is_standard_output(path: Path) -> bool:
    """Return whether `path` is "-" or the file that standard output is connected to."""
    with suppress(OSError):
        return str(path) == "-" or os.path.samestat(path.stat(), os.fstat(1))
    return False


def require_replaceable(path: Path, is_own_output: Callable[[Path], bool], description: str) -> None:
    """Raise InputError if writing `path` would destroy data.

    A non-empty regular file may be replaced only if it is writable and `is_own_output(path)` is true. `description`
    names such a file in the message.
    """
    if is_standard_output(path):
        return
    if path.is_dir():
        raise InputError(f"{path} is a directory. Name a file.")
    if not path.is_file():
        return
    if path.stat().st_size and not is_own_output(path):
        raise InputError(f"{path} exists and is not {description}. Remove it, or name another file.")
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Name another file.")


@contextmanager
def open_output(path: Path) -> Iterator[TextIO]:
    """Yield a UTF-8 text file whose content reaches `path` only if the block raises no exception.

    A regular file is replaced atomically and keeps its mode and group. A symbolic link is followed.
    """
    if is_standard_output(path) or (path.exists() and not path.is_file()):
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as spool:
            yield spool
            spool.seek(0)
            if is_standard_output(path):
                sys.stdout.buffer.writelines(line.encode() for line in spool)
                sys.stdout.buffer.flush()
            else:
                with path.open("wb") as stream:
                    stream.writelines(line.encode() for line in spool)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_output(target) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        if target.exists():
            with suppress(PermissionError):  # the user is not a member of the file's group
                shutil.chown(temporary, group=target.stat().st_gid)
            shutil.copymode(target, temporary)
        yield file
