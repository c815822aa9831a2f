"""The `xp` of formulas on lanes. The C library takes a lane at a time, so float32 has its own."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from .._compile import inline, inline_by_type
from . import lanes
from .lanes import floor, maximum, minimum, sqrt, where
from .memory import indices_from

__all__ = ["atan2", "exp", "floor", "log", "maximum", "minimum", "sqrt", "where"]

_EXP_TERMS = tuple(1 / math.factorial(power) for power in range(13))
_ATANH_TERMS = tuple(2 / power for power in range(1, 11, 2))
# Abramowitz and Stegun, 4.4.49: good to 2e-8 on 0..1.
_ATAN_TERMS = (
    1.0, -0.3333314528, 0.1999355085, -0.1420889944, 0.1065626393, -0.07528964, 0.0429096138,
    -0.0161657367, 0.0028662257,
)  # fmt: skip
_LEAST_NORMAL = np.finfo(np.float32).smallest_normal
_ROOT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)


def for_float32(for_float64: Any) -> Callable[[Any], Any]:
    """Make a function serve float32 lanes, and `for_float64` the others."""

    def define(function: Any) -> Any:
        def choose(x: Any, *others: Any) -> Any:
            if x.dtype == types.float32:
                return function
            return (lambda x, y: for_float64(x, y)) if others else (lambda x: for_float64(x))

        return inline_by_type(choose)

    return define


@inline
def polynomial(x: Any, terms: tuple[float, ...]) -> Any:
    """`terms[0] + terms[1] * x + ...`, of at least two terms."""
    result = lanes.multiply_add(x, terms[-1], terms[-2])
    for power in range(len(terms) - 3, -1, -1):
        result = lanes.multiply_add(result, x, terms[power])
    return result


@for_float32(lanes.slow_exp)
def exp(x: Any) -> Any:
    """For `x` up to 5. It goes through float64, so that it rounds the same on every device."""
    # Taylor's series of `x / 256`, squared eight times, is good to 1e-13. Under -104 it gives 0.
    result = polynomial(maximum(-104.0, lanes.astype(x, np.float64)) * (1 / 256), _EXP_TERMS)
    for _ in range(8):
        result = result * result
    return lanes.astype(result, np.float32)


@for_float32(lanes.slow_log)
def log(x: Any) -> Any:
    is_denormal = x < _LEAST_NORMAL
    bits = lanes.as_integers(where(is_denormal, x * 2.0**24, x))
    # `x` is `2**power * mantissa`, with a mantissa between the roots of 1/2 and 2.
    power = (bits - _ROOT_HALF_BITS) >> 23
    mantissa = lanes.as_floats(bits - (power << 23))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    whole = lanes.astype(where(is_denormal, power - 24, power), np.float32)
    result = lanes.multiply_add(whole, math.log(2), ratio * polynomial(ratio * ratio, _ATANH_TERMS))
    special = where(x == 0.0, -math.inf, where(x < 0.0, math.nan, x))
    return where((x > 0.0) & (x < math.inf), result, special)


@inline
def _slow_atan2(y: Any, x: Any) -> Any:
    """LLVM has one for vectors only from version 20."""
    angles = lanes.zeros_like(x)
    for lane in range(lanes.WIDTH):
        angle = math.atan2(lanes.at(y, lane), lanes.at(x, lane))
        angles = where(indices_from(0) == lane, angle, angles)
    return angles


@for_float32(_slow_atan2)
def atan2(y: Any, x: Any) -> Any:
    """Not both may be 0, or both infinite."""
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    gradient = where(is_steep, run, rise) / where(is_steep, rise, run)
    angle = gradient * polynomial(gradient * gradient, _ATAN_TERMS)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    angle = where(x < 0.0, math.pi - angle, angle)
    return where(y < 0.0, 0.0 - angle, angle)
