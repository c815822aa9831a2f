"""Adaptive training sample selection. It has no settings."""

from typing import Any

from ..formulas import Box, iou
from .shared import Pair, Point, Selection, centerness, margin, nearness

SELECTION = Selection.ADAPTIVE
FORCED_QUALITY = 0.1


def search_window(xp: Any, box: Box, stride: Any, settings: Box) -> Box:
    return box


def is_candidate(xp: Any, box: Box, point: Point, settings: Box) -> Any:
    return margin(xp, box, point) > 0.01


overlap = iou


def matching_score(xp: Any, pair: Pair, settings: Box) -> Any:
    return nearness(pair.box, pair.point)


def quality(xp: Any, pair: Pair, best_overlap: Any, best_matching_score: Any, settings: Box) -> Any:
    return centerness(xp, pair.box, pair.point)
