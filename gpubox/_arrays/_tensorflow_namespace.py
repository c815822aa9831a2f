"""TensorFlow under the array API's names, as far as gpubox uses them. It has none of its own."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ._library import Array

float32, float64, int32, int64 = tf.float32, tf.float64, tf.int32, tf.int64

astype, atan2, exp, log = tf.cast, tf.atan2, tf.exp, tf.math.log
concat, isnan, log1p = tf.concat, tf.math.is_nan, tf.math.log1p
max, min, sum = tf.reduce_max, tf.reduce_min, tf.reduce_sum
floor, ones_like, stack = tf.floor, tf.ones_like, tf.stack


def cumulative_sum(x: Array, *, axis: int, dtype: Any = None) -> Array:
    return tf.cumsum(tf.cast(x, dtype or x.dtype), axis)


def _taking_numbers(op: Callable[..., Array]) -> Callable[..., Array]:
    """`op`, whose last two arguments may be a Python number and a tensor, in either order."""

    def call(*arguments: Any) -> Array:
        *rest, a, b = arguments
        dtype = (a if tf.is_tensor(a) else b).dtype
        return op(*rest, tf.convert_to_tensor(a, dtype), tf.convert_to_tensor(b, dtype))

    return call


maximum, minimum, where = map(_taking_numbers, (tf.maximum, tf.minimum, tf.where))
