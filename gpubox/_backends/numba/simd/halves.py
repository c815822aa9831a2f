"""Reading and writing half precision and bfloat16, for which Numba has no types.

Their bits travel as integers: uint16 stands for half precision, and int16 for bfloat16.
"""

from typing import Any

import numpy as np
from numba import types

from ...._arrays import Array
from .._compile import inline_by_type
from . import lanes


def for_kernels(array: Array) -> Array:
    """Readable floats as a kernel takes them."""
    if array.itemsize != 2:
        return array
    return array.view(np.uint16 if array.dtype == np.float16 else np.int16)


def _from_half(values: Any) -> Any:
    bits = lanes.astype(values, np.int32)
    magnitude = (bits & 0x7FFF) << 13
    finite = lanes.as_integers(lanes.as_floats(magnitude) * 2.0**112)  # The exponent's other bias.
    unsigned = lanes.where(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite)
    return lanes.as_floats(unsigned | (bits & 0x8000) << 16)


def _from_bfloat16(values: Any) -> Any:
    return lanes.as_floats(lanes.astype(values, np.int32) << 16)


@inline_by_type
def widen(values: Any) -> Any:
    """Lanes from such an array as float32. Wider floats stay as they are."""
    ways = {types.uint16: _from_half, types.int16: _from_bfloat16}
    return ways.get(values.dtype, lambda values: values)


def _to_half(values: Any, array: Any) -> Any:
    bits = lanes.as_integers(lanes.astype(values, np.float32))
    magnitude = bits & 0x7FFFFFFF
    # The last digit of 0.5 is worth the least half, so adding it rounds a denormal.
    denormal = lanes.as_integers(lanes.as_floats(magnitude) + 0.5) - 0x3F000000
    normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13
    unsigned = lanes.where(magnitude < 113 << 23, denormal, lanes.minimum(normal, 0x7C00))
    unsigned = lanes.where(magnitude > 0x7F800000, 0x7E00, unsigned)
    return lanes.astype(unsigned | bits >> 16 & 0x8000, np.uint16)


def _to_bfloat16(values: Any, array: Any) -> Any:
    bits = lanes.as_integers(lanes.astype(values, np.float32))
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return lanes.astype(lanes.where(values == values, rounded, 0x7FC0), np.int16)


@inline_by_type
def narrow(values: Any, array: Any) -> Any:
    """Float lanes as an array stores them: the nearest, or infinity if too large."""
    ways = {types.uint16: _to_half, types.int16: _to_bfloat16}
    return ways.get(array.dtype, lambda values, array: lanes.astype(values, array.dtype))
