"""PP-YOLOE's task-aligned rule, with plain IoU and no growth: all that a new rule takes."""

import sys
from typing import NamedTuple

from gpubox import TaskAlignedAssigner
from gpubox._core.formulas import iou
from gpubox._core.rules.shared import Selection, margin

SELECTION, FORCED_QUALITY = Selection.BEST, 0.02
overlap = iou


class Settings(NamedTuple):
    alpha: float
    beta: float


def search_window(xp, box, stride, settings):
    return box


def is_candidate(xp, box, point, settings):
    return margin(xp, box, point) > 1e-9


def matching_score(xp, pair, settings):
    return xp.log(pair.score) * settings.alpha + xp.log(pair.overlap) * settings.beta


def quality(xp, pair, best_overlap, best_matching_score, settings):
    return xp.exp(matching_score(xp, pair, settings) - best_matching_score) * best_overlap


class PlainAlignedAssigner(TaskAlignedAssigner, rule=sys.modules[__name__]):
    def __init__(self, points, top_k=13, backend=None):
        super().__init__(points, top_k=top_k, alpha=1, backend=backend)
