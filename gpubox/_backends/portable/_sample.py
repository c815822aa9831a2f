"""Balanced sampling: the positives, and the negatives, that hold the highest random keys."""

from typing import Any

from ..._arrays import Adapter, Array
from ..._core.random_keys import random_key
from ._inputs import positives_and_negatives
from ._select import count_of, highest


def sample(library: Adapter, labels: Array, count: int, most_positives: int, seed: Any) -> Array:
    """The (B, A) bool mask, from labels or a bool mask.

    `seed` is a Python integer, or an integer array without axes, which may be traced.
    """
    halves = _halves(library, seed, labels)
    return library.jit(_sample, labels, *halves, count=count, most_positives=most_positives)


def _sample(
    library: Adapter, labels: Array, low: Array, high: Array, count: int, most_positives: int
) -> Array:
    xp, (images, length) = library.xp, library.shape(labels)

    def sample_images(labels: Array, image: Array) -> tuple[Array]:
        keys = random_key(*map(_Bits, (low, high, image[:, None], library.arange(length, labels))))
        positive, negative = positives_and_negatives(library, labels)
        quota = xp.minimum(count_of(xp, positive), most_positives)
        rest = xp.minimum(count_of(xp, negative), count - quota)
        keep = highest(library, keys.array, positive, quota)
        return (keep | highest(library, keys.array, negative, rest),)

    return library.map(sample_images, labels, library.arange(images, labels))[0]


def _halves(library: Adapter, seed: Any, like: Array) -> tuple[Array, ...]:
    """The low and the high 32 of the seed's 64 bits, as (1,) int32."""
    xp = library.xp
    if isinstance(seed, int):
        halves = ((half + 2**31) % 2**32 - 2**31 for half in (seed, seed >> 32))
        return tuple(library.full((1,), half, xp.int32, like) for half in halves)
    seed, name = xp.reshape(seed, (1,)), library.dtype_name(seed)
    low = xp.astype(seed, xp.int32)
    if name.endswith("64"):
        return low, xp.astype(xp.astype(seed, xp.int64) // 2**32, xp.int32)
    return low, xp.zeros_like(low) if name.startswith("u") else -xp.astype(low < 0, xp.int32)


class _Bits:
    """An int32 array with all the operators of `random_key`. TensorFlow's tensors lack `>>`."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __rshift__(self, places: int) -> "_Bits":
        return _Bits(self.array // 2**places)

    def __and__(self, mask: int) -> "_Bits":
        return _Bits(self.array & mask)

    def __mul__(self, factor: int) -> "_Bits":
        return _Bits(self.array * factor)

    def __add__(self, other: "_Bits | int") -> "_Bits":
        return _Bits(self.array + (other.array if isinstance(other, _Bits) else other))

    def __xor__(self, other: "_Bits") -> "_Bits":
        return _Bits(self.array ^ other.array)
