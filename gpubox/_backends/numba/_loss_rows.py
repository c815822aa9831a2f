"""A network's outputs as the loss kernels take them, and the blocks in which those work."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..._arrays import Array
from ..._core import losses
from ._compile import compile_formulas, helper, inline
from .simd.halves import for_kernels, widen
from .simd.lanes import WIDTH
from .simd.memory import load_or, prefetch, round_up

compile_formulas(losses)

FlatRows = tuple[Array, int, int]
"""All memory from the first row to the last, the step from row to row, and a row's length."""

_BLOCK = 1 << 16
AHEAD = 1024  # These loops compute so much that the processor would not look far enough itself.
STAGE = 64 * WIDTH
"""So many logits go through one step before the next: short loops overlap better than long ones."""


def flatten(rows: Array) -> FlatRows:
    rows, (count, width) = for_kernels(rows), rows.shape
    if rows.flags.c_contiguous:
        return rows.reshape(-1), width, width
    stride = rows.strides[0] // rows.itemsize
    return as_strided(rows, ((count - 1) * stride + width,), (rows.itemsize,)), stride, width


def plan_blocks(count: int, width: int) -> tuple[int, int]:
    """How many blocks, and the rows in each. Sums go by blocks, so threads do not change them."""
    rows = max(_BLOCK // width // 16, 1) * 16
    return -(-count // rows), rows


def scale_of(upstream: Array) -> float:
    return 1.0 if upstream is None else float(upstream[0])


@helper
def new_stage(like: Array, width: int) -> Array:
    """Two rows of room for a stage of at least one row, and a vector more, on cache lines."""
    length = round_up(max(STAGE, width)) + WIDTH
    room = np.empty(2 * length + WIDTH, like.dtype)
    first = -np.int64(room.ctypes.data) % 64 // room.itemsize
    return room[first : first + 2 * length].reshape(2, length)


@inline
def read(values: Array, start: int) -> Any:
    """Sixteen numbers to compute with. They may reach into later rows."""
    prefetch(values, start + AHEAD)
    return widen(load_or(values, np.uint64(start), 0))
