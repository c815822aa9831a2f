"""Greedy suppression."""

from functools import partial

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ..._core.ranking import falling_order
from ..halving import Suppressor
from ._iou import PAIRS_PER_CHUNK

_FEW, _BLOCK = 1024, 48


def nms(boxes: Array, scores: Array, labels: Array, iou_above: float, kept: Array) -> int:
    order = falling_order(scores)
    labels = np.zeros(len(order), np.int8) if labels is None else labels[order]
    found = order[survivors(boxes[order], labels, iou_above)]
    kept[: len(found)] = found
    return len(found)


@np.errstate(all="ignore")
def survivors(boxes: Array, labels: Array, iou_above: float) -> Array:
    """The indices of the survivors among boxes that come best first."""
    suppress, overlapping = partial(_suppress, iou_above), partial(_overlapping, iou_above)
    return Suppressor(_FEW, suppress, 2 * PAIRS_PER_CHUNK, overlapping).survivors(boxes, labels)


def _suppress(iou_above: float, boxes: Array, labels: Array) -> Array:
    is_one_class = (labels == labels[0]).all()

    def suppresses(a: Array, b: Array) -> Array:
        overlapping = _overlapping(iou_above, boxes.take(a, 0), boxes.take(b, 0))
        return overlapping if is_one_class else overlapping & (labels[a, None] == labels[b])

    kept, rows = [], np.arange(len(boxes))
    while len(rows):
        block, rows = rows[:_BLOCK], rows[_BLOCK:]
        kept.append(block[_walk(suppresses(block, block))])
        if len(rows):
            rows = rows[~suppresses(kept[-1], rows).any(axis=0)]
    return np.concatenate(kept)


def _overlapping(iou_above: float, a: Array, b: Array) -> Array:
    return formulas.iou(np, tuple(a.T[..., None]), tuple(b.T.copy())) > iou_above


def _walk(suppresses: Array) -> list[int]:
    """The rows of a square mask that no earlier surviving row suppresses."""
    kept, is_suppressed = [], np.zeros(len(suppresses), bool)
    for row in range(len(suppresses)):
        if not is_suppressed[row]:
            kept.append(row)
            is_suppressed |= suppresses[row]
    return kept
