"""Adaptive training sample selection."""

from typing import Any, NamedTuple

from ..formulas import Box, iou
from .shared import Pair, Point, Selection, centerness, margin, nearness

SELECTION = Selection.ADAPTIVE
FORCED_QUALITY = 0.1


class Settings(NamedTuple):
    top_k: Any


def search_window(xp: Any, box: Box, stride: Any, settings: Settings) -> Box:
    return box


def is_candidate(xp: Any, box: Box, point: Point, settings: Settings) -> Any:
    return margin(xp, box, point) > 0.01


overlap = iou


def matching_score(xp: Any, pair: Pair, settings: Settings) -> Any:
    return nearness(pair.box, pair.point)


def quality(
    xp: Any, pair: Pair, best_overlap: Any, best_matching_score: Any, settings: Settings
) -> Any:
    return centerness(xp, pair.box, pair.point)
