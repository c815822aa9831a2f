"""Under JAX's transformations, a kernel is a callback on XLA's own buffers and stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from ..._arrays import PLAIN, Array, gpu, leading_array, private
from ..._arrays._jax import LIBRARY as JAX
from ..._backends import can_run
from ..operation import Operation, execute
from .arguments import flatten, result_specs, unflatten


def calls_kernels(operation: Operation, given: Sequence[Any]) -> bool:
    tensors: list[Array] = []
    flatten(given, lambda x: isinstance(x, jax.Array), tensors)
    platform = jax.default_backend()
    return (
        operation.backend != "portable"
        and not operation.has_varying_length
        and (platform == "cpu" or (platform == "gpu" and can_run("cuda")))
        # A tracer does not tell whether it is sharded, and a callback would gather it everywhere.
        and (jax.device_count() == 1 or operation.backend is not None)
        and not any(jax.export.is_symbolic_dim(size) for x in tensors for size in x.shape)
    )


def record(operation: Operation, given: Sequence[Any]) -> Sequence[Array]:
    from jax.experimental.buffer_callback import buffer_callback

    tensors: list[Array] = []
    structure = flatten(given, lambda x: isinstance(x, jax.Array), tensors)
    specs = result_specs(operation, given)
    kinds = [jax.ShapeDtypeStruct(s, jax.dtypes.canonicalize_dtype(dtype)) for s, dtype in specs]
    same_dtypes = all(kind.dtype == dtype for kind, (_, dtype) in zip(kinds, specs, strict=True))

    def fill(context: Any, buffers: Sequence[Any], *values: Any) -> None:
        device = PLAIN.device(buffers[0])
        with _on_stream_of(context, device):
            results = [_view(buffer, device) for buffer in buffers]
            arguments = unflatten(structure, [_view(value, device) for value in values])
            if same_dtypes and _runs_in_place(operation, arguments, device):
                execute(operation, arguments, results)
                return
            for result, found in zip(results, execute(operation, arguments), strict=True):
                result[...] = gpu.move(found, device)

    callback = buffer_callback(fill, kinds, vmap_method="sequential")
    first, *others = callback(*map(jax.lax.stop_gradient, tensors))
    return [_from_callback.bind(first), *others]


def _lower_unless_exported(context: Any, value: Any) -> list[Any]:
    if private.jax_lowers_for_export(context):
        raise ValueError(
            'jax.export cannot hold a call to a gpubox kernel: pass backend="portable" to the '
            "function, or to the assigner when you build it"
        )
    return [value]


# Only when it is lowered does a callback with static shapes learn that it is being exported.
_from_callback = Primitive("gpubox_from_callback")
_from_callback.def_impl(lambda value: value)
_from_callback.def_abstract_eval(lambda value: value)
mlir.register_lowering(_from_callback, _lower_unless_exported)
batching.defvectorized(_from_callback)


def differentiates_kernels(operation: Operation, tensors: Sequence[Array]) -> bool:
    return calls_kernels(operation, tensors)


def with_backward(operation: Operation, tensors: Sequence[Array]) -> Array:
    from ._jax_gradients import differentiable

    return differentiable(_run, operation, tensors)


_compiled = jax.jit(record, static_argnums=0)


def _run(operation: Operation, given: Sequence[Array]) -> Sequence[Array]:
    given = [None if x is None else JAX.convert(x, x) for x in given]
    # A bare `grad` has values, and would compile a new callback on every call.
    at_hand = all(x is None or (not JAX.is_symbolic(x) and JAX.is_on_host(x)) for x in given)
    return execute(operation, given) if at_hand else _compiled(operation, given)


def _runs_in_place(operation: Operation, arguments: Sequence[Any], device: int | None) -> bool:
    own_backends = ("numba", "numpy") if device is None else ("cuda",)
    lead = leading_array(operation.lead(*arguments))
    is_at_home = operation.wanted_device is None and PLAIN.device(lead) == device
    return is_at_home and operation.backend in (None, *own_backends)


def _view(buffer: Any, device: int | None) -> Array:
    return np.asarray(buffer) if device is None else gpu.view(buffer, device)


@contextmanager
def _on_stream_of(context: Any, device: int | None) -> Iterator[None]:
    if device is None:
        yield
        return
    with gpu.Scope(device) as scope:
        outer = scope.cupy_stream()
        gpu.external_stream(context.stream).use()
        try:
            yield
        finally:
            outer.use()
