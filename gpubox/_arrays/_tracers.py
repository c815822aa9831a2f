"""Keeping `torch.compile`, which rewrites Python code, out of what it cannot follow."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from .private import constant_under_torch_compile, no_autograph
from .versions import require_version

P = ParamSpec("P")
R = TypeVar("R")

_compiler: Any = None  # `torch.compiler`, once Dynamo is loaded.


def in_torch_compile() -> bool:
    return _has_compiler() and _compiler.is_dynamo_compiling() and _is_supported()


@constant_under_torch_compile
def _has_compiler() -> bool:
    """Never traced: Dynamo would walk `sys.modules`, and fail if an import changed it meanwhile."""
    global _compiler
    if _compiler is None and "torch._dynamo" in sys.modules:
        compiler = getattr(sys.modules["torch"], "compiler", None)
        if hasattr(compiler, "is_dynamo_compiling"):  # An old torch must not hinder other arrays.
            _compiler = compiler
    return _compiler is not None


@constant_under_torch_compile
def _is_supported() -> bool:
    """Never traced: Dynamo would take the error for a graph break."""
    require_version("torch.compile", sys.modules["torch"].__version__)
    return True


def no_compilers(function: Callable[P, R]) -> Callable[P, R]:
    """`no_autograph`, and a graph break under `torch.compile`.

    That would otherwise follow the call into the backends and swap their NumPy for its own.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if in_torch_compile():
            return _compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return no_autograph(call)
