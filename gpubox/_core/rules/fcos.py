"""The rule of FCOS. The settings are the radius, and the first and the last level's stride."""

from typing import Any

from ..formulas import Box, area, iou
from .shared import Pair, Point, Selection, around_centre, centerness, is_central, margin

SELECTION = Selection.ALL
FORCED_QUALITY = 0.1


def search_window(xp: Any, box: Box, stride: Any, settings: Box) -> Box:
    return around_centre(box, stride * settings[0], stride * settings[0])


def is_candidate(xp: Any, box: Box, point: Point, settings: Box) -> Any:
    across = xp.maximum(point.x - box[0], box[2] - point.x)
    farthest = xp.maximum(across, xp.maximum(point.y - box[1], box[3] - point.y))
    large_enough = (farthest > point.stride * 4.0) | (point.stride == settings[1])
    small_enough = (farthest < point.stride * 8.0) | (point.stride == settings[2])
    is_inside = is_central(box, point, settings[0]) & (margin(xp, box, point) > 0.0)
    return is_inside & large_enough & small_enough


overlap = iou


def matching_score(xp: Any, pair: Pair, settings: Box) -> Any:
    return 0.0 - area(pair.box)


def quality(xp: Any, pair: Pair, best_overlap: Any, best_matching_score: Any, settings: Box) -> Any:
    return centerness(xp, pair.box, pair.point)
