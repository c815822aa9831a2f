"""TensorFlow tensors: eager ones through DLPack, symbolic ones as graph ops."""

import atexit
import ctypes
import gc
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager.record import could_possibly_record

from . import gpu
from ._framework import Framework, Spec, copy_out, finish_cupy_work, ragged_refused
from ._library import Array
from ._memory import ALIGNMENT, aligned

_from_capsule = tf.experimental.dlpack.from_dlpack
_wait_for_tensorflow = tf.test.experimental.sync_devices


def _with_constants(op: Callable[..., Array]) -> Callable[..., Array]:
    """`op`, whose last two arguments may be a Python number and a tensor, in either order."""

    def call(*arguments: Any) -> Array:
        *rest, a, b = arguments
        dtype = (a if tf.is_tensor(a) else b).dtype
        return op(*rest, tf.convert_to_tensor(a, dtype), tf.convert_to_tensor(b, dtype))

    return call


_NAMESPACE = SimpleNamespace(
    minimum=_with_constants(tf.minimum),
    maximum=_with_constants(tf.maximum),
    where=_with_constants(tf.where),
    log=tf.math.log,
    exp=tf.exp,
    arctan2=tf.atan2,
    stack=tf.stack,
    astype=tf.cast,
    bitcast=lambda x, name: tf.bitcast(x, tf.as_dtype(name)),
    count=lambda mask: tf.reduce_sum(tf.cast(mask, tf.int32), -1, keepdims=True),
    running_count=lambda mask: tf.cumsum(tf.cast(mask, tf.int32), -1),
)


class TensorFlow(Framework):
    name = "TensorFlow"

    def owns(self, x: Array) -> bool:
        return tf.is_tensor(x)  # Also variables, Keras's too, and ragged tensors.

    def device(self, x: Array) -> int | None:
        try:
            name = x.backing_device  # Not `device`: a GPU's int32 tensors mostly live on the host.
        except AttributeError:
            if self.is_symbolic(x):
                return None
            name = _dense(getattr(x, "flat_values", x)).backing_device
        return _gpu_index(name)

    def is_symbolic(self, x: Array) -> bool:
        if isinstance(x, tf.Tensor):
            return tf.is_symbolic_tensor(x)
        if isinstance(x, tf.RaggedTensor):
            return tf.is_symbolic_tensor(x.flat_values)
        return not tf.executing_eagerly()  # A variable has a new value in each run of a graph.

    def records_gradient(self, x: Array) -> bool:
        # A graph may be differentiated later, also by an eager tensor that it has captured.
        return "float" in self.dtype_name(x) and (
            could_possibly_record() or not tf.executing_eagerly()
        )

    def dtype_name(self, x: Array) -> str:
        return tf.as_dtype(x.dtype).name

    def as_list(self, x: Array) -> Array:
        if not isinstance(x, tf.RaggedTensor) or self.is_symbolic(x):
            return x
        values = self.as_list(x.values) if x.ragged_rank > 1 else self.unwrap(x.values)
        return _split(values, x.row_splits.numpy())

    def unwrap(self, x: Array) -> Array:
        if not isinstance(x, tf.Tensor):
            x = _dense(x)
        device = _gpu_index(x.backing_device)
        if device is None:
            return np.asarray(x)  # A view; `x.numpy()` copies.
        with tf.init_scope(), tf.device(x.backing_device), gpu.use_device(device):
            x = tf.cast(x, tf.float32) if x.dtype == tf.bfloat16 else x
            capsule = tf.experimental.dlpack.to_dlpack(x)
            _wait_for_tensorflow()  # Its DLPack export takes no stream to order with.
            return copy_out(gpu.cupy().from_dlpack(capsule))

    def wrap(self, plain: Array) -> Array:
        if not isinstance(plain, np.ndarray):
            if plain.size and plain.dtype != np.int32:
                return _copy_in(plain)
            plain = gpu.move(plain, None)  # Most ops would take an int32 pointer for the host's.
        # A misaligned buffer would import, and then abort the process at the first op.
        return _from_capsule(aligned(plain).__dlpack__())

    def convert(self, x: Array, like: Array) -> Array:
        if not self.owns(x):
            return tf.constant(x) if isinstance(x, np.ndarray) else self.wrap(x)
        x = _dense(x)
        if x.shape.rank is None:
            raise ValueError(
                f"tensor {x.name!r} has an unknown number of axes. Declare them first, as in "
                "tf.ensure_shape(boxes, [None, 4])"
            )
        return x

    def namespace(self, x: Array) -> Any:
        return _NAMESPACE

    def coordinates(self, boxes: Array) -> Any:
        return tuple(tf.unstack(boxes, 4, axis=-1))  # Checks an unknown last axis at run time.

    def call_with_values(
        self, function: Callable[..., Sequence[Array]], specs: Sequence[Spec], *arguments: Any
    ) -> Sequence[Array]:
        if _under_xla():
            raise TypeError(
                "assignment cannot be compiled by XLA (jit_compile=True, which Keras turns on for "
                "a GPU). Assign in the input pipeline, with Dataset.map, and pass the targets in"
            )
        _spare_iterators_at_exit()
        inputs: list[Array] = []
        rebuild = _take_apart(arguments, inputs)
        results = tf.numpy_function(
            lambda *values: [gpu.move(part, None) for part in function(*rebuild(values))],
            inputs,
            [dtype for _, dtype in specs],
            stateful=False,
            name="gpubox_assign",
        )
        for result, (shape, _) in zip(results, specs, strict=True):
            result.set_shape(_static_shape(arguments[0])[:-2].concatenate(shape))
        return results

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        return tf.while_loop(
            lambda *_: True, lambda *now: step(now), state, maximum_iterations=times
        )

    def shortcut(
        self, allowed: Array, quick: Callable[[], Array], general: Callable[[], Array]
    ) -> Array:
        return tf.cond(tf.reduce_all(allowed), quick, general)

    def kth_largest(self, keys: Array, k: Array) -> Array:
        if _under_xla():
            return super().kth_largest(keys, k)
        # Quicker op by op, and still right if this graph is compiled after all.
        top = tf.math.top_k(keys, tf.maximum(tf.reduce_max(k), 0)).values
        wanted = tf.cumsum(tf.ones_like(top, tf.int32), -1) <= k
        return tf.reduce_min(_NAMESPACE.where(wanted, top, keys.dtype.max), -1, keepdims=True)


