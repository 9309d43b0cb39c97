"""The checkpoint file: a small header and a payload, each MessagePack with a checksum.

"sweep" | header length (8 bytes) | SHA-256 of header | SHA-256 of payload | header | payload
"""

import hashlib
import logging
import struct
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from sweep.storage.atomic import retry_io, write_atomic
from sweep.workflow.serialization import deserialize, serialize

PREFIX = struct.Struct("<5sQ32s32s")
MAGIC = b"sweep"
MAX_HEADER_BYTES = 2**30

logger = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    header: dict[str, Any]
    payload: Any


class _CorruptCheckpointError(Exception):
    pass


def write_checkpoint(path: Path, header: dict[str, Any], payload: Any = None) -> None:
    """Write a checkpoint, unless `path` already exists."""
    parts = serialize(header), serialize(payload)
    prefix = PREFIX.pack(MAGIC, len(parts[0]), *(hashlib.sha256(part).digest() for part in parts))
    write_atomic(path, prefix, *parts, first_wins=True)


@retry_io
def read_header(path: Path) -> dict[str, Any] | None:
    """Return the header, or None if the file is absent or its header is corrupt. Changes nothing."""
    absent_or_corrupt = (FileNotFoundError, NotADirectoryError, IsADirectoryError, _CorruptCheckpointError)
    with suppress(*absent_or_corrupt), path.open("rb") as file:
        return _parse_header(file)[0]
    return None


@retry_io
def read_checkpoint(path: Path, *, quarantine: bool = False) -> Checkpoint | None:
    """Return the checkpoint, or None if it is absent or corrupt. With `quarantine`, a corrupt file is renamed."""
    try:
        with path.open("rb") as file:
            header, payload_checksum = _parse_header(file)
            return Checkpoint(header, _deserialize_verified(file.read(), payload_checksum))
    except FileNotFoundError, NotADirectoryError:
        return None
    except _CorruptCheckpointError:
        if quarantine:
            logger.warning("%s is corrupt: it is quarantined, and its results will be recomputed.", path)
            with suppress(FileNotFoundError):
                path.rename(path.with_name(f"{path.name}.damaged-{uuid.uuid4().hex[:8]}"))
        return None


def _parse_header(file: BinaryIO) -> tuple[dict[str, Any], bytes]:
    """Return the header and the payload's checksum."""
    prefix = file.read(PREFIX.size)
    if len(prefix) < PREFIX.size:
        raise _CorruptCheckpointError
    magic, header_length, header_checksum, payload_checksum = PREFIX.unpack(prefix)
    if magic != MAGIC or header_length > MAX_HEADER_BYTES:
        raise _CorruptCheckpointError
    return _deserialize_verified(file.read(header_length), header_checksum), payload_checksum


def _deserialize_verified(content: bytes, checksum: bytes) -> Any:
    if hashlib.sha256(content).digest() != checksum:
        raise _CorruptCheckpointError
    return deserialize(content)
