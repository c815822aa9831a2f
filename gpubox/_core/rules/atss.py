"""Adaptive training sample selection. It has no settings."""

from typing import Any

from ..formulas import Box, iou
from .shared import Pair, Point, Selection, centreness, margin, nearness

SELECTION = Selection.ADAPTIVE
FORCED_QUALITY = 0.1


def reach(xp: Any, box: Box, stride: Any, settings: Box) -> Box:
    return box


def admits(xp: Any, box: Box, point: Point, settings: Box) -> Any:
    return margin(xp, box, point) > 0.01


overlap = iou


def merit(xp: Any, pair: Pair, settings: Box) -> Any:
    return nearness(pair.box, pair.point)


def quality(xp: Any, pair: Pair, best_overlap: Any, best_merit: Any, settings: Box) -> Any:
    return centreness(xp, pair.box, pair.point)
