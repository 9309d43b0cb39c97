"""A cache of compiled kernels that is safe on a shared file system.

Numba's own cache is written in place, must be writable, and ignores changes in imported files. Here an entry is a
directory named after everything that affects the machine code. It is built under a temporary name, committed by one
rename with a checksum, and never modified.
"""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba
from platformdirs import user_cache_path

from sweep.networks.engines.cpu.compilation import CPU_FEATURES, CPU_NAME, OPTIONS

CHECKSUM_NAME = "checksum"


class EntryLocator:
    """A Numba cache locator for `numba.config.CACHE_DIR` that needs no write access and ignores the install path."""

    @classmethod
    def from_function(cls, function: Callable, source_path: str) -> EntryLocator:
        return cls(numba.config.CACHE_DIR)

    def __init__(self, directory: str) -> None:
        self.directory = directory

    def ensure_cache_path(self) -> None:
        """Do nothing: `load_or_compile` creates the directory."""

    def get_cache_path(self) -> str:
        return self.directory

    def get_source_stamp(self) -> int:
        return 0  # the name of the entry covers the sources

    def get_disambiguator(self) -> str:
        return "0"


def load_or_compile(signatures: dict[Callable, tuple], source_paths: Iterable[Path]) -> list[Callable]:
    """Return each function compiled for its signature. `source_paths` are the files that the functions depend on.

    The cache is in NUMBA_CACHE_DIR, or the user's cache directory. If it is not writable, nothing is cached.
    """
    cache_directory = Path(numba.config.CACHE_DIR or user_cache_path("sweep"))
    entry = cache_directory / f"kernels-{_compute_fingerprint(source_paths)}"
    try:
        if _is_valid(entry):
            return _compile_functions(signatures, entry)
        cache_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_directory, ignore_cleanup_errors=True) as temporary_directory:
            new_entry = Path(temporary_directory, entry.name)  # unlike its parent, it has the mode that umask allows
            new_entry.mkdir()
            functions = _compile_functions(signatures, new_entry)
            (new_entry / CHECKSUM_NAME).write_bytes(_compute_checksum(new_entry))
            _commit_entry(new_entry, entry)
            return functions
    except OSError:  # the home directory of a compute node may be read-only or full
        return [numba.njit(signature, **OPTIONS)(function) for function, signature in signatures.items()]


def _commit_entry(new_entry: Path, entry: Path) -> None:
    """Rename `new_entry` to `entry`, unless another process has committed a valid one."""
    if entry.exists() and not _is_valid(entry):
        shutil.rmtree(entry, ignore_errors=True)
    with suppress(OSError):
        new_entry.rename(entry)


def _is_valid(entry: Path) -> bool:
    try:
        return (entry / CHECKSUM_NAME).read_bytes() == _compute_checksum(entry)
    except OSError:
        return False


def _compile_functions(signatures: dict[Callable, tuple], entry: Path) -> list[Callable]:
    config = numba.config
    previous = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(entry), f"{__name__}.{EntryLocator.__name__}"
    try:
        return [numba.njit(signature, cache=True, **OPTIONS)(function) for function, signature in signatures.items()]
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = previous


def _compute_checksum(entry: Path) -> bytes:
    return _hash_files(sorted(entry.glob("*.nb[ci]"))).encode()


def _compute_fingerprint(source_paths: Iterable[Path]) -> str:
    toolchain = (CPU_NAME, CPU_FEATURES, numba.__version__, llvmlite.__version__, sys.version)
    return hashlib.sha256(repr((_hash_files(source_paths), toolchain)).encode()).hexdigest()[:20]


def _hash_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
