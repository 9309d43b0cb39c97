"""Numba's compiler options for the kernels."""

from typing import Any

import numba
from llvmlite import binding

# The kernels allocate nothing, so they need no reference counting. `_nrt` is private: pyproject.toml bounds Numba.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "nogil": True}
_INTERNAL_OPTIONS = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled = numba.njit(**_INTERNAL_OPTIONS)
inlined = numba.njit(**_INTERNAL_OPTIONS, forceinline=True)

CPU_NAME = numba.config.CPU_NAME or binding.get_host_cpu_name()
CPU_FEATURES = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
