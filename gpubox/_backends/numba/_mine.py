"""Mining in three passes over a row: count, collect the losses near the cut, and mark.

A sample brackets the cut, as in Floyd and Rivest's selection. A bracket that misses costs one more
pass, and never changes the result.
"""

import math
from typing import Any

import numpy as np

from ... import _formulas as formulas
from ..._arrays import Array, aligned_empty
from . import lanes
from ._compile import inline, kernel
from ._memory import load_or, round_up, store, store_selected
from ._select import find_cut, rank_keys
from ._threads import draw, share
from .lanes import WIDTH

_SIGMAS = 2.5


def mine(losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
    keep = aligned_empty(losses.shape, np.bool_)
    key_type = np.int32(0) if losses.itemsize == 4 else np.int64(0)
    share(_mine, len(keep), 0.35 * keep.size, losses, labels, ratio, at_least, key_type, keep)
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
    keys = np.empty(length + 2 * WIDTH, type(zero))  # Of a long row, few pages are ever touched.
    sample = np.empty(round_up(int(length ** (2 / 3))), losses.dtype)
    for row in draw(tickets, len(losses)):
        positives, negatives = _count(labels[row])
        quota = formulas.negative_quota(positives, negatives, ratio, at_least)
        cut, equals = np.iinfo(keys.dtype).max, 0
        if quota:
            low, high = _bracket(losses[row], labels[row], quota, sample, keys)
            cut, equals = _find_row_cut(losses[row], labels[row], quota, low, high, keys)
        _mark(losses[row], labels[row], cut, equals, keep[row])


@inline
def _count(labels: Array) -> tuple[int, int]:
    positives = negatives = 0
    for start in range(0, len(labels), WIDTH):
        own = load_or(labels, start, -1)
        positives += lanes.count(own > 0)
        negatives += lanes.count(own == 0)
    return positives, negatives


@inline
def _bracket(losses: Array, labels: Array, quota: int, sample: Array, keys: Array) -> Any:
    """Two keys between which the cut very likely lies."""
    size = len(sample)
    for index in range(size):
        # Steps of the golden ratio spread evenly, and keep time with no pattern of anchors.
        place = (index * 0x9E3779B9 & 0xFFFFFFFF) * len(losses) >> 32
        sample[index] = losses[place] if labels[place] == 0 else -np.inf
    for start in range(0, size, WIDTH):
        store(keys, start, rank_keys(load_or(sample, start, 0)))

    rank = quota * size / len(losses)
    margin = _SIGMAS * math.sqrt(rank * (1 - rank / size)) + 1
    limits = np.iinfo(keys.dtype)
    low = find_cut(keys, size, int(rank + margin) + 1)[0] if rank + margin < size else limits.min
    high = find_cut(keys, size, int(rank - margin))[0] if rank - margin >= 1 else limits.max
    return low, high


@inline
def _find_row_cut(
    losses: Array, labels: Array, quota: int, low: int, high: int, keys: Array
) -> tuple[int, int]:
    limits = np.iinfo(keys.dtype)
    while True:
        above = within = 0
        for start in range(0, len(losses), WIDTH):
            own, negative = rank_keys(load_or(losses, start, 0)), load_or(labels, start, -1) == 0
            near = negative & (own >= low) & (own <= high)
            store_selected(keys, within, own, near)
            within += lanes.count(near)
            above += lanes.count(negative & (own > high))
        if above >= quota:
            low, high = high, limits.max
        elif above + within < quota:
            low, high = limits.min, low
        else:
            return find_cut(keys, within, quota - above)


@inline
def _mark(losses: Array, labels: Array, cut: int, equals: int, keep: Array) -> None:
    for start in range(0, len(losses), WIDTH):
        own, own_labels = rank_keys(load_or(losses, start, 0)), load_or(labels, start, -1)
        negative = own_labels == 0
        tied = negative & (own == cut)
        if lanes.count(tied) <= equals:
            equals -= lanes.count(tied)
            store(keep, start, (own_labels > 0) | (negative & (own >= cut)))
            continue
        store(keep, start, (own_labels > 0) | (negative & (own > cut)))
        for lane in lanes.each(lanes.bits(tied) if equals else 0):
            keep[start + lane] = equals > 0
            equals = max(equals - 1, 0)
