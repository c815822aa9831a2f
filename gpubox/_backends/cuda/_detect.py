"""Detection: two launches for the whole batch."""

from collections.abc import Sequence

import numpy as np

from ..._arrays import Array
from ..protocol import DetectRule
from ._runtime import WARP, ceil_div, empty, kernel, no_finding

_PEAK_THREADS, _WALK_THREADS = 128, 256


def detect(
    anchors: Array, rule: DetectRule, boxes: Array, scores: Array, found: Sequence[Array]
) -> Array:
    images, count, columns = scores.shape
    classes, tiles, limit = rule.classes, ceil_div(count, WARP), found[0].shape[1]
    real = found[1].dtype

    peaks, finding = empty((images, classes, tiles), real), no_finding()
    kernel("detect/peaks.cu", "find_peaks", _PEAK_THREADS, Stored=scores.dtype)(
        (ceil_div(images * tiles * WARP, _PEAK_THREADS),),
        (_PEAK_THREADS,),
        (
            *(scores, images, count, columns, rule.first_class, classes, int(rule.sums_rows)),
            *(peaks, finding),
        ),
    )
    opened = empty((images, _WALK_THREADS * WARP), real)
    lists = empty((images, 2 * classes + limit), np.int32)
    kernel("detect/walk.cu", "walk_scores", _WALK_THREADS, Stored=scores.dtype)(
        (images,),
        (_WALK_THREADS,),
        (
            *(anchors, boxes, scores, count, columns, limit, rule.first_class, classes, rule.top_k),
            *(rule.score_above, rule.iou_above, *rule.window, *rule.variances),
            *(peaks, opened, lists, *found),
        ),
    )
    return finding
