"""The task-aligned rule of YOLOv8 and later."""

from typing import Any, NamedTuple

from ..formulas import Box, ciou, intersection
from .shared import Pair, Point, Selection, around_centre, margin

SELECTION = Selection.BEST
FORCED_QUALITY = 0.02  # Early soft targets are tiny, and more would outweigh them.


class Settings(NamedTuple):
    alpha: Any
    beta: Any
    second_stride: Any


def search_window(xp: Any, box: Box, stride: Any, settings: Settings) -> Box:
    """The box, with a side that is under the second level's stride grown to it about the centre."""
    grown = around_centre(box, settings.second_stride * 0.5, settings.second_stride * 0.5)
    return (
        xp.minimum(box[0], grown[0]),
        xp.minimum(box[1], grown[1]),
        xp.maximum(box[2], grown[2]),
        xp.maximum(box[3], grown[3]),
    )


def is_candidate(xp: Any, box: Box, point: Point, settings: Settings) -> Any:
    return margin(xp, search_window(xp, box, point.stride, settings), point) > 1e-9


def overlap(xp: Any, box: Box, predicted: Box) -> Any:
    overlaps = intersection(xp, box, predicted) > 0.0
    return xp.where(overlaps, xp.maximum(0.0, ciou(xp, box, predicted)), 0.0)


def matching_score(xp: Any, pair: Pair, settings: Settings) -> Any:
    """The logarithm of `score**alpha * overlap**beta`, which itself would underflow."""
    return _log_power(xp, pair.score, settings.alpha) + _log_power(xp, pair.overlap, settings.beta)


def _log_power(xp: Any, base: Any, exponent: Any) -> Any:
    return xp.log(xp.where(exponent > 0.0, base, 1.0)) * exponent


def quality(
    xp: Any, pair: Pair, best_overlap: Any, best_matching_score: Any, settings: Settings
) -> Any:
    return (
        xp.exp(matching_score(xp, pair, settings))
        * best_overlap
        / (xp.exp(best_matching_score) + 1e-9)
    )
