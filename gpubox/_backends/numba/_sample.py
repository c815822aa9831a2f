"""Balanced sampling: the positives, and the negatives, that hold the highest random keys.

Keys are uniform, so only those above a floor are listed. A floor that was too high costs one
more pass, and never changes the result.
"""

import math
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import random_keys
from ._compile import compile_formulas, inline, kernel
from ._mine import keep_positives
from ._select import keep_highest
from ._threads import draw, run_threaded
from .simd import lanes
from .simd.compact import store_selected
from .simd.lanes import WIDTH
from .simd.memory import indices_from, load_or, set_bytes

compile_formulas(random_keys)

_SIGMAS = 3.0


def sample(labels: Array, count: int, most_positives: int, seed: int, keep: Array) -> None:
    run_threaded(_sample, len(keep), 0.5 * keep.size, labels, count, most_positives, seed, keep)


@kernel
def _sample(
    tasks: Array, labels: Array, count: int, most_positives: int, seed: int, keep: Array
) -> None:
    listed = np.empty((2, labels.shape[1] + 2 * WIDTH), np.int32)  # Few pages are ever touched.
    keys, indices = listed[0], listed[1]
    for image in draw(tasks, len(labels)):
        positives, negatives = keep_positives(labels[image], keep[image], None)
        has_too_many = positives > most_positives
        if has_too_many:
            set_bytes(keep[image], 0)
        for sign in range(has_too_many + 1):  # The negatives, then the positives.
            entrants = positives if sign else negatives
            quota = most_positives if sign else count - min(positives, most_positives)
            quota, found = min(quota, entrants), 0
            share = (quota + _SIGMAS * math.sqrt(quota)) / max(entrants, 1)
            floor = int(max(1 - share, 0) * (random_keys.KEYS - 1))
            while found < quota:
                found = _list_keys(labels[image], sign, seed, image, floor, keys, indices)
                floor = 0
            if quota:
                keep_highest(keys, indices, found, quota, keep[image])


@inline
def _list_keys(
    labels: Array, sign: int, seed: int, image: int, floor: int, keys: Array, indices: Array
) -> int:
    """List the keys from `floor` up of the labels of this sign, and count them."""
    low, high, own_image, found = _word(seed), _word(seed >> 32), _word(image), 0
    for start in range(0, len(labels), WIDTH):
        enters = lanes.minimum(load_or(labels, start, -1), 1) == sign
        if lanes.bits(enters):
            own = random_keys.random_key(low, high, own_image, indices_from(start))
            is_listed = enters & (own >= floor)
            store_selected(keys, found, own, is_listed)
            store_selected(indices, found, indices_from(start), is_listed)
            found += lanes.count(is_listed)
    return found


@inline
def _word(bits: int) -> Any:
    return lanes.full(np.int32(bits))
