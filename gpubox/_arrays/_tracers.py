"""Keeping the tools that rewrite Python code, AutoGraph and `torch.compile`, out of gpubox's."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def in_torch_compile() -> bool:
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def no_autograph(function: Callable[P, R]) -> Callable[P, R]:
    """`tf.autograph.experimental.do_not_convert`, without importing TensorFlow.

    Nothing here branches on a traced value, so rewriting it would only slow the first trace.
    """
    vars(function)["autograph_info__"] = None
    return function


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
