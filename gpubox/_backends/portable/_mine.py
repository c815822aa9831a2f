"""Hard negative mining."""

from typing import Any

import numpy as np

from ..._arrays import Adapter, Array
from ..._core.formulas import negative_quota, rank_key, unfused
from ._inputs import positives_and_negatives
from ._select import count_of, falling_order, highest

_BITS_OF_INFINITY = {32: 0xFF << 23, 64: 0x7FF << 52}


def mine(library: Adapter, losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
    """The (..., A) bool mask of positives and hardest negatives, from labels or a bool mask."""
    return library.jit(_mine, library.stop_gradient(losses), labels, ratio=ratio, at_least=at_least)


def _mine(library: Adapter, losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
    xp, length = library.xp, library.shape(losses)[-1]
    positive, negative = positives_and_negatives(library, labels)
    wanted = _wanted(library, count_of(xp, positive), length, ratio, float(min(at_least, 2**31)))
    quota = xp.minimum(wanted, count_of(xp, negative))
    return positive | highest(library, _rank_keys(library, losses), negative, quota)


def _wanted(
    library: Adapter, positives: Array, length: Any, ratio: float, at_least: float
) -> Array:
    """The quota if there are enough negatives. It needs float64, which many devices lack."""
    xp = library.xp
    if isinstance(length, int):  # So NumPy works it out for every count there can be.
        quotas = negative_quota(np, np.arange(length + 1.0) * ratio, at_least, length)
        table = library.convert(quotas.astype(np.int32), positives)
        return xp.reshape(xp.take(table, xp.reshape(positives, (-1,))), library.shape(positives))
    product = unfused(xp, xp.astype(positives, xp.float64) * ratio)
    return xp.astype(negative_quota(xp, product, at_least, 2.0**31 - 2**20), xp.int32)


def _rank_keys(library: Adapter, losses: Array) -> Array:
    """Integers that order as the losses rank.

    Only bits are compared, since a compiler may assume that there is no NaN.
    """
    xp, name = library.xp, library.dtype_name(losses)
    if name.endswith("int32"):  # float32 would not keep their order.
        return xp.astype(losses, xp.int32) ^ (-(2**31) if name == "uint32" else 0)
    size = 64 if name.endswith("64") else 32
    floats, integers = f"float{size}", f"int{size}"
    losses = xp.astype(losses, getattr(xp, floats))
    if not library.can_reinterpret():
        shape = library.shape(losses)
        order = falling_order(library, xp.reshape(losses, (-1, shape[-1])))
        return xp.reshape(-library.select_top_k(-order, shape[-1])[1], shape)
    bits = library.reinterpret(losses, getattr(xp, integers))
    return rank_key(xp, bits, _BITS_OF_INFINITY[size], np.iinfo(integers).max)
