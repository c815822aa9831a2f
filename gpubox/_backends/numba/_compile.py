"""How kernels are compiled and cached."""

import gc
import inspect
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from ..._arrays import private
from ..._core import bipartite, formulas, frames, outputs

F = TypeVar("F", bound=Callable[..., Any])

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation could never compile.
    _lock = private.numba_compiler_lock()
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )

_PACKAGE = Path(__file__).parents[2]
_SOURCES = [path for name in ("_core", "_backends") for path in (_PACKAGE / name).rglob("*.py")]
_SOURCES.append(Path(private.__file__))
_STAMP = zlib.crc32(
    b"".join(source.read_bytes() for source in sorted(_SOURCES)), bool(numba.config.BOUNDSCHECK)
)

# With Python's error model, each division would test for zero and nothing would vectorise.
# Nobody calls these from C, and a wrapper for that would be compiled with a copy of each.
_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = _OPTIONS | {"forceinline": True, "_nrt": False}


def helper(function: F) -> F:
    """A function for kernels to call that may allocate."""
    return _let_kernels_call(function, lambda *_: function, _OPTIONS)


def inline(function: F) -> F:
    """A function for hot loops. It cannot allocate, so it need not count references to arrays."""
    return _let_kernels_call(function, lambda *_: function, _INLINED)


def inline_by_type(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """An `inline` function, whose body `choose` gives from the Numba types of its arguments."""
    return _let_kernels_call(choose, choose, _INLINED)


def _let_kernels_call(function: F, body_for: Callable[..., Any], options: dict[str, Any]) -> F:
    @cache
    def compiled(types: tuple[Any, ...]) -> Any:
        return private.numba_subroutine(body_for(*types), types, options)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, types: Any, keywords: Any) -> Any:
            return None if keywords else compiled(tuple(types)).signature

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.description, signature, values)

    infer_global(function, numba.types.Function(Typing))
    return function


@cache
def compile_formulas(module: ModuleType) -> None:
    """Let kernels call the functions that a module defines."""
    for _, formula in inspect.getmembers(module, inspect.isfunction):
        if formula.__module__ == module.__name__:
            inline(formula)


for _module in formulas, bipartite, frames, outputs:
    compile_formulas(_module)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """An entry point: compiled on its first call, and cached on disk where that is possible.

    It takes arrays, numbers and plain tuples, and returns at most a number. For anything else Numba
    calls back into Python, which is slow and turns a Ctrl-C into a `SystemError`.
    """
    # Numba notices a change to the kernel's own file, but not to the files of what it calls.
    function.__qualname__ += f"_{_STAMP:08x}"
    compiled = numba.jit(function, nogil=True, **_OPTIONS)
    private.cache_where_possible(compiled)
    compiled.compile = _without_garbage_collection()(compiled.compile)
    return compiled


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Collections that find little to free would take an eighth of a compilation."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
