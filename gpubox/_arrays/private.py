"""Every use of a name that another library keeps private, each for want of a public way.

`tests/frameworks/test_private.py` fails when one of them changes, and for Numba's cache
`tests/backends/test_compilation.py`. A library is imported only by the function that needs it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def no_autograph(function: F) -> F:
    """`tf.autograph.experimental.do_not_convert` for a function or a class, without TensorFlow.

    Nothing here branches on a traced value, so rewriting it would only slow the first trace.
    """
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def constant_under_torch_compile(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without torch."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def torch_func_test() -> Callable[[], bool]:
    """The test for whether `torch.func.vmap`, `grad` or the like is at work."""
    import torch

    return torch._C._are_functorch_transforms_active


def torch_fake_tensor_type() -> type:
    """The type of the tensors that `torch.export` traces with."""
    from torch._subclasses import FakeTensor

    return FakeTensor


def torch_assume(condition: bool) -> None:
    """Tell Dynamo something about a size that it does not know. It is checked at run time."""
    import torch

    torch._check(condition)


def tensorflow_tape_test() -> Callable[[], bool]:
    """The test for whether a gradient tape or a forward accumulator is open."""
    from tensorflow.python.eager.record import could_possibly_record

    return could_possibly_record


def tensorflow_has_tangents(tensors: list[Any]) -> bool:
    """Whether a forward accumulator watches any of these."""
    from tensorflow.python.eager.forwardprop_util import pack_tangents

    return bool(pack_tangents(tensors).tangents)


def tensorflow_compiles_with_xla() -> bool:
    import tensorflow as tf

    return tf.__internal__.get_enclosing_xla_context() is not None


def numba_wrap_compile(dispatcher: Any, wrapper: Callable[..., Any]) -> None:
    """Have `wrapper(compile, types)` called when a jitted function meets new types."""
    dispatcher.compile = partial(wrapper, dispatcher.compile)


def numba_cache_by_name(dispatcher: Any) -> None:
    """`cache=True` from now on, in files named after the function's present `__qualname__`."""
    dispatcher.enable_caching()


def jax_lowers_for_export(context: Any) -> bool:
    """Whether a lowering rule's context is that of `jax.export`."""
    return context.module_context.lowering_parameters.for_export
