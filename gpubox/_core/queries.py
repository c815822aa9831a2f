"""Formulas for what it costs to pair a DETR's query with a ground-truth box."""

import math
from typing import Any

from .formulas import Box, centre_shift, giou, iou
from .outputs import is_masked, is_probability

_ALPHA, _EPSILON = 0.25, 1e-8

MASKED_COST = 2.0**30
"""Of a pair whose class is masked: the solver avoids it, and the pair is undone if it could not."""


def is_score(score: Any, from_logits: bool) -> Any:
    if from_logits:
        return score < math.inf
    return is_probability(score) | is_masked(score)


def focal_cost(xp: Any, yes: Any, no: Any) -> Any:
    """The focal loss of a positive less that of a negative, from a probability and 1 less it."""
    as_negative = (1 - _ALPHA) * yes * yes * xp.log(no + _EPSILON)
    return as_negative - _ALPHA * no * no * xp.log(yes + _EPSILON)


def class_cost(xp: Any, score: Any, log_total: Any, is_focal: bool, from_logits: bool) -> Any:
    """Infinite for a masked class. Only a softmax reads `log_total`, the log of its denominator."""
    cost = _unmasked_cost(xp, score, log_total, is_focal, from_logits)
    return xp.where(is_masked(score), math.inf, cost)


def _unmasked_cost(xp: Any, score: Any, log_total: Any, is_focal: bool, from_logits: bool) -> Any:
    if not is_focal:
        return 0.0 - (xp.exp(score - log_total) if from_logits else score)
    if not from_logits:
        return focal_cost(xp, score, 1.0 - score)
    # Both sides of the sigmoid, as 1 less the greater would have no digits left.
    odds = xp.exp(0.0 - abs(score))
    greater = 1.0 / (1.0 + odds)
    lesser, is_likely = odds * greater, score > 0.0
    yes, no = xp.where(is_likely, greater, lesser), xp.where(is_likely, lesser, greater)
    return focal_cost(xp, yes, no)


def upright(xp: Any, box: Box) -> Box:
    """A box with each inverted side shrunk to its middle."""
    x, y = (box[0] + box[2]) * 0.5, (box[1] + box[3]) * 0.5
    return (
        xp.minimum(box[0], x),
        xp.minimum(box[1], y),
        xp.maximum(box[2], x),
        xp.maximum(box[3], y),
    )


def pair_cost(xp: Any, of_class: Any, query: Box, box: Box, weights: Any) -> Any:
    """The weighted class cost and L1 distance of centres and sizes, less the weighted GIoU."""
    dx, dy = centre_shift(query, box)
    dw, dh = (query[2] - box[2]) - (query[0] - box[0]), (query[3] - box[3]) - (query[1] - box[1])
    distance = (abs(dx) + abs(dy)) + (abs(dw) + abs(dh))
    overlap = giou(xp, upright(xp, query), box)
    cost = of_class * weights[0] + distance * weights[1] - overlap * weights[2]
    return xp.where(of_class == math.inf, MASKED_COST, cost)


def pair_quality(xp: Any, query: Box, box: Box) -> Any:
    return iou(xp, upright(xp, query), box)