def _under_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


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


def _dense(x: Array) -> Array:
    if isinstance(x, tf.RaggedTensor):
        raise ragged_refused("boxes.to_tensor()")
    return tf.convert_to_tensor(x)


@cache
def _gpu_index(device_name: str) -> int | None:
    spec = tf.DeviceSpec.from_string(device_name)
    return _same_in_cuda(spec.device_index) if spec.device_type == "GPU" else None


def _same_in_cuda(index: int) -> int:
    """A GPU's index, once it is known to mean one card to both sides. DLPack assumes that."""
    visible = tf.config.get_visible_devices("GPU")
    if (
        index >= len(visible)
        or visible != tf.config.list_physical_devices("GPU")[: len(visible)]
        or len(visible) != len(tf.config.list_logical_devices("GPU"))
    ):
        raise RuntimeError(
            f"CUDA's GPU {index} is not TensorFlow's GPU:{index}. Use a TensorFlow build with GPU "
            "support and no virtual GPUs, and choose cards with CUDA_VISIBLE_DEVICES"
        )
    return index


def _copy_in(plain: Array) -> Array:
    """A CuPy array as a tensor in TensorFlow's own GPU memory.

    TensorFlow does not wait for the stream that fills an imported buffer. Nor does it wait for its
    own before it releases one, after which CuPy's pool would reuse memory that is still being read.
    """
    device = _same_in_cuda(plain.device.id)
    with tf.init_scope(), tf.device(f"GPU:{device}"), gpu.use_device(device):
        if not plain.flags.c_contiguous or plain.data.ptr % ALIGNMENT:
            plain = plain.copy()
        finish_cupy_work()
        borrowed = _from_capsule(plain.__dlpack__(stream=-1))
        copy = tf.raw_ops.DeepCopy(x=borrowed)
        _wait_for_tensorflow()
        return copy


def _split(values: Any, row_splits: Array) -> Any:
    """A ragged tensor's rows, or for no rows an empty batch."""
    rows = [values[start:stop] for start, stop in pairwise(row_splits.tolist())]
    return rows or np.empty((0, 0, *np.shape(values)[1:]))


def _take_apart(x: Any, inputs: list[Array]) -> Callable[[Sequence[Array]], Any]:
    """Add the tensors in `x` to `inputs`. The result rebuilds `x` from the values of `inputs`."""
    if isinstance(x, tf.RaggedTensor):
        both = _take_apart((x.values, x.row_splits), inputs)
        return lambda values: _split(*both(values))
    if isinstance(x, list | tuple):
        parts = [_take_apart(item, inputs) for item in x]
        return lambda values: [part(values) for part in parts]
    if tf.is_tensor(x):
        inputs.append(_dense(x))
        return itemgetter(len(inputs) - 1)
    return lambda _: x


def _static_shape(x: Any) -> Any:
    if isinstance(x, list | tuple):  # Of images or of rows. An empty one holds no rows.
        return tf.TensorShape([len(x)]).concatenate(_static_shape(x[0]) if x else [4])
    return tf.TensorShape(getattr(x, "shape", ()))


LIBRARY = TensorFlow()
