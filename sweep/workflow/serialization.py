"""MessagePack with NumPy arrays. Deserializing executes nothing."""

from typing import Any

import msgpack
import numpy as np

_ARRAY_TYPE_CODE = 1


def serialize(value: Any) -> bytes:
    """Return `value` (plain data and numeric arrays) as bytes. Tuples deserialize as lists."""
    return msgpack.packb(value, default=_serialize_array)


def deserialize(content: bytes) -> Any:
    """Invert `serialize`. Arrays are read-only."""
    return msgpack.unpackb(content, ext_hook=_deserialize_array, strict_map_key=False)


def _serialize_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return msgpack.ExtType(_ARRAY_TYPE_CODE, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))


def _deserialize_array(_: int, content: bytes) -> np.ndarray:
    dtype, shape, data = msgpack.unpackb(content)
    return np.frombuffer(data, dtype).reshape(shape)
