"""The report of an unfinished run.

Only the run writes its output manifest, so this one file proves its own origin: it ends with its checksum.
"""

import hashlib
from pathlib import Path

from sweep.errors import InputError
from sweep.storage.atomic import write_atomic

TRAILER_PREFIX = b"\n<!-- partial report of sweep; SHA-256 of the preceding bytes: "


def _append_checksum(html: bytes) -> bytes:
    return html + TRAILER_PREFIX + hashlib.sha256(html).hexdigest().encode() + b" -->\n"


def is_partial_report(path: Path) -> bool:
    """Return whether `path` is an unmodified file of `write_partial_report`."""
    content = path.read_bytes() if path.is_file() else b""
    html, _, _ = content.rpartition(TRAILER_PREFIX)
    return content == _append_checksum(html)


def write_partial_report(path: Path, html: bytes) -> None:
    """Write `html` to `path`. Raises InputError if that would replace anything but an earlier partial report."""
    if path.exists(follow_symlinks=False) and not is_partial_report(path):
        raise InputError(f"{path} would be replaced, but sweep did not write it or it was modified. Move it.")
    write_atomic(path, _append_checksum(html))
