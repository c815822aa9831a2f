"""Formulas for what a network's outputs must be.

A value that is not finite is an accident of training, such as an overflow in half precision: it is
never chosen, and it is no fault. A finite value that cannot be what it was given as is *misread*.
"""

import math
from typing import Any

from .formulas import Box, is_finite


def is_probability(value: Any) -> Any:
    return (value >= 0) & (value <= 1)


def is_misread(score: Any) -> Any:
    return (abs(score) < math.inf) & ~is_probability(score)


def is_misread_sum(total: Any) -> Any:
    """Whether a row of probabilities is further from 1 than a softmax in bfloat16 can be."""
    return (abs(total) < math.inf) & ((total < 0.98) | (total > 1.02))


def is_masked(score: Any) -> Any:
    return score == -math.inf


def unmasked(xp: Any, probability: Any) -> Any:
    """For a sum over classes, to which a masked one adds nothing."""
    return xp.where(is_masked(probability), 0.0, probability)


def is_inverted(box: Box) -> Any:
    return is_finite(box) & ((box[2] < box[0]) | (box[3] < box[1]))


def is_detectable(predicted: Box, decoded: Box, score: Any) -> Any:
    return is_finite(predicted) & ~is_inverted(decoded) & (score < math.inf)
