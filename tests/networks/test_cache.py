import os
import shutil
import stat
from pathlib import Path

import numba
import pytest
from numba import types

from sweep.networks.engines.cpu import cache, compilation


def double_value(value):
    return 2 * value


def read_last_element(values):
    return values[1:][-1]


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))  # Numba rereads its environment when it compiles
    numba.config.reload_config()
    yield tmp_path / "cache"
    monkeypatch.undo()
    numba.config.reload_config()


def load_function(source_path=Path(__file__)):
    """Return whether the function came from the cache, after checking its result."""
    (function,) = cache.load_or_compile({double_value: (types.int64,)}, [source_path])
    assert function(21) == 42
    return bool(function.stats.cache_hits)


def forbid_writes(monkeypatch):
    """File modes do not restrict root, so the system calls fail instead."""

    def raise_read_only(*arguments, **keywords):
        raise OSError(30, "Read-only file system")

    for name in ("mkdir", "open", "replace", "rename"):
        monkeypatch.setattr(os, name, raise_read_only)


@pytest.mark.usefixtures("cache_directory")
def test_cache_serves_second_load():
    assert [load_function(), load_function()] == [False, True]


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi", cache.CHECKSUM_NAME])
@pytest.mark.parametrize("corruption", ["truncate", "flip_bit", "delete"])
def test_cache_replaces_corrupt_entry(cache_directory, pattern, corruption):
    load_function()
    (path,) = cache_directory.glob(f"*/{pattern}")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink()
    if corruption != "delete":
        path.write_bytes(content if corruption == "flip_bit" else content[:10])
    assert [load_function(), load_function()] == [False, True]


def test_cache_is_skipped_when_read_only(cache_directory, monkeypatch):
    with monkeypatch.context() as patches:
        forbid_writes(patches)
        assert not load_function()
    assert not cache_directory.exists()


@pytest.mark.usefixtures("cache_directory")
def test_cache_serves_read_only_entry(monkeypatch):
    load_function()
    with monkeypatch.context() as patches:
        forbid_writes(patches)
        assert load_function()


def test_cache_entry_has_permissions_of_umask(cache_directory):
    old_umask = os.umask(0o022)
    try:
        load_function()
    finally:
        os.umask(old_umask)
    (entry,) = cache_directory.iterdir()
    assert stat.S_IMODE(entry.stat().st_mode) == 0o755
    assert {stat.S_IMODE(path.stat().st_mode) for path in entry.iterdir()} == {0o644}


@pytest.mark.usefixtures("cache_directory")
def test_cache_key_depends_only_on_source_content(tmp_path):
    load_function()
    copy = Path(shutil.copy(__file__, tmp_path))
    assert load_function(copy)
    copy.write_text("changed = True")
    assert not load_function(copy)


def test_cache_key_covers_every_compiled_module():
    from sweep.networks.engines.cpu import kernels

    package = Path(kernels.__file__).parents[2]
    host_only = {"cache.py", "engine.py", "lane_layout.py", "provider.py"}
    expected = {path for path in package.glob("engines/cpu/*.py") if path.name not in host_only}
    expected |= {package / "algebra.py", *package.glob("optimizers/[a-z]*.py")}
    assert set(kernels.SOURCE_PATHS) == expected


def test_private_numba_option_disables_reference_counting():
    function = numba.njit((types.float32[::1],), **compilation.OPTIONS)(read_last_element)
    assert not function.overloads[function.signatures[0]].target_context.enable_nrt
