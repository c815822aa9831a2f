"""Balanced sampling: the positives, and the negatives, that hold the highest random keys."""

import numpy as np

from ..._arrays import Array
from ..._core import random_keys
from ._mine import highest


def sample(labels: Array, count: int, most_positives: int, seed: int, keep: Array) -> None:
    low, high = np.array([[seed], [seed >> 32]]).astype(np.int32)
    keep.fill(False)
    for image, own in enumerate(labels):
        room = count
        for is_entrant, most in (own > 0, most_positives), (own == 0, count):
            entrants = np.flatnonzero(is_entrant).astype(np.int32)
            if quota := min(most, room, len(entrants)):
                keys = random_keys.random_key(
                    low, high, np.array([image]).astype(np.int32), entrants
                )
                keep[image, entrants[highest(keys, quota)]] = True
            room -= quota
