"""The task-aligned rule of YOLOv8 and later. The settings are alpha, beta and a least side."""

from typing import Any

from ..formulas import Box, ciou, intersection
from .shared import Pair, Point, Selection, around_centre, margin

SELECTION = Selection.BEST
FORCED_QUALITY = 0.02  # Early soft targets are tiny, and more would outweigh them.


def search_window(xp: Any, box: Box, stride: Any, settings: Box) -> Box:
    """The box, with a side that is under the least side grown to it about the centre."""
    grown = around_centre(box, settings[2] * 0.5, settings[2] * 0.5)
    return (
        xp.minimum(box[0], grown[0]),
        xp.minimum(box[1], grown[1]),
        xp.maximum(box[2], grown[2]),
        xp.maximum(box[3], grown[3]),
    )


def is_candidate(xp: Any, box: Box, point: Point, settings: Box) -> Any:
    return margin(xp, search_window(xp, box, point.stride, settings), point) > 1e-9


def overlap(xp: Any, box: Box, predicted: Box) -> Any:
    overlaps = intersection(xp, box, predicted) > 0.0
    return xp.where(overlaps, xp.maximum(0.0, ciou(xp, box, predicted)), 0.0)


def matching_score(xp: Any, pair: Pair, settings: Box) -> Any:
    """The logarithm of `score**alpha * overlap**beta`, which itself would underflow."""
    return _log_power(xp, pair.score, settings[0]) + _log_power(xp, pair.overlap, settings[1])


def _log_power(xp: Any, base: Any, exponent: Any) -> Any:
    return xp.log(xp.where(exponent > 0.0, base, 1.0)) * exponent


def quality(xp: Any, pair: Pair, best_overlap: Any, best_matching_score: Any, settings: Box) -> Any:
    return (
        xp.exp(matching_score(xp, pair, settings))
        * best_overlap
        / (xp.exp(best_matching_score) + 1e-9)
    )
