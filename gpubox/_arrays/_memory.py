"""Host memory that every framework can adopt without a copy."""

import math
from ctypes import addressof, c_char
from functools import cache
from typing import Any

import numpy as np

ALIGNMENT = 64  # TensorFlow aborts on less; JAX copies.


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray[Any, Any]:
    """`np.empty`, starting on a 64-byte boundary."""
    raw: Any = np.empty(math.prod(shape) + ALIGNMENT, dtype)
    if raw.dtype.kind == "V":  # Python's buffers do not know bfloat16.
        raw = raw.view(np.uint8)
    # The quickest way to an array's address: `raw.ctypes.data` takes four times as long.
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw)) % ALIGNMENT)


def aligned(array: Any) -> np.ndarray[Any, Any]:
    """`array` if it is contiguous, writable and on a 64-byte boundary, else a copy that is."""
    if array.size and array.flags.carray and not addressof(c_char.from_buffer(array)) % ALIGNMENT:
        return array
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    """A NumPy dtype, or the bfloat16 that JAX, TensorFlow and CuPy add to NumPy."""
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)
