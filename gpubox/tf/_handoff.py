"""Arrays into and out of TensorFlow."""

from typing import Any

import numpy as np

from .._arrays import Array, library_of, no_autograph, to_plain
from .._arrays._tensorflow import LIBRARY as TENSORFLOW
from .._core.results import BoxTargets, Detections, Targets
from .._dispatch.operands import is_live


@no_autograph
def to_tf(x: Any) -> Any:
    """An array `x`, or a tuple of them such as `Targets`, as TensorFlow tensors on its device.

    On the host, a tensor shares the memory of an array that is contiguous, writable and 64-byte
    aligned, as gpubox's results are: do not write to that array afterwards. Any other is copied.
    On a GPU this synchronizes the array's stream and copies there; int32 goes to the host.

    >>> gpubox.tf.to_tf(np.arange(3.0))
    <tf.Tensor: shape=(3,), dtype=float64, numpy=array([0., 1., 2.])>
    """
    if isinstance(x, Targets | BoxTargets | Detections):
        return type(x)(*map(to_tf, x))
    if _is_tuple_of_arrays(x):
        return tuple(map(to_tf, x))
    library = library_of(x)
    if library is TENSORFLOW:
        return x
    if is_live(x):
        raise TypeError(
            f"this {library.name} tensor is traced or records gradients, which TensorFlow cannot "
            "continue. Detach it first"
        )
    device = library.device(x)
    if device is None:
        return _from_host(to_plain(x, "x"))
    with library.scope(device):
        return TENSORFLOW.wrap(library.unwrap(x))


def _is_tuple_of_arrays(x: Any) -> bool:
    """As `ssd_bboxes_encode` gives."""
    return isinstance(x, tuple) and bool(x) and all(len(getattr(a, "shape", ())) for a in x)


def _from_host(array: Array) -> Array:
    if array.dtype.name == "bfloat16":  # NumPy's DLPack does not know it.
        return TENSORFLOW.convert(array, None)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"to_tf takes arrays of numbers, got dtype {array.dtype}")
    return TENSORFLOW.wrap(array.astype(array.dtype.newbyteorder("="), copy=False))


@no_autograph
def from_tf(t: Any) -> Any:
    """An eager tensor `t`, or a tuple of them such as `Targets`, as NumPy or CuPy arrays.

    On the host the array is a read-only view, which keeps the tensor's memory alive. On a GPU this
    synchronizes with TensorFlow and copies there. The array is outside any gradient tape.

    >>> gpubox.tf.from_tf(gpubox.tf.to_tf([1, 2]))
    array([1, 2])
    """
    if isinstance(t, Targets | BoxTargets | Detections):
        return type(t)(*map(from_tf, t))
    if _is_tuple_of_arrays(t):
        return tuple(map(from_tf, t))
    if library_of(t) is not TENSORFLOW:
        raise TypeError(f"from_tf takes a TensorFlow tensor, got {type(t).__name__}")
    if TENSORFLOW.is_symbolic(t):
        raise TENSORFLOW.needs_values("t")
    array = TENSORFLOW.unwrap(t)
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    return array
