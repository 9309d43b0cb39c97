"""Atomic file writes that work on any shared file system: no locks and no appends."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

TEMPORARY_PREFIX = ".tmp-"
TEMPORARY_PATTERN = TEMPORARY_PREFIX + "[0-9a-f]" * 32
TRANSIENT_ERRORS = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ETIMEDOUT}

# A decorator. A transient error of a file server does not mean that a file is corrupt.
retry_io = retry(
    retry=retry_if_exception(lambda error: isinstance(error, OSError) and error.errno in TRANSIENT_ERRORS),
    wait=wait_exponential(multiplier=0.2, exp_base=4.5),
    stop=stop_after_attempt(4),
    reraise=True,
)


@contextmanager
def atomic_output(path: Path, first_wins: bool = False) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds. With `first_wins`, an existing file stays."""
    temporary = path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if first_wins:
            _link_if_absent(temporary, path)
        else:
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@retry_io
def write_atomic(path: Path, *content: bytes, first_wins: bool = False) -> None:
    """Write the concatenated `content` to `path`, creating its directory. See `atomic_output`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_output(path, first_wins) as temporary, temporary.open("wb") as file:
        file.writelines(content)


def _link_if_absent(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:  # FAT and some network file systems have no hard links
        if not target.exists():
            source.replace(target)
