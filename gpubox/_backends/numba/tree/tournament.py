"""The highest of many numbers that keep changing, the first among equals, in a 16-ary tree.

All levels lie in one array, the numbers first. Those that do not compete are 0.
"""

from typing import Any

import numpy as np

from ...._arrays import Array
from .._compile import helper, inline
from ..simd import lanes
from ..simd.lanes import WIDTH
from ..simd.memory import indices_from, load, round_up, store


@helper
def level_starts(count: int) -> Array:
    """Where each level starts, and then where the last, which is one vector, ends."""
    starts, levels, size = np.zeros(12, np.int64), 1, round_up(count)
    starts[1] = size
    while size > WIDTH:
        size = round_up(size // WIDTH)
        levels += 1
        starts[levels] = starts[levels - 1] + size
    return starts[: levels + 1]


@inline
def play(tree: Array, starts: Array) -> None:
    """Fill the upper levels, which must be 0."""
    for level in range(len(starts) - 2):
        for node in range((starts[level + 1] - starts[level]) // WIDTH):
            tree[starts[level + 1] + node] = lanes.largest(load(tree, starts[level] + node * WIDTH))


@inline
def winner(tree: Array, starts: Array) -> tuple[int, Any]:
    index, best = 0, lanes.largest(load(tree, starts[len(starts) - 2]))
    for level in range(len(starts) - 2, -1, -1):
        index = index * WIDTH + lanes.lowest(load(tree, starts[level] + index * WIDTH) == best)
    return index, best


@inline
def replace(tree: Array, starts: Array, index: Any, value: Any) -> None:
    for level in range(len(starts) - 1):
        lane, index = index % WIDTH, index // WIDTH
        start = starts[level] + index * WIDTH
        peers = lanes.where(indices_from(0) == lane, value, load(tree, start))
        store(tree, start, peers)
        value = lanes.largest(peers)
