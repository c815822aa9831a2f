"""A short cut for background logits that are well under 0, as nearly all are.

There focal loss and its gradient are `odds**(gamma + 1)` times a smooth function of the odds. A
polynomial through the exact formula's values then stands in for a logarithm and a division.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ._compile import inline
from .simd import lanes, quick

Series = tuple[float, tuple[float, ...]]
"""The logit under which it holds to float32's rounding, and its terms."""

_GREATEST_ODDS, _TERMS = 0.5, 9


@cache
def series_of(formula: Callable[..., Any], power: int, dtype: np.dtype[Any]) -> Series:
    """For `losses.background_loss` or `background_gradient`."""
    if power not in (1, 2) or dtype == np.float64:  # At a power of 0 it would save nothing.
        return -math.inf, (0.0,) * _TERMS
    odds = (np.polynomial.chebyshev.chebpts1(_TERMS) + 1) * (_GREATEST_ODDS / 2)
    smooth = formula(np, np.log(odds), odds, power, power) / odds ** (power + 1)
    terms = np.polynomial.polynomial.polyfit(odds, smooth, _TERMS - 1)
    return math.log(_GREATEST_ODDS), tuple(terms.tolist())


@inline
def are_under(logits: Any, bound: float) -> bool:
    return not lanes.bits(~(logits < bound))


@inline
def sum_of(series: Series, odds: Any, power: int) -> Any:
    leading = odds * odds if power == 1 else odds * odds * odds
    return leading * quick.in_pairs(odds, series[1])
