"""Formulas for what a network's outputs must be."""

import math
from typing import Any

from .formulas import COORDINATE_LIMIT, Box, is_finite

NOT_A_PROBABILITY = "is not a probability. Apply softmax or sigmoid to logits first"


def is_coordinate(value: Any) -> Any:
    return (value >= -COORDINATE_LIMIT) & (value <= COORDINATE_LIMIT)


def is_probability(value: Any) -> Any:
    return (value >= 0) & (value <= 1)


def is_whole(total: Any) -> Any:
    """Whether a row of probabilities sums to 1, as closely as a softmax in bfloat16 does."""
    return (total >= 0.98) & (total <= 1.02)


def max_coordinate(xp: Any, box: Box) -> Any:
    """A proposal's greatest coordinate, or infinity if it is inverted or not finite."""
    is_sound = is_finite(box) & (box[2] >= box[0]) & (box[3] >= box[1])
    return xp.where(is_sound, xp.maximum(0.0, xp.maximum(box[2], box[3])), math.inf)
