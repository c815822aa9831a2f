"""The arithmetic of the losses at a single logit or offset, in the manner of `formulas`.

Gradients are by the logit. `power` is a constant that chooses the code for `gamma`.
Sizes are taken with `where`, whose branches keep autodiff right at 0, where `abs` would not.
"""

import math
from typing import Any

ANY_POWER = -1
"""The `power` of a gamma other than 0, 1 and 2, each of which is its own."""

LOG1P_TERMS = (
    1.0, -0.49999648, 0.333213225, -0.24857163, 0.19153652, -0.137537958, 0.0792044542,
    -0.03006574, 0.00536481071,
)  # fmt: skip
"""Of `log1p(x) / x` on 0..1, fitted for the least relative error, which is 3e-8."""

_NO_GAP = 1e-37


def short_log1p(x: Any) -> Any:
    """For float32 in 0..1."""
    result = LOG1P_TERMS[-1]
    for term in LOG1P_TERMS[-2::-1]:
        result = result * x + term
    return result * x


def size_of(xp: Any, x: Any) -> Any:
    return xp.where(x > 0.0, x, 0.0 - x)


def lesser_odds(xp: Any, logit: Any) -> Any:
    """Those of the less likely outcome, from which all else follows to its last digits."""
    return xp.exp(xp.where(logit > 0.0, 0.0 - logit, logit))


def background_terms(xp: Any, logit: Any, odds: Any) -> tuple[Any, Any, Any]:
    """`target_terms` at a target of 0."""
    greater = 1.0 / (1.0 + odds)
    lesser = odds * greater
    entropy = xp.maximum(0.0, logit) + xp.log1p(odds)
    return entropy, xp.where(logit > 0.0, greater, lesser), greater * lesser


def target_terms(xp: Any, logit: Any, target: Any) -> tuple[Any, Any, Any]:
    """The binary cross-entropy, its gradient, which is the gap `p - target`, and the gap's."""
    odds = lesser_odds(xp, logit)
    greater = 1.0 / (1.0 + odds)
    lesser = odds * greater
    wrong = xp.where(logit > 0.0, 1.0 - target, target)
    # An infinite logit on the right side costs nothing.
    entropy = wrong * xp.where(wrong == 0.0, 0.0, size_of(xp, logit)) + xp.log1p(odds)
    return entropy, xp.where(logit > 0.0, wrong - lesser, lesser - wrong), greater * lesser


def focal_factor(xp: Any, gap: Any, gamma: Any) -> Any:
    size = size_of(xp, gap)
    is_closed = size < _NO_GAP
    return xp.where(is_closed, 0.0, xp.exp(xp.log(xp.where(is_closed, 1.0, size)) * gamma))


def focus(xp: Any, terms: tuple[Any, Any, Any], gamma: Any, power: int) -> Any:
    entropy, gap, _ = terms
    if power == 0:
        return entropy
    if power == 1:
        return entropy * xp.where(gap == 0.0, 0.0, size_of(xp, gap))
    if power == 2:
        return entropy * gap * gap
    return entropy * focal_factor(xp, gap, gamma)


def focus_gradient(xp: Any, terms: tuple[Any, Any, Any], gamma: Any, power: int) -> Any:
    entropy, gap, gap_gradient = terms
    if power == 0:
        return gap
    bend = entropy * gap_gradient
    if power == 1:
        size = xp.where(gap == 0.0, 0.0, gap * gap + bend)
        return xp.where(gap > 0.0, size, 0.0 - size)
    if power == 2:
        return gap * (gap * gap + (bend + bend))
    divisor = xp.where(size_of(xp, gap) < _NO_GAP, 1.0, gap)
    factor = focal_factor(xp, gap, gamma)
    return factor * gap + factor / divisor * bend * gamma


def background_loss(xp: Any, logit: Any, odds: Any, gamma: Any, power: int) -> Any:
    """Focal loss at a target of 0, unweighted, from a logit and its `lesser_odds`."""
    return focus(xp, background_terms(xp, logit, odds), gamma, power)


def background_gradient(xp: Any, logit: Any, odds: Any, gamma: Any, power: int) -> Any:
    return focus_gradient(xp, background_terms(xp, logit, odds), gamma, power)


def is_no_target(quality: Any) -> Any:
    return (quality < 0.0) | (quality > 1.001)  # A ratio of overlaps may round to over 1.


def soft_target(xp: Any, quality: Any) -> Any:
    """NaN for what cannot be one, which shows in the loss where nothing can be raised."""
    return xp.where(is_no_target(quality), math.nan, quality)


def class_weight(target: Any, weights: Any) -> Any:
    """From `weights[0]` at a target of 0 to `weights[1]` at 1."""
    return (1.0 - target) * weights[0] + target * weights[1]


def target_loss(xp: Any, logit: Any, target: Any, weights: Any, gamma: Any, power: int) -> Any:
    """Focal loss at any target, weighted."""
    terms = target_terms(xp, logit, target)
    return class_weight(target, weights) * focus(xp, terms, gamma, power)


def target_gradient(xp: Any, logit: Any, target: Any, weights: Any, gamma: Any, power: int) -> Any:
    terms = target_terms(xp, logit, target)
    return class_weight(target, weights) * focus_gradient(xp, terms, gamma, power)


def smooth_l1(xp: Any, error: Any) -> Any:
    size = size_of(xp, error)
    return xp.where(size < 1.0, error * error * 0.5, size - 0.5)


def smooth_l1_gradient(xp: Any, error: Any) -> Any:
    return xp.minimum(1.0, xp.maximum(-1.0, error))
