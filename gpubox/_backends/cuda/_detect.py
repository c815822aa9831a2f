"""Detection: two launches for the whole batch."""

from functools import lru_cache

import numpy as np

from ..._arrays import Array
from ..protocol import DetectRule
from ._plan import Plan
from ._runtime import by_value, cupy, kernel

_THREADS = 512


def detect(
    plan: Plan, rule: DetectRule, offsets: Array, scores: Array
) -> tuple[Array, Array, Array, Array]:
    images, anchors, columns = scores.shape
    classes, limit = columns - rule.first_class, rule.max_detections
    per_class = min(rule.top_k, limit)
    kept = (
        cupy.empty((images, classes, per_class, 4), np.float32),
        cupy.empty((images, classes, per_class), scores.dtype),
    )
    kernel("detect.cu", "detect_classes", _THREADS, Real=scores.dtype)(
        (images * classes,),
        (_THREADS,),
        (plan.anchors, offsets, scores, anchors, columns, per_class, _pack(rule), *kept),
    )
    found = (
        cupy.empty((images, limit, 4), np.float32),
        cupy.empty((images, limit), scores.dtype),
        cupy.empty((images, limit), np.int32),
        cupy.empty((images,), np.int32),
    )
    kernel("detect.cu", "merge_classes", _THREADS, Real=scores.dtype)(
        (images,), (_THREADS,), (*kept, classes, per_class, limit, *found)
    )
    return found


@lru_cache(maxsize=32)
def _pack(rule: DetectRule) -> Array:
    thresholds = rule.score_above, rule.iou_above
    return by_value(
        "4f4fdf2i", *rule.variances, *rule.window, *thresholds, rule.first_class, rule.top_k
    )
