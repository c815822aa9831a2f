"""Using 64-bit types in one function, whatever the caller's `jax_enable_x64`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.experimental
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from ._library import Array


def with_x64(function: Callable[..., Array], *tensors: Array) -> Array:
    """`function(*tensors)`, which gives one array and no gradient."""
    if jax.__version_info__ >= (0, 7, 2):
        return _call(*tensors, function=function)
    # Earlier ones narrow constants as they lower, so that too must happen with 64 bits enabled.
    return _primitive.bind(*map(jax.lax.stop_gradient, tensors), function=function)


def _enabled() -> Any:
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64()  # Moved in 0.8.


def _call(*tensors: Array, function: Callable[..., Array]) -> Array:
    with _enabled():
        return function(*tensors)


def _result_type(*types: Any, function: Callable[..., Array]) -> Any:
    with _enabled():
        return jax.make_jaxpr(function)(*types).out_avals[0]


def _lower(context: Any, *values: Any, function: Callable[..., Array]) -> Any:
    with _enabled():
        return mlir.lower_fun(function, multiple_results=False)(context, *values)


_primitive = Primitive("gpubox_x64")
_primitive.def_impl(_call)
_primitive.def_abstract_eval(_result_type)
mlir.register_lowering(_primitive, _lower)
batching.primitive_batchers[_primitive] = lambda tensors, axes, function: (
    with_x64(jax.vmap(function, tuple(axes)), *tensors),
    0,
)
