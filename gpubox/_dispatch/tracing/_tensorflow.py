"""In a TensorFlow graph, a kernel is a call to the host."""

import atexit
import ctypes
import gc
import hashlib
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from ..._arrays import Array, gpu, private, to_numpy
from ..._arrays._tensorflow import LIBRARY as TENSORFLOW
from ..._arrays._tensorflow import split_rows
from ..operation import Operation, execute
from .arguments import ShapeDtype, flatten, shape_dtype, unflatten

_UNSAVEABLE = (
    'it calls a gpubox kernel, which another process cannot: pass backend="portable" to the '
    "function, or to the assigner when you build it"
)


def calls_kernels(operation: Operation, given: Sequence[Any]) -> bool:
    if operation.backend == "portable" or private.tensorflow_compiles_with_xla():
        return False
    has_unknown_rank = any(tf.is_tensor(x) and tf.TensorShape(x.shape).rank is None for x in given)
    return operation.feeds_training or operation.backend is not None or has_unknown_rank


def record(operation: Operation, given: Sequence[Any]) -> Sequence[Array]:
    _spare_iterators_at_exit()
    depths = [x.ragged_rank if isinstance(x, tf.RaggedTensor) else 0 for x in given]
    flat = [
        (x.flat_values, *x.nested_row_splits) if depth else x
        for x, depth in zip(given, depths, strict=True)
    ]
    tensors: list[Array] = []
    structure = flatten(flat, tf.is_tensor, tensors)

    # A graph knows a callback only by its number, which in another process may be another's. So
    # the graph also holds what the callback is to do, and with that its fingerprint does.
    settings = {name: getattr(x, "digest", x) for name, x in operation.settings.items()}
    identity = _digest((operation.name, settings, structure, depths))
    if tf.inside_function():
        tf.compat.v1.get_default_graph().mark_as_unsaveable(_UNSAVEABLE)

    def on_host(wanted: bytes, *values: Array) -> list[Array]:
        if wanted != identity:
            raise RuntimeError(f"this graph was made by another process, and {_UNSAVEABLE}")
        parts = zip(unflatten(structure, values), depths, strict=True)
        arguments = [_as_lists(*x) if depth else x for x, depth in parts]
        return [gpu.move(result, None) for result in execute(operation, arguments)]

    # Shapes are checked when the graph runs, since even the number of axes may be unknown.
    unknown = [tf.is_tensor(x) and tf.TensorShape(x.shape).rank is None for x in given]
    specs = operation.results(
        *(
            ShapeDtype((None,) * 3, np.dtype(x.dtype.as_numpy_dtype)) if no_rank else shape_dtype(x)
            for x, no_rank in zip(given, unknown, strict=True)
        )
    )
    results = tf.numpy_function(
        on_host,
        [identity, *(tf.stop_gradient(tf.convert_to_tensor(tensor)) for tensor in tensors)],
        [tf.as_dtype(dtype) for _, dtype in specs],
        stateful=False,
        name=f"gpubox_{type(operation).__name__}",
    )
    results = results if isinstance(results, list) else [results]
    for result, (shape, _) in zip(results, specs, strict=True) if not unknown[0] else ():
        result.set_shape((None, *shape[1:]) if operation.has_varying_length else shape)
    return results


def differentiates_kernels(operation: Operation, tensors: Sequence[Array]) -> bool:
    own = list(tensors[: operation.differentiable])
    return (
        tf.executing_eagerly()
        and TENSORFLOW.is_on_host(own[0])  # On a GPU, each hand-off would copy and synchronize.
        and not private.tensorflow_has_tangents(own)
    )


def with_backward(operation: Operation, tensors: Sequence[Array]) -> Array:
    own, constants = tensors[: operation.differentiable], tensors[operation.differentiable :]

    @tf.custom_gradient
    def forward(*_: Array) -> tuple[Array, Any]:
        result, *saved = execute(operation, tensors)

        def backward(upstream: Array) -> Sequence[Array]:
            if not TENSORFLOW.records_gradient(upstream):
                return execute(operation.backward(), (*tensors, *saved, upstream))
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(own)
                again = operation.portable(TENSORFLOW, *own, *constants)[0]
            return tape.gradient(again, own, upstream)

        return result, backward

    return forward(*own)


def _digest(description: Any) -> bytes:
    """Of Python literals and constant arrays."""
    text = json.dumps(description, default=lambda constant: to_numpy(constant).tolist())
    return hashlib.sha256(text.encode()).hexdigest().encode()


def _as_lists(values: Array, *nested_splits: Array) -> Any:
    for splits in reversed(nested_splits):
        values = split_rows(values, splits)
    return values


@cache
def _spare_iterators_at_exit() -> None:
    """Keep a pipeline that is still prefetching from hanging the process when it ends.

    An exiting Python stops any thread that asks for the GIL, as a callback does, and an iterator's
    destructor then waits for that thread for ever. So the last iterators are left to the system.
    """

    @atexit.register
    def spare() -> None:
        for thing in gc.get_objects():
            if tf.data.Iterator in type(thing).__mro__:
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
