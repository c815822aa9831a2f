"""Non-maximum suppression: a launch to rank, then two for each 1,024 boxes of any classes."""

import numpy as np

from ..._arrays import Array, gpu
from ..._core.ranking import falling_order
from ..halving import Suppressor
from ._iou import iou
from ._runtime import WARP, ceil_div, empty, fill, kernel

_STRIPE = 1024
_COMPARE_THREADS = 256
_MAX_WORD_BLOCKS = 512
_RANKED_BY_COUNTING = 2048  # For more boxes, CuPy's sort repays its launches.
_FEW = 1 << 16  # For more, comparing all pairs costs more than halving, which synchronizes.
_PAIRS = 1 << 25


def nms(boxes: Array, scores: Array, labels: Array, iou_above: float, kept: Array) -> Array:
    count = len(boxes)
    if count > _FEW:
        return _by_halving(boxes, falling_order(scores), labels, iou_above, kept)
    if count > _RANKED_BY_COUNTING:
        order = falling_order(scores)
    else:
        order = empty((count,), np.int64)
        kernel("nms/rank.cu", "rank_scores", _COMPARE_THREADS, Stored=scores.dtype)(
            (ceil_div(count * WARP, _COMPARE_THREADS),), (_COMPARE_THREADS,), (scores, count, order)
        )
    return _suppress(boxes, order, labels, iou_above, kept)


def _suppress(boxes: Array, order: Array, labels: Array, iou_above: float, kept: Array) -> Array:
    label = "int" if labels is None else labels.dtype
    compare = kernel("nms/nms.cu", "compare_stripe", _STRIPE, Label=label)
    suppress = kernel("nms/nms.cu", "suppress_stripe", _STRIPE, Label=label)
    count, kept_count = len(boxes), fill(empty((), np.int32), 0)
    is_suppressed = fill(empty((count,), bool), 0)
    rivals = empty((_STRIPE // WARP, _STRIPE), np.uint32)
    for start in range(0, count, _STRIPE):
        stop = min(start + _STRIPE, count)
        compare(
            (ceil_div(stop - start, _COMPARE_THREADS), min(ceil_div(stop, WARP), _MAX_WORD_BLOCKS)),
            (_COMPARE_THREADS,),
            (
                boxes,
                labels,
                order,
                count,
                iou_above,
                start,
                kept,
                kept_count,
                is_suppressed,
                rivals,
            ),
        )
        suppress((1,), (_STRIPE,), (rivals, is_suppressed, order, count, start, kept, kept_count))
    return kept_count


def _by_halving(boxes: Array, order: Array, labels: Array, iou_above: float, kept: Array) -> Array:
    cupy = gpu.cupy()

    def suppress(boxes: Array, labels: Array) -> Array:
        found = empty((len(boxes),), np.int64)
        return found[: int(_suppress(boxes, None, labels, iou_above, found))]

    def overlapping(a: Array, b: Array) -> Array:
        matrix = empty((1, len(a), len(b)), np.float32)
        iou(a[None], b[None], "iou", matrix)
        return matrix[0] > iou_above

    labels = cupy.zeros(len(order), np.int32) if labels is None else labels[order]
    found = Suppressor(_FEW, suppress, _PAIRS, overlapping).survivors(boxes[order], labels)
    kept[: len(found)] = order[found]
    return cupy.asarray(len(found))
