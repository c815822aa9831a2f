"""The rule of FCOS."""

from typing import Any, NamedTuple

from ..formulas import Box, area, iou
from .shared import Pair, Point, Selection, around_centre, centerness, is_central, margin

SELECTION = Selection.ALL
FORCED_QUALITY = 0.1


class Settings(NamedTuple):
    radius: Any
    first_stride: Any
    last_stride: Any


def search_window(xp: Any, box: Box, stride: Any, settings: Settings) -> Box:
    return around_centre(box, stride * settings.radius, stride * settings.radius)


def is_candidate(xp: Any, box: Box, point: Point, settings: Settings) -> Any:
    across = xp.maximum(point.x - box[0], box[2] - point.x)
    farthest = xp.maximum(across, xp.maximum(point.y - box[1], box[3] - point.y))
    large_enough = (farthest > point.stride * 4.0) | (point.stride == settings.first_stride)
    small_enough = (farthest < point.stride * 8.0) | (point.stride == settings.last_stride)
    is_inside = is_central(box, point, settings.radius) & (margin(xp, box, point) > 0.0)
    return is_inside & large_enough & small_enough


overlap = iou


def matching_score(xp: Any, pair: Pair, settings: Settings) -> Any:
    return 0.0 - area(pair.box)


def quality(
    xp: Any, pair: Pair, best_overlap: Any, best_matching_score: Any, settings: Settings
) -> Any:
    return centerness(xp, pair.box, pair.point)
