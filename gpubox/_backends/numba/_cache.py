"""What happens when a kernel first meets some types: it is loaded, or compiled and saved.

Numba's `cache=True` alone is not enough. It watches only the kernel's own file, and raises on a
damaged cache or a full disk. And it numbers a kernel's variants as they arrive, so two processes
can save different ones under one number. Here each variant has a name, and so files, of its own.
"""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import event

from ..._arrays import private
from ..fallback import CompileError

_PACKAGE = Path(__file__).parents[2]
SOURCES = sorted(
    path
    for pattern in (
        "_backends/numba/**/*.py",
        "_core/rules/*.py",
        *(f"_backends/{name}.py" for name in ("arrange", "protocol")),
        *(f"_core/{name}.py" for name in ("bipartite", "formulas", "frames", "losses")),
        *(f"_core/{name}.py" for name in ("outputs", "queries", "random_keys", "traits", "units")),
    )
    for path in _PACKAGE.glob(pattern)
)
"""The files whose functions and constants end up in kernels."""

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation could never compile.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


@cache
def processor_features() -> list[str]:
    """What Numba compiles for, such as `+avx2`."""
    if numba.config.CPU_FEATURES is not None:
        return numba.config.CPU_FEATURES.split(",")
    try:
        features = binding.get_host_cpu_features().flatten().split(",")
    except RuntimeError:  # LLVM cannot tell on every system.
        return []
    return [name for name in features if numba.config.ENABLE_AVX or "avx" not in name]


def _checksum() -> bytes:
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name(), processor_features()
    setting = numba.__version__, processor, bool(numba.config.BOUNDSCHECK)
    return hashlib.sha256(
        b"".join([repr(setting).encode(), *map(Path.read_bytes, SOURCES)])
    ).digest()


_CHECKSUM = _checksum()  # Now, since an upgrade may replace the files under a running process.


class _Notice(event.Listener):
    """Says on a terminal, once, why a call takes seconds."""

    is_due = True

    def on_start(self, _: Any) -> None:
        if self.is_due:
            self.is_due = False
            with suppress(AttributeError, OSError, ValueError):  # It may be None, or closed.
                if sys.stderr.isatty():
                    print("gpubox: compiling CPU kernels; later runs reuse them", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


_notice = _Notice()


def compile_through_cache(dispatcher: Any) -> None:
    """Give a kernel its cache. Where it cannot be compiled, a call raises `CompileError`."""
    function, failures = dispatcher.py_func, dict[Any, str]()
    name = function.__qualname__

    def load_or_compile(compile_for: Callable[[Any], Any], types: Any) -> Any:
        with _compiling, event.install_listener("numba:compile", _notice):
            if types not in failures:
                digest = hashlib.sha256(_CHECKSUM + str(types).encode()).hexdigest()
                function.__qualname__ = f"{name}_{digest[:16]}"
                try:
                    return _despite_the_disk(dispatcher, compile_for, types)
                except Exception as error:  # Another version of Numba can raise anything.
                    failures[types] = f"{type(error).__name__}: {error}"
            raise CompileError(
                f"Numba {numba.__version__} cannot compile {name}: {failures[types]}"
            )

    private.numba_wrap_compile(dispatcher, load_or_compile)


def _despite_the_disk(dispatcher: Any, compile_for: Callable[[Any], Any], types: Any) -> Any:
    with suppress(RuntimeError):  # No folder is writable.
        private.numba_cache_by_name(dispatcher)
    with suppress(Exception):  # Unpickling a cut file can raise anything.
        return compile_for(types)
    with suppress(OSError, RuntimeError):  # This empties the variant's index.
        numba.njit(dispatcher.py_func, cache=True).recompile()
    with suppress(OSError):
        return compile_for(types)
    return compile_for(types)  # If only saving failed, the kernel is in memory.
