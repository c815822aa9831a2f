"""The order of losses and scores: NaN above all else, `-0.0` level with `0.0`."""

from typing import Any

import numpy as np

from .._arrays import Array, get_array_module
from .arguments import FLOAT32, FLOAT64, contiguous


def ranking_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """float32 if that keeps the order of such values, else float64."""
    return FLOAT32 if dtype == FLOAT32 or dtype.itemsize < 4 else FLOAT64


def rankable(plain: Array) -> Array:
    """Losses or scores as contiguous floats in the same order."""
    return contiguous(plain, ranking_dtype(plain.dtype))


def falling_order(values: Array) -> Array:
    """Indices from the highest value down, the lowest index first among equals."""
    rising = get_array_module(values).argsort(values[::-1], kind="stable")  # NaN comes last.
    return len(values) - 1 - rising[::-1]
