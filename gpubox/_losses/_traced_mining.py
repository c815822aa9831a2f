"""Mining in a framework's own ops, for tracers that cannot call a kernel."""

from typing import Any

import numpy as np

from .._arrays import Array, Framework
from .._core.formulas import negative_quota, rank_key, unfused

_BITS_OF_INFINITY = {32: 0xFF << 23, 64: 0x7FF << 52}


def traced_mining(
    framework: Framework, losses: Array, labels: Array, ratio: float, at_least: int
) -> Array:
    xp = framework.xp
    if framework.dtype_name(labels) == "bool":
        positive, negative = labels, ~labels
    else:
        positive, negative = labels > 0, labels == 0

    positives, negatives = (xp.astype(_count(xp, x), xp.float64) for x in (positive, negative))
    wanted = unfused(xp, positives * ratio)
    quota = xp.astype(negative_quota(xp, wanted, float(at_least), negatives), xp.int32)

    keys = _rank_keys(framework, losses, negative)
    cut = _kth_largest(framework, keys, quota)
    reaching = keys >= cut

    def break_ties() -> Array:
        above, tied = keys > cut, keys == cut
        place = xp.cumulative_sum(tied, axis=-1, dtype=xp.int32)
        return above | (tied & (place <= quota - _count(xp, above)))

    return positive | framework.shortcut(
        _count(xp, reaching) == quota, lambda: reaching, break_ties
    )


def _count(xp: Any, mask: Array) -> Array:
    return xp.astype(xp.sum(xp.astype(mask, xp.int32), axis=-1, keepdims=True), xp.int32)


def _rank_keys(framework: Framework, losses: Array, negative: Array) -> Array:
    """Integers that order as the negatives' losses rank, and the least integer for the others.

    Only bits are compared, since a compiler may assume that there is no NaN.
    """
    xp = framework.xp
    size = 64 if framework.dtype_name(losses).endswith(("64", "int32")) else 32
    floats, integers = f"float{size}", f"int{size}"
    limits, infinity = np.iinfo(integers), _BITS_OF_INFINITY[size]
    bits = framework.reinterpret(xp.astype(losses, getattr(xp, floats)), getattr(xp, integers))
    return xp.where(negative, rank_key(xp, bits, infinity, limits.max), limits.min)


def _kth_largest(framework: Framework, keys: Array, k: Array) -> Array:
    """Each row's k-th largest integer as (..., 1), or the largest there can be if k is 0."""
    xp, limits = framework.xp, np.iinfo(framework.dtype_name(keys))
    if (top := framework.top_k(keys, k)) is not None:
        wanted = xp.cumulative_sum(xp.ones_like(top), axis=-1, dtype=xp.int32) <= k
        return xp.min(xp.where(wanted, top, limits.max), axis=-1, keepdims=True)

    # Compilers want static sizes, which rules out selection, and their sorts are slow. So this
    # builds the answer bit by bit: a bit stays if k keys still reach the number so far.
    def try_bit(state: tuple[Array, Array]) -> tuple[Array, Array]:
        found, bit = state
        return xp.where(_count(xp, keys >= found + bit) >= k, found + bit, found), bit // 2

    zeros = xp.astype(k * 0, keys.dtype)
    sign = xp.where(_count(xp, keys >= 0) >= k, zeros, zeros + limits.min)
    return framework.repeat(limits.bits - 1, try_bit, (sign, zeros + 2 ** (limits.bits - 2)))[0]
