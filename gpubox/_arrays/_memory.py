"""Host memory that every framework can adopt without a copy."""

import math
import mmap
import weakref
from contextlib import suppress
from ctypes import addressof, c_char
from functools import cache
from typing import Any

import numpy as np

ALIGNMENT = 64  # TensorFlow aborts on less; JAX copies.

# `malloc` gets such a block from the system anew each time, and the page faults then take as long
# as a loss's backward pass. So the last few are kept, in a way that lets Linux take them back.
_CAN_RECYCLE = hasattr(mmap, "MADV_FREE") and hasattr(mmap, "MADV_HUGEPAGE")
_RECYCLED_SIZES = range(32 << 20, 1 << 30) if _CAN_RECYCLE else range(0)
_MOST_SPARE = 2
spare_blocks: list[mmap.mmap] = []


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray[Any, Any]:
    """`np.empty`, starting on a 64-byte boundary."""
    raw: Any = np.empty(math.prod(shape) + ALIGNMENT, dtype)
    if raw.nbytes in _RECYCLED_SIZES:  # Untouched, `raw` has cost next to nothing.
        return np.ndarray(shape, dtype, _recycled_bytes(raw.nbytes))
    if raw.dtype.kind == "V":  # Python's buffers do not know bfloat16.
        raw = raw.view(np.uint8)
    # The quickest way to an array's address: `raw.ctypes.data` takes four times as long.
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw)) % ALIGNMENT)


def _recycled_bytes(size: int) -> np.ndarray[Any, Any]:
    """Every view of the result refers to it, so it ends only when nobody can reach its block."""
    block = _take_spare(size)
    if block is None:
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(OSError):  # A kernel without huge pages.
            block.madvise(mmap.MADV_HUGEPAGE)
    raw = np.frombuffer(block, np.uint8)
    weakref.finalize(raw, _keep_spare, block).atexit = False
    return raw


def _take_spare(size: int) -> mmap.mmap | None:
    for block in spare_blocks[::-1]:
        if size <= len(block) <= 1.25 * size:
            with suppress(ValueError):  # Another thread was quicker.
                spare_blocks.remove(block)
                return block
    return None


def _keep_spare(block: mmap.mmap) -> None:
    with suppress(OSError):  # A block that the system could not take back is not kept.
        block.madvise(mmap.MADV_FREE)
        spare_blocks.append(block)
        del spare_blocks[:-_MOST_SPARE]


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
