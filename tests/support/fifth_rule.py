"""PP-YOLOE's task-aligned rule, with plain IoU and no growth: all that a new rule takes."""

import sys
from dataclasses import dataclass

from gpubox import TaskAlignedAssigner
from gpubox._assign._point_assigners import PointAssigner, TaskAligned
from gpubox._core.formulas import iou
from gpubox._core.rules.shared import Selection, margin

SELECTION, FORCED_QUALITY = Selection.BEST, 0.02
overlap = iou


def search_window(xp, box, stride, settings):
    return box


def is_candidate(xp, box, point, settings):
    return margin(xp, box, point) > 1e-9


def matching_score(xp, pair, settings):
    return xp.log(pair.score) * settings[0] + xp.log(pair.overlap) * settings[1]


def quality(xp, pair, best_overlap, best_matching_score, settings):
    return xp.exp(matching_score(xp, pair, settings) - best_matching_score) * best_overlap


@dataclass(frozen=True)
class PlainAligned(TaskAligned):
    rule_module = sys.modules[__name__]


class PlainAlignedAssigner(TaskAlignedAssigner):
    def __init__(self, points, top_k=13, backend=None):
        settings = top_k, None, 1.0, 6.0, False
        PointAssigner.__init__(self, PlainAligned, points, settings, "nearest", None, backend, True)
