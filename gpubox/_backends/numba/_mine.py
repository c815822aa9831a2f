"""Mining in two passes over a row: one counts, and one decides all but the losses near the cut.

A sample brackets the cut, as in Floyd and Rivest's selection. A bracket that misses costs one more
pass, and never changes the result.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ..._core.ranking import rankable
from ._compile import inline, kernel
from ._select import find_cut, keep_highest, rank_keys
from ._threads import draw, run_threaded
from .simd import lanes
from .simd.compact import store_selected
from .simd.lanes import WIDTH
from .simd.memory import indices_from, load, load_or, prefetch, store

_SAMPLE_SCALE, _SIGMAS = 0.6, 2.0
_STAYS_CACHED = 1 << 16
_KEY_TYPES = {4: np.empty(0, np.int32), 8: np.empty(0, np.int64)}


class _Shortlist(NamedTuple):
    """The losses near the cut. Of a long row, few pages are ever touched."""

    losses: Array
    keys: Array
    indices: Array


def mine(losses: Array, labels: Array, ratio: float, at_least: int, keep: Array) -> None:
    losses = rankable(losses) if losses.itemsize < 4 else losses
    key_type = _KEY_TYPES[losses.itemsize]
    run_threaded(_mine, len(keep), 0.3 * keep.size, losses, labels, ratio, at_least, key_type, keep)


@kernel
def _mine(
    counter: Array,
    losses: Array,
    labels: Array,
    ratio: float,
    at_least: int,
    key_type: Array,
    keep: Array,
) -> None:
    """`key_type` is an empty array of integers as wide as the losses."""
    room = losses.shape[1] + 2 * WIDTH
    # Losses are turned into keys in place, so the two arrays are one piece of memory.
    keys = np.empty(room, key_type.dtype)
    near = _Shortlist(keys.view(losses.dtype), keys, np.empty(room, np.int32))
    for row in draw(counter, len(losses)):
        _mine_row(losses[row], labels[row], ratio, at_least, near, keep[row])


@inline
def _mine_row(
    losses: Array, labels: Array, ratio: float, at_least: int, near: _Shortlist, keep: Array
) -> None:
    positives, negatives = keep_positives(labels, keep, losses)
    quota = int(formulas.negative_quota(np, ratio * positives, at_least, negatives))
    if not quota:
        return
    low, high = _bracket(losses, labels, quota, near)
    while True:
        above, within = _split(losses, labels, low, high, keep, near.indices)
        wanted = min(quota - above, within)
        if wanted > 0:
            _keep_best(losses, near, within, wanted, keep)
        if wanted >= 0 and _keep_equal(losses, labels, low, quota - above - wanted, keep):
            return
        low, high = (high, np.inf) if above > quota else (-np.inf, low)
        keep_positives(labels, keep, losses)


@inline
def keep_positives(labels: Array, keep: Array, read_next: Array | None) -> tuple[int, int]:
    """Start a row's mask, and count its positives and negatives, while `read_next` is fetched."""
    positives = negatives = 0
    for start in range(0, len(labels), WIDTH):
        if read_next is not None:
            prefetch(read_next, min(start, _STAYS_CACHED))
        own = load_or(labels, start, -1)
        store(keep, start, own > 0)
        positives += lanes.count(own > 0)
        negatives += lanes.count(own == 0)
    return positives, negatives


@inline
def _bracket(losses: Array, labels: Array, quota: int, near: _Shortlist) -> tuple[float, float]:
    """Two losses between which the cut very likely lies."""
    size = int(_SAMPLE_SCALE * len(losses) ** (2 / 3)) + 1
    for index in range(size):
        # Steps of the golden ratio spread evenly, and keep time with no pattern of anchors.
        place = np.uint64((index * 0x9E3779B9 & 0xFFFFFFFF) * len(losses) >> 32)
        near.losses[index] = losses[place] if labels[place] == 0 else -np.inf
    _turn_into_keys(near, size)

    rank = quota * size / len(losses)
    margin = _SIGMAS * math.sqrt(max(rank * (1 - rank / size), 0)) + 1
    low = _loss_at(near, size, int(rank + margin) + 1) if rank + margin < size else -np.inf
    # With no upper end, nothing is above, and `_split` has only to list.
    return low, _loss_at(near, size, int(rank - margin)) if rank > 2 * margin else np.inf


@inline
def _turn_into_keys(near: _Shortlist, count: int) -> None:
    for start in range(0, count, WIDTH):
        store(near.keys, start, rank_keys(load(near.losses, start)))


@inline
def _loss_at(near: _Shortlist, count: int, rank: int) -> float:
    key = find_cut(near.keys, count, rank)[0]
    near.keys[count] = abs(key)  # A key's magnitude is the bits of its loss's.
    magnitude = near.losses[count]
    return np.inf if np.isnan(magnitude) else math.copysign(magnitude, key)


@inline
def _split(
    losses: Array, labels: Array, low: float, high: float, keep: Array, indices: Array
) -> tuple[int, int]:
    """Keep the negatives above a bracket, and list those within. Count both.

    The lower end is not within, so that a crowd of ties there is never listed. NaN is above a
    bracket that has an upper end, and within one that has none.
    """
    above = within = 0
    for start in range(0, len(losses), WIDTH):
        own = load_or(losses, start, 0)
        listed = (load_or(labels, start, -1) == 0) & ~(own <= low)
        if high < np.inf:
            is_above, listed = listed & ~(own <= high), listed & (own <= high)
            store(keep, start, is_above | (load_or(labels, start, -1) > 0))
            above += lanes.count(is_above)
        store_selected(indices, within, indices_from(start), listed)
        within += lanes.count(listed)
    return above, within


@inline
def _keep_best(losses: Array, near: _Shortlist, count: int, wanted: int, keep: Array) -> None:
    for index in range(count):
        near.losses[index] = losses[np.uint32(near.indices[index])]
    _turn_into_keys(near, count)
    keep_highest(near.keys, near.indices, count, wanted, keep)


@inline
def _keep_equal(losses: Array, labels: Array, value: float, wanted: int, keep: Array) -> bool:
    """Keep the first `wanted` negatives with this loss, and tell whether there were so many."""
    for start in range(0, len(losses) if wanted else 0, WIDTH):
        is_equal = (load_or(labels, start, -1) == 0) & (load_or(losses, start, 0) == value)
        for lane in lanes.each(is_equal):
            keep[start + lane], wanted = True, wanted - 1
            if not wanted:
                return True
    return not wanted
