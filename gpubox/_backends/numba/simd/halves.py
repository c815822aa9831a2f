"""Reading half precision and bfloat16, for which Numba has no types.

Their bits travel as integers: uint16 stands for half precision, and int16 for bfloat16.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ...._arrays import Array
from . import lanes


def for_kernels(array: Array) -> Array:
    """Readable floats as a kernel takes them."""
    if array.itemsize != 2:
        return array
    return array.view(np.uint16 if array.dtype == np.float16 else np.int16)


def widen(values: Any) -> Any:
    """In a kernel, lanes from such an array as float32. Wider floats stay as they are."""


def _from_half(values: Any) -> Any:
    bits = lanes.astype(values, np.int32)
    magnitude = (bits & 0x7FFF) << 13
    finite = lanes.as_integers(lanes.as_floats(magnitude) * 2.0**112)  # The exponent's other bias.
    unsigned = lanes.where(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite)
    return lanes.as_floats(unsigned | (bits & 0x8000) << 16)


def _from_bfloat16(values: Any) -> Any:
    return lanes.as_floats(lanes.astype(values, np.int32) << 16)


@overload(widen, jit_options={"forceinline": True, "_nrt": False}, strict=False)
def _widen(values: Any) -> Any:
    ways = {types.uint16: _from_half, types.int16: _from_bfloat16}
    return ways.get(values.dtype, lambda values: values)
