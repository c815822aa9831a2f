"""The portable sampling on NumPy arrays."""

from ..._arrays import PLAIN, Array
from .. import portable


def sample(labels: Array, count: int, most_positives: int, seed: int, keep: Array) -> None:
    keep[...] = portable.sample(PLAIN, labels, count, most_positives, seed)
