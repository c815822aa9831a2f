"""Ranking the values of each row, and choosing the highest."""

from typing import Any

import numpy as np

from ..._arrays import Adapter, Array


def count_of(xp: Any, mask: Array) -> Array:
    """(..., A) to (..., 1) int32."""
    return xp.sum(mask, axis=-1, dtype=xp.int32, keepdims=True)


def falling_order(library: Adapter, values: Array) -> Array:
    """Indices from the highest of (B, M) floats down: NaN first, and the lowest among equals."""
    xp, length = library.xp, library.shape(values)[1]
    is_nan = xp.isnan(values)  # `top_k` takes none, so a second sort moves those to the front.
    order = library.select_top_k(xp.where(is_nan, 0.0, values), length)[1]
    flags = library.take(xp.astype(is_nan, xp.float32), order)
    return library.take(order, library.select_top_k(flags, length)[1])


def highest(library: Adapter, keys: Array, is_entrant: Array, quota: Array) -> Array:
    """The mask of each row's `quota` entrants of highest integer key, the first among equals.

    `quota` is (..., 1), and at most the number of entrants.
    """
    xp = library.xp
    keys = xp.where(is_entrant, keys, np.iinfo(library.dtype_name(keys)).min)
    cut = _kth_largest(library, keys, quota)
    reaching = is_entrant & (keys >= cut)

    def break_ties() -> Array:
        above, tied = keys > cut, is_entrant & (keys == cut)
        place = xp.cumulative_sum(tied, axis=-1, dtype=xp.int32)
        return above | (tied & (place <= quota - count_of(xp, above)))

    return library.shortcut(count_of(xp, reaching) == quota, lambda: reaching, break_ties)


def _kth_largest(library: Adapter, keys: Array, k: Array) -> Array:
    """Each row's k-th largest integer as (..., 1), or the largest there can be if k is 0."""
    xp, limits = library.xp, np.iinfo(library.dtype_name(keys))
    zeros = xp.astype(k * 0, keys.dtype)
    if (top := library.largest(keys, k)) is not None:
        top = xp.concat([zeros + limits.max, top], axis=-1)
        return xp.take_along_axis(top, k, axis=-1)

    # Compilers want static sizes, which rules out selection, and their sorts are slow. So this
    # builds the answer bit by bit: a bit stays if k keys still reach the number so far.
    def try_bit(state: tuple[Array, Array]) -> tuple[Array, Array]:
        found, bit = state
        return xp.where(count_of(xp, keys >= found + bit) >= k, found + bit, found), bit // 2

    sign = xp.where(count_of(xp, keys >= 0) >= k, zeros, zeros + limits.min)
    return library.repeat(limits.bits - 1, try_bit, (sign, zeros + 2 ** (limits.bits - 2)))[0]
