"""TensorFlow tensors: eager ones through DLPack, symbolic ones as graph ops."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf

from . import _tensorflow_namespace, gpu, private
from ._adapter import Array, Combine, State
from ._framework import Framework, copy_out, ragged_refused
from ._memory import ALIGNMENT, aligned
from .versions import require_version

require_version("TensorFlow", tf.__version__)

_from_capsule = tf.experimental.dlpack.from_dlpack
_wait_for_tensorflow = tf.test.experimental.sync_devices
_is_taping = private.tensorflow_tape_test()
_SCATTERS = {
    "set": tf.tensor_scatter_nd_update,
    "add": tf.tensor_scatter_nd_add,
    "max": tf.tensor_scatter_nd_max,
    "min": tf.tensor_scatter_nd_min,
}


class TensorFlow(Framework):
    name = "TensorFlow"
    xp = _tensorflow_namespace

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

    def has_values(self, x: Array) -> bool:
        return tf.executing_eagerly()

    def records_gradient(self, x: Array) -> bool:
        # A graph may be differentiated later, also by an eager tensor that it has captured.
        return "float" in self.dtype_name(x) and (_is_taping() or not tf.executing_eagerly())

    def dtype_name(self, x: Array) -> str:
        return tf.as_dtype(x.dtype).name

    def as_padded(self, x: Array) -> Array:
        if not isinstance(x, tf.RaggedTensor):
            return x
        return x.to_tensor(shape=[None, None, 4] if x.shape.rank == 3 else None)

    def as_list(self, x: Array) -> Array:
        if not isinstance(x, tf.RaggedTensor) or self.is_symbolic(x):
            return x
        values = self.as_list(x.values) if x.ragged_rank > 1 else self.unwrap(x.values)
        return split_rows(values, x.row_splits.numpy())

    def unwrap(self, x: Array) -> Array:
        if not isinstance(x, tf.Tensor):
            x = _dense(x)
        device = _gpu_index(x.backing_device)
        if device is None:
            return np.asarray(x)  # A view; `x.numpy()` copies.
        with tf.init_scope(), tf.device(x.backing_device), gpu.Scope(device):
            x = tf.cast(x, tf.float32) if x.dtype == tf.bfloat16 else x
            capsule = tf.experimental.dlpack.to_dlpack(x)
            _wait_for_tensorflow()  # Its DLPack export takes no stream to order with.
            return copy_out(gpu.cupy().from_dlpack(capsule))

    def wrap(self, plain: Array) -> Array:
        if not isinstance(plain, np.ndarray):
            if plain.size and plain.dtype != np.int32:
                return _copy_in(plain)
            plain = gpu.move(plain, None)  # Most ops would take an int32 pointer for the host's.
        if plain.dtype.kind == "V":  # NumPy's DLPack does not know bfloat16.
            return tf.bitcast(self.wrap(plain.view(np.int16)), tf.bfloat16)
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

    def stop_gradient(self, x: Array) -> Array:
        return tf.stop_gradient(x)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def reinterpret(self, x: Array, dtype: Any) -> Array:
        return tf.bitcast(x, dtype)

    def coordinates(self, boxes: Array) -> Any:
        return tuple(tf.unstack(boxes, 4, axis=-1))  # Checks an unknown last axis at run time.

    def shape(self, x: Array) -> tuple[Any, ...]:
        return _tensorflow_namespace.shape_of(x)

    def loop(self, more: Callable[..., Array], step: Callable[..., State], state: State) -> State:
        def turn(*now: Array) -> State:
            # TensorFlow loses track of sizes, and then refuses a state whose shape has changed.
            after = zip(step(*now), state, strict=True)
            return tuple(tf.ensure_shape(new, first.shape) for new, first in after)

        return tuple(tf.while_loop(lambda *now: tf.reduce_any(more(*now)), turn, tuple(state)))

    def take(self, x: Array, indices: Array) -> Array:
        return tf.gather(x, indices, axis=1, batch_dims=1)

    def scatter(
        self, target: Array, indices: Array, values: Array, mask: Array, combine: Combine = "set"
    ) -> Array:
        count, width = self.shape(target)
        images = tf.reshape(tf.range(count), [-1] + [1] * (indices.shape.rank - 1))
        places = tf.where(mask, images * width + indices, count * width)
        flat = tf.pad(tf.reshape(target, [-1]), [[0, 1]])  # The spare place takes what is masked.
        flat = _SCATTERS[combine](flat, tf.reshape(places, [-1, 1]), tf.reshape(values, [-1]))
        return tf.reshape(flat[:-1], (count, width))

    def top_k(self, x: Array, k: int) -> tuple[Array, Array]:
        values, indices = tf.math.top_k(self.xp.where(x == 0, 0, x), k)  # XLA ranks -0.0 lower.
        return values, indices

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        return tf.while_loop(
            lambda *_: True, lambda *now: step(now), state, maximum_iterations=times
        )

    def shortcut(
        self, allowed: Array, quick: Callable[[], Array], general: Callable[[], Array]
    ) -> Array:
        return tf.cond(tf.reduce_all(allowed), quick, general)

    def largest(self, x: Array, k: Array) -> Array | None:
        if private.tensorflow_compiles_with_xla():
            return None
        # Still right if this graph is compiled after all.
        return tf.math.top_k(x, tf.maximum(tf.reduce_max(k), 0)).values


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
    with tf.init_scope(), tf.device(f"GPU:{device}"), gpu.Scope(device):
        if not plain.flags.c_contiguous or plain.data.ptr % ALIGNMENT:
            plain = plain.copy()
        gpu.finish_work()
        borrowed = _from_capsule(plain.__dlpack__(stream=-1))
        # `DeepCopy` has no GPU kernel for bool, and would leave a mask on the host.
        is_mask = plain.dtype == bool
        copy = tf.logical_or(borrowed, borrowed) if is_mask else tf.raw_ops.DeepCopy(x=borrowed)
        _wait_for_tensorflow()
        return copy


def split_rows(values: Any, row_splits: Array) -> Any:
    """A ragged tensor's rows, or for no rows an empty batch."""
    rows = [values[start:stop] for start, stop in pairwise(row_splits.tolist())]
    return rows or np.empty((0, 0, *np.shape(values)[1:]))


LIBRARY = TensorFlow()
