import zipfile

import h5py
import pytest
from support import ROOT

from sweep import InputError, Model

SECTOR_BYTES = 512


@pytest.fixture
def format_1_path(tmp_path):
    with zipfile.ZipFile(ROOT / "tests" / "formats" / "1" / "finished.zip") as archive:
        (tmp_path / "model.h5").write_bytes(archive.read("model.h5"))
    return tmp_path / "model.h5"


@pytest.mark.parametrize("version", [1, 2])
def test_load_rejects_or_tolerates_every_zeroed_sector(format_1_path, version):
    expected = Model.load(format_1_path).to_bytes()
    content = format_1_path.read_bytes() if version == 1 else expected
    rejected_count = 0
    for offset in range(0, len(content), SECTOR_BYTES):
        corrupt = content[:offset] + bytes(SECTOR_BYTES) + content[offset + SECTOR_BYTES :]
        format_1_path.write_bytes(corrupt[: len(content)])
        try:
            assert Model.load(format_1_path).to_bytes() == expected, offset
        except InputError:
            rejected_count += 1
    assert rejected_count > 5


def test_load_rejects_modified_weights(format_1_path):
    Model.load(format_1_path).save(format_1_path)
    with h5py.File(format_1_path, "r+") as file:
        file["weights"][...] = 0
    with pytest.raises(InputError, match="corrupt"):
        Model.load(format_1_path)


def test_load_rejects_newer_format(format_1_path):
    with h5py.File(format_1_path, "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(InputError, match="Upgrade sweep"):
        Model.load(format_1_path)


def test_model_repr_is_one_short_line(format_1_path):
    text = repr(Model.load(format_1_path))
    assert text.startswith("Model(outcome='diameter narrowing'")
    assert len(text) < 120
