"""Non-maximum suppression: two launches for each 1,024 boxes, whatever their classes."""

import numpy as np

from ..._arrays import Array
from ._runtime import WARP, ceil_div, cupy, filled, kernel

_STRIPE = 1024
_COMPARE_THREADS = 256
_MAX_WORD_BLOCKS = 512


def nms(boxes: Array, starts: Array, iou_above: float) -> Array:
    compare = kernel("nms.cu", "compare_stripe", _STRIPE)
    settle = kernel("nms.cu", "settle_stripe", _STRIPE)
    count, classes = len(boxes), len(starts) - 1
    keep = filled((count,), bool, 1)
    rivals = cupy.empty((_STRIPE // WARP, _STRIPE), np.uint32)
    for start in range(0, count, _STRIPE):
        stop = min(start + _STRIPE, count)
        compare(
            (ceil_div(stop - start, _COMPARE_THREADS), min(ceil_div(stop, WARP), _MAX_WORD_BLOCKS)),
            (_COMPARE_THREADS,),
            (boxes, starts, count, classes, iou_above, start, keep, rivals),
        )
        settle((1,), (_STRIPE,), (rivals, count, start, keep))
    return keep
