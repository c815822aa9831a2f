"""Mining in two passes over a row: one counts, and one settles all but the losses near the cut.

A sample brackets the cut, as in Floyd and Rivest's selection. A bracket that misses costs one more
pass, and never changes the result.
"""

import math
from typing import Any

import numpy as np

from ..._arrays import Array, aligned_empty
from ..._core import formulas
from . import lanes
from ._compact import store_selected
from ._compile import inline, kernel
from ._memory import indices_from, load, load_or, store
from ._select import KEY_OF_SIZE, find_cut, rank_keys
from ._threads import draw, run_threaded
from .lanes import WIDTH

_SAMPLE_SCALE, _SIGMAS = 0.6, 2.0


def mine(losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
    keep = aligned_empty(losses.shape, np.bool_)
    key_type = KEY_OF_SIZE[losses.itemsize]
    run_threaded(_mine, len(keep), 0.3 * keep.size, losses, labels, ratio, at_least, key_type, keep)
    return keep


@kernel
def _mine(
    tickets: Array,
    losses: Array,
    labels: Array,
    ratio: float,
    at_least: int,
    zero: Any,
    keep: Array,
) -> None:
    length = losses.shape[1]
    # The keys and indices of the losses near the cut. Of a long row, few pages are ever touched.
    near = np.empty(length + 2 * WIDTH, type(zero)), np.empty(length + WIDTH, np.int32)
    for row in draw(tickets, len(losses)):
        positives, negatives = _keep_positives(labels[row], keep[row])
        quota = formulas.negative_quota(positives, negatives, ratio, at_least)
        if not quota:
            continue
        low, high = _bracket(losses[row], labels[row], quota, near)
        while True:
            above, within = _split(losses[row], labels[row], low, high, keep[row], near[1])
            if above <= quota <= above + within:
                break
            low, high = (high, np.inf) if above > quota else (-np.inf, low)
            _keep_positives(labels[row], keep[row])
        if above < quota:
            _gather_keys(losses[row], near, within)
            _keep_best(near, within, quota - above, keep[row])


@inline
def _keep_positives(labels: Array, keep: Array) -> tuple[int, int]:
    """Start a row's mask, and count its positives and negatives."""
    positives = negatives = 0
    for start in range(0, len(labels), WIDTH):
        own = load_or(labels, start, -1)
        store(keep, start, own > 0)
        positives += lanes.count(own > 0)
        negatives += lanes.count(own == 0)
    return positives, negatives


@inline
def _bracket(losses: Array, labels: Array, quota: int, near: Any) -> tuple[float, float]:
    """Two losses between which the cut very likely lies."""
    keys, size = near[0], int(_SAMPLE_SCALE * len(losses) ** (2 / 3)) + 1
    sample = keys.view(losses.dtype)
    for index in range(size):
        # Steps of the golden ratio spread evenly, and keep time with no pattern of anchors.
        place = np.uint64((index * 0x9E3779B9 & 0xFFFFFFFF) * len(losses) >> 32)
        sample[index] = losses[place] if labels[place] == 0 else -np.inf
    for start in range(0, size, WIDTH):
        store(keys, start, rank_keys(load(sample, start)))

    rank = quota * size / len(losses)
    margin = _SIGMAS * math.sqrt(max(rank * (1 - rank / size), 0)) + 1
    low = _loss_at(int(rank + margin) + 1, size, keys, sample) if rank + margin < size else -np.inf
    # With no upper end, nothing is above, and `_split` has only to list.
    return low, _loss_at(int(rank - margin), size, keys, sample) if rank > 2 * margin else np.inf


@inline
def _loss_at(rank: int, size: int, keys: Array, as_floats: Array) -> float:
    key = find_cut(keys, size, rank)[0]
    keys[size] = abs(key)
    return np.inf if np.isnan(as_floats[size]) else math.copysign(as_floats[size], key)


@inline
def _split(
    losses: Array, labels: Array, low: float, high: float, keep: Array, indices: Array
) -> tuple[int, int]:
    """Keep the negatives above a bracket, and list those within. Count both.

    NaN is above a bracket that has an upper end, and within one that has none.
    """
    above = within = 0
    for start in range(0, len(losses), WIDTH):
        own = load_or(losses, start, 0)
        listed = (load_or(labels, start, -1) == 0) & ~(own < low)
        if high < np.inf:
            is_above, listed = listed & ~(own <= high), listed & (own <= high)
            store(keep, start, is_above | (load_or(labels, start, -1) > 0))
            above += lanes.count(is_above)
        store_selected(indices, within, indices_from(start), listed)
        within += lanes.count(listed)
    return above, within


@inline
def _gather_keys(losses: Array, near: Any, count: int) -> None:
    keys, indices = near
    picked = keys.view(losses.dtype)
    for index in range(count):
        picked[index] = losses[np.uint32(indices[index])]
    for start in range(0, count, WIDTH):
        store(keys, start, rank_keys(load(picked, start)))


@inline
def _keep_best(near: Any, count: int, wanted: int, keep: Array) -> None:
    keys, indices = near
    cut, equals = find_cut(keys, count, wanted)
    for start in range(0, count, WIDTH):
        own = load(keys, start)
        for lane in lanes.each(own > cut):
            keep[np.uint32(indices[start + lane])] = True
        for lane in lanes.each(lanes.bits(own == cut) if equals > 0 else 0):
            if equals > 0:
                keep[np.uint32(indices[start + lane])] = True
            equals -= 1
