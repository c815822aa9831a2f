"""The order of losses and scores: NaN above all else, `-0.0` level with `0.0`."""

import numpy as np

from ._arrays import Array, get_array_module


def rank_keys(values: Array) -> Array:
    """Integers that order as the floats of a NumPy or CuPy array rank. None is the least int."""
    xp = get_array_module(values)
    limits = np.iinfo(f"i{values.itemsize}")
    magnitude = values.view(limits.dtype) & limits.max
    return xp.where(xp.isnan(values), limits.max, xp.where(values < 0, -magnitude, magnitude))


def falling_order(values: Array) -> Array:
    """Indices from the highest value down, the lowest index first among equals."""
    return get_array_module(values).argsort(-rank_keys(values), kind="stable")
