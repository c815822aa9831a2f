"""The order of losses and scores: NaN above all else, `-0.0` level with `0.0`."""

import numpy as np

from .._arrays import Array, get_array_module

_GREATEST: dict[int, Array] = {4: np.int32(2**31 - 1), 8: np.int64(2**63 - 1)}


def rank_keys(values: Array) -> Array:
    """Integers that order as the floats of a NumPy or CuPy array rank. None is the least int."""
    xp = get_array_module(values)
    greatest = _GREATEST[values.itemsize]
    magnitude = values.view(greatest.dtype) & greatest
    return xp.where(xp.isnan(values), greatest, xp.where(values < 0, -magnitude, magnitude))


def falling_order(values: Array) -> Array:
    """Indices from the highest value down, the lowest index first among equals."""
    return get_array_module(values).argsort(-rank_keys(values), kind="stable")
