"""How functions become kernels, and parts of kernels."""

import inspect
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.extending import overload, register_jitable

from ..._arrays.versions import require_version
from ..._core import bipartite, formulas, frames, outputs
from ._cache import compile_through_cache

F = TypeVar("F", bound=Callable[..., Any])

require_version("Numba", numba.__version__)
if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")

# With Python's error model, each division would test for zero and nothing would vectorise.
_OPTIONS = {"error_model": "numpy"}
_INLINED = _OPTIONS | {"forceinline": True, "_nrt": False}


def helper(function: F) -> F:
    """A function for kernels to call that may allocate."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: F) -> F:
    """A function for hot loops. It cannot allocate, so it need not count references to arrays."""
    return register_jitable(**_INLINED)(function)


def inline_by_type(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """An `inline` function, whose body `choose` gives from the Numba types of its arguments."""
    return overload(choose, _INLINED, strict=False)(choose)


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
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
    compile_through_cache(dispatcher)
    return dispatcher
