"""Mining in two passes over a row: one counts, and one settles all but the losses near the cut.

A sample brackets the cut, as in Floyd and Rivest's selection. A bracket that misses costs one more
pass, and never changes the result.
"""

import math
from typing import Any

import numpy as np

from ... import _formulas as formulas
from ..._arrays import Array, aligned_empty
from . import lanes
from ._compact import store_selected
from ._compile import inline, kernel
from ._memory import indices_from, load, load_or, round_up, store
from ._select import KEY_OF_SIZE, find_cut, rank_keys
from ._threads import draw, run_threaded
from .lanes import WIDTH

_SAMPLE_SCALE, _SIGMAS = 0.4, 2.5


def mine(losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
    keep = aligned_empty(losses.shape, np.bool_)
    key_type = KEY_OF_SIZE[losses.itemsize]
    run_threaded(_mine, len(keep), 0.4 * keep.size, losses, labels, ratio, at_least, key_type, keep)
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
    sample = np.empty(round_up(int(_SAMPLE_SCALE * length ** (2 / 3)) + 1), losses.dtype)
    limits = np.iinfo(near[0].dtype)
    for row in draw(tickets, len(losses)):
        positives, negatives = _count(labels[row])
        quota = formulas.negative_quota(positives, negatives, ratio, at_least)
        low = high = limits.max
        if quota:
            low, high = _bracket(losses[row], labels[row], quota, sample, near[0])
        while True:
            above, within = _split(losses[row], labels[row], low, high, keep[row], near)
            if above > quota:
                low, high = high, limits.max
            elif above + within < quota:
                low, high = limits.min, low
            else:
                break
        if above < quota:
            _keep_best(near, within, quota - above, keep[row])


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
def _split(
    losses: Array, labels: Array, low: int, high: int, keep: Array, near: Any
) -> tuple[int, int]:
    """Keep the positives and the negatives above a bracket, and list those within. Count both."""
    above = within = 0
    for start in range(0, len(losses), WIDTH):
        keys, own_labels = rank_keys(load_or(losses, start, 0)), load_or(labels, start, -1)
        is_above = (own_labels == 0) & (keys > high)
        is_within = (own_labels == 0) & (keys >= low) & (keys <= high)
        store(keep, start, is_above | (own_labels > 0))
        store_selected(near[0], within, keys, is_within)
        store_selected(near[1], within, indices_from(start), is_within)
        above, within = above + lanes.count(is_above), within + lanes.count(is_within)
    return above, within


@inline
def _keep_best(near: Any, count: int, wanted: int, keep: Array) -> None:
    keys, indices = near
    cut, equals = find_cut(keys, count, wanted)
    for start in range(0, count, WIDTH):
        own = load(keys, start)
        for lane in lanes.each(own > cut):
            keep[indices[start + lane]] = True
        for lane in lanes.each(lanes.bits(own == cut) if equals > 0 else 0):
            if equals > 0:
                keep[indices[start + lane]] = True
            equals -= 1
