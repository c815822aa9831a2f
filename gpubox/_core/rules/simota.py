"""YOLOX's rule."""

from typing import Any, NamedTuple

from ..formulas import Box, iou
from .shared import Pair, Point, Selection, around_centre, is_central

SELECTION = Selection.DYNAMIC
FORCED_QUALITY = 0.1


class Settings(NamedTuple):
    radius: Any


def search_window(xp: Any, box: Box, stride: Any, settings: Settings) -> Box:
    return around_centre(box, stride * settings.radius, stride * settings.radius)


def is_candidate(xp: Any, box: Box, point: Point, settings: Settings) -> Any:
    return is_central(box, point, settings.radius)


overlap = iou


def class_cost(xp: Any, score: Any, objectness: Any) -> Any:
    """The cross-entropy of a class that is not the box's."""
    return _entropy(xp, 1.0 - xp.sqrt(score * objectness))


def _entropy(xp: Any, probability: Any) -> Any:
    return xp.minimum(100.0, 0.0 - xp.log(probability))


def matching_score(xp: Any, pair: Pair, settings: Settings) -> Any:
    others = pair.point_cost - class_cost(xp, pair.score, pair.objectness)
    own = _entropy(xp, xp.sqrt(pair.score * pair.objectness))
    return xp.log(pair.overlap + 1e-8) * 3.0 - (others + own)


def quality(
    xp: Any, pair: Pair, best_overlap: Any, best_matching_score: Any, settings: Settings
) -> Any:
    return pair.overlap
