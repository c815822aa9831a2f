"""TensorFlow under the array API's names, as far as gpubox uses them. It has none of its own."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ._adapter import Array

bool, float32, float64, int32, int64 = tf.bool, tf.float32, tf.float64, tf.int32, tf.int64

astype, atan2, exp, floor, sqrt = tf.cast, tf.atan2, tf.exp, tf.floor, tf.sqrt
log, log1p, isfinite, isnan = tf.math.log, tf.math.log1p, tf.math.is_finite, tf.math.is_nan
all, any, max, min = tf.reduce_all, tf.reduce_any, tf.reduce_max, tf.reduce_min
broadcast_to, concat, reshape, stack = tf.broadcast_to, tf.concat, tf.reshape, tf.stack
ones_like, zeros_like, permute_dims, zeros = tf.ones_like, tf.zeros_like, tf.transpose, tf.zeros


def shape_of(x: Array) -> tuple[Any, ...]:
    """Numbers for the sizes that are known, and tensors for the others."""
    return tuple(tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape))


def arange(stop: Any, *, dtype: Any = int32) -> Array:
    return tf.range(stop, dtype=dtype)


def full(shape: tuple[Any, ...], fill_value: Any, *, dtype: Any) -> Array:
    return tf.fill(shape, tf.constant(fill_value, dtype))


def full_like(x: Array, fill_value: Any, *, dtype: Any = None) -> Array:
    return full(shape_of(x), fill_value, dtype=dtype or x.dtype)


def sum(x: Array, *, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Array:
    return tf.reduce_sum(tf.cast(x, dtype or x.dtype), axis, keepdims)


def cumulative_sum(x: Array, *, axis: int, dtype: Any = None) -> Array:
    return tf.cumsum(tf.cast(x, dtype or x.dtype), axis)


def argmax(x: Array, *, axis: int) -> Array:
    return tf.argmax(x, axis, int32)


def argmin(x: Array, *, axis: int) -> Array:
    return tf.argmin(x, axis, int32)


def take(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return tf.gather(x, indices, axis=axis)


def take_along_axis(x: Array, indices: Array, *, axis: int = -1) -> Array:
    """The other axes do not broadcast."""
    last = x.shape.rank - 1
    if axis in (-1, last):
        return tf.gather(x, indices, axis=last, batch_dims=last)
    order = list(range(last + 1))
    order[axis], order[last] = last, order[axis]
    return tf.transpose(take_along_axis(*(tf.transpose(y, order) for y in (x, indices))), order)


def fmax(number: float, x: Array) -> Array:
    return where(x > number, x, number)


def _taking_numbers(op: Callable[..., Array]) -> Callable[..., Array]:
    """`op`, whose last two arguments may be a Python number and a tensor, in either order."""

    def call(*arguments: Any) -> Array:
        *rest, a, b = arguments
        dtype = tf.convert_to_tensor(a if tf.is_tensor(a) else b).dtype
        return op(*rest, tf.convert_to_tensor(a, dtype), tf.convert_to_tensor(b, dtype))

    return call


maximum, minimum, where = map(_taking_numbers, (tf.maximum, tf.minimum, tf.where))
