import errno
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.storage.checkpoints import read_checkpoint, write_checkpoint
from sweep.workflow.serialization import deserialize, serialize


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_read_checkpoint_quarantines_any_truncation_or_bit_flip(tmp_path_factory, fraction, truncate):
    path = tmp_path_factory.mktemp("checkpoint") / "checkpoint"
    write_checkpoint(path, {"a": 1}, np.arange(9.0))
    assert read_checkpoint(path).payload.tolist() == list(range(9))
    content = bytearray(path.read_bytes())
    offset = int(fraction * len(content))
    content[offset] ^= 1
    path.write_bytes(content[:offset] if truncate else content)
    assert read_checkpoint(path) is None
    assert path.exists()
    assert read_checkpoint(path, quarantine=True) is None
    assert [".damaged-" in child.name for child in path.parent.iterdir()] == [True]


def test_read_checkpoint_retries_transient_errors_without_quarantine(tmp_path, monkeypatch):
    write_checkpoint(tmp_path / "checkpoint", {}, 7)
    real_open, errors = Path.open, [OSError(errno.EIO, "transient")] * 6
    monkeypatch.setattr("time.sleep", lambda _: None)

    def open_with_errors(*arguments):
        if errors:
            raise errors.pop()
        return real_open(*arguments)

    monkeypatch.setattr(Path, "open", open_with_errors)
    with pytest.raises(OSError, match="transient"):
        read_checkpoint(tmp_path / "checkpoint", quarantine=True)
    assert read_checkpoint(tmp_path / "checkpoint", quarantine=True) == ({}, 7)


def test_deserialize_rejects_object_arrays():
    with pytest.raises(ValueError, match="OBJECT"):
        deserialize(serialize(np.array([print], object)))
