"""How kernels are compiled and cached."""

import inspect
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from ..._core import formulas as _formulas
from .. import protocol

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation could never compile.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )

_SOURCES = [
    *sorted(Path(__file__).parent.glob("*.py")),
    Path(_formulas.__file__),
    Path(protocol.__file__),
]
_STAMP = zlib.crc32(
    b"".join(source.read_bytes() for source in _SOURCES), bool(numba.config.BOUNDSCHECK)
)

# With Python's error model, each division would test for zero and nothing would vectorise.
helper = register_jitable(error_model="numpy")
"""A function for kernels to call that may allocate."""

inline = register_jitable(error_model="numpy", forceinline=True, _nrt=False)
"""A function for hot loops. It cannot allocate, so it need not count references to arrays."""

for _, _formula in inspect.getmembers(_formulas, inspect.isfunction):
    inline(_formula)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point: compiled on its first call, and cached on disk where that is possible.

    It takes arrays, numbers and plain tuples, and returns at most a number. For anything else Numba
    calls back into Python, which is slow and turns a Ctrl-C into a `SystemError`.
    """
    # Numba notices a change to the kernel's own file, but not to the files of what it calls.
    function.__qualname__ += f"_{_STAMP:08x}"
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(function, **options)
