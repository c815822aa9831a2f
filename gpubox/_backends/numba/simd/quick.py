"""`maths` with an `exp` that is several times quicker, and may be off in the last two bits."""

import math
from typing import Any

from ...._core.losses import LOG1P_TERMS
from .._compile import inline
from . import lanes
from .maths import atan2, floor, for_float32, log, maximum, minimum, polynomial, sqrt, where

__all__ = ["atan2", "exp", "floor", "log", "log1p", "maximum", "minimum", "sqrt", "where"]

# Of `exp` within half of log 2, fitted for the least relative error, which is 9e-8.
_TERMS = 1.0, 0.999999707, 0.499991492, 0.166676366, 0.0418979754, 0.00829030647
_LN2_HEAD = 0.693359375  # So short that its multiples are exact.
_ROUNDER = 1.5 * 2**23 + 127  # A sum with it is whole, and ends in the bits of an exponent.


@inline
def in_pairs(x: Any, terms: tuple[float, ...]) -> Any:
    """`maths.polynomial` of an odd number of terms, in a chain of steps half as long."""
    square, result = x * x, lanes.zeros_like(x) + terms[-1]
    for power in range(len(terms) - 3, -1, -2):
        pair = lanes.multiply_add(x, terms[power + 1], terms[power])
        result = lanes.multiply_add(result, square, pair)
    return result


@for_float32(lanes.slow_exp)
def exp(x: Any) -> Any:
    """It is 0 from -88 down, where `scale` has no bit left, and stops growing at 88."""
    bounded = minimum(88.0, maximum(-88.0, x))
    rounded = lanes.multiply_add(bounded, 1 / math.log(2), _ROUNDER)
    power = rounded - _ROUNDER
    rest = lanes.multiply_add(power, -_LN2_HEAD, bounded)
    rest = lanes.multiply_add(power, _LN2_HEAD - math.log(2), rest)
    scale = lanes.as_floats(lanes.as_integers(rounded) << 23)
    return polynomial(rest, _TERMS) * scale


@inline
def _slow_log1p(x: Any) -> Any:
    # The quotient makes up for the digits that the sum has lost.
    whole = 1.0 + x
    return where(whole == 1.0, x, lanes.slow_log(whole) * x / (whole - 1.0))


@for_float32(_slow_log1p)
def log1p(x: Any) -> Any:
    """For `x` in 0..1."""
    return x * in_pairs(x, LOG1P_TERMS)
