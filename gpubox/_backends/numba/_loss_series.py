"""A short cut for background logits that are well under 0, as nearly all are.

There focal loss and its slope are each `odds**(gamma + 1)` times a smooth function of the odds. A
polynomial through the exact formula's values then stands in for a logarithm and a division.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._core.losses import ANY_POWER, background_slope
from ._compile import inline
from .simd import lanes, quick

Series = tuple[float, tuple[float, ...]]
"""The logit under which it holds to float32's rounding, and its terms."""

_GREATEST_ODDS, _TERMS = 0.5, 9


@cache
def series_of(formula: Callable[..., Any], power: int, dtype: np.dtype[Any]) -> Series:
    """For `losses.background_loss` or `background_slope`."""
    is_quick_anyway = formula is background_slope and power == 0  # It has no logarithm.
    if is_quick_anyway or power == ANY_POWER or dtype == np.float64:
        return -math.inf, (0.0,) * _TERMS
    odds = (np.polynomial.chebyshev.chebpts1(_TERMS) + 1) * (_GREATEST_ODDS / 2)
    smooth = formula(np, np.log(odds), odds, power, power) / odds ** (power + 1)
    terms = np.polynomial.polynomial.polyfit(odds, smooth, _TERMS - 1)
    return math.log(_GREATEST_ODDS), tuple(terms.tolist())


def with_series(formula: Callable[..., Any]) -> Callable[..., Any]:
    """The formula for kernels. A lane's result does not depend on what the others hold."""

    def evaluate(logits: Any, odds: Any, gamma: float, power: int, series: Series) -> Any:
        is_small = logits < series[0]
        if not lanes.bits(~is_small):
            return _by_series(odds, power, series[1])
        exact = formula(quick, logits, odds, gamma, power)
        if not lanes.bits(is_small):
            return exact
        return lanes.where(is_small, _by_series(odds, power, series[1]), exact)

    evaluate.__qualname__ += f"_{formula.__name__}"
    return inline(evaluate)


@inline
def _by_series(odds: Any, power: int, terms: tuple[float, ...]) -> Any:
    leading = odds if power == 0 else odds * odds if power == 1 else odds * odds * odds
    return leading * quick.in_pairs(odds, terms)
