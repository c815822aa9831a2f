"""`maths` with an `exp` that is several times quicker, and may be off in the last two bits."""

import math
from typing import Any

import numpy as np

from . import lanes
from .maths import atan2, floor, for_float32, log, maximum, minimum, polynomial, sqrt, where

__all__ = ["atan2", "exp", "floor", "log", "maximum", "minimum", "sqrt", "where"]

_TERMS = tuple(1 / math.factorial(power) for power in range(7))
_LN2_HEAD = 0.693359375  # So short that its multiples are exact.


@for_float32(lanes.slow_exp)
def exp(x: Any) -> Any:
    """It is 0 under -87, which spares the processor denormals, and stops growing at 88."""
    bounded = minimum(88.0, maximum(-87.0, x))
    power = floor(lanes.multiply_add(bounded, 1 / math.log(2), 0.5))
    rest = lanes.multiply_add(power, -_LN2_HEAD, bounded)
    rest = lanes.multiply_add(power, _LN2_HEAD - math.log(2), rest)
    scale = lanes.as_floats((lanes.astype(power, np.int32) + 127) << 23)
    return where(x < -87.0, 0.0, polynomial(rest, _TERMS) * scale)
