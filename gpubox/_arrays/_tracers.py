"""Keeping `torch.compile`, which rewrites Python code, out of what it cannot follow."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from .private import no_autograph

P = ParamSpec("P")
R = TypeVar("R")


def in_torch_compile() -> bool:
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def no_compilers(function: Callable[P, R]) -> Callable[P, R]:
    """`no_autograph`, and a graph break under `torch.compile`.

    That would otherwise follow the call into the backends and swap their NumPy for its own.
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if in_torch_compile():
            return sys.modules["torch"].compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return no_autograph(call)
