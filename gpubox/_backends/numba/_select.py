"""Finding where the top k of some integer keys end, without sorting them."""

from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ._compile import inline, inline_by_type
from .simd import lanes
from .simd.lanes import WIDTH
from .simd.memory import load, store


@inline_by_type
def rank_keys(values: Any) -> Any:
    infinity = np.array(np.inf, values.dtype.name).view(f"i{values.dtype.bitwidth // 8}")[()]
    greatest = np.iinfo(infinity.dtype).max
    return lambda values: formulas.rank_key(lanes, lanes.as_integers(values), infinity, greatest)


@inline
def find_cut(keys: Array, count: int, k: int) -> tuple[Any, int]:
    """A cut such that the top `k` of `keys[:count]` are those above it and some that equal it.

    Gives the cut and the number of those equals. `keys` needs sixteen spare elements, which
    are set to the least key.
    """
    store(keys, count, lanes.full(keys[0]))
    least = most = load(keys, 0)
    for start in range(WIDTH, count, WIDTH):
        least = lanes.minimum(least, load(keys, start))
        most = lanes.maximum(most, load(keys, start))
    low, high = np.int64(lanes.smallest(least)), np.int64(lanes.largest(most))
    store(keys, count, lanes.full(lanes.smallest(least)))

    above_high = 0
    while low < high:  # Bisection has no branch to mispredict, and no bad input.
        middle = (low & high) + ((low ^ high) >> 1)
        above = 0
        for start in range(0, count, WIDTH):
            above += lanes.count(load(keys, start) > middle)
        if above == k:
            return middle, 0
        if above > k:
            low = middle + 1
        else:
            high, above_high = middle, above
    return high, k - above_high


@inline
def keep_highest(keys: Array, indices: Array, count: int, wanted: int, keep: Array) -> None:
    """Set a mask at the indices of the `wanted` highest of `keys[:count]`. Of equals, the first."""
    cut, equals = find_cut(keys, count, wanted)
    for start in range(0, count, WIDTH):
        own = load(keys, start)
        for lane in lanes.each(own > cut):
            keep[np.uint32(indices[start + lane])] = True
        for lane in lanes.each(lanes.bits(own == cut) if equals > 0 else 0):
            if equals > 0:
                keep[np.uint32(indices[start + lane])] = True
            equals -= 1
