"""Greedy suppression: each box is tested against those kept so far, sixteen at a time."""

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from . import lanes
from ._compile import inline, kernel
from ._memory import box_at, in_every_lane, load_boxes, round_up
from ._threads import draw, run_threaded
from .lanes import WIDTH


def nms(boxes: Array, starts: Array, iou_above: float) -> Array:
    keep, classes = np.empty(len(boxes), np.bool_), len(starts) - 1
    run_threaded(_nms, classes, 0.05 * len(boxes) ** 2 / classes, boxes, starts, iou_above, keep)
    return keep


@kernel
def _nms(tickets: Array, boxes: Array, starts: Array, iou_above: float, keep: Array) -> None:
    for task in draw(tickets, len(starts) - 1):
        first, stop = starts[task], starts[task + 1]
        kept = np.zeros((4, round_up(stop - first)), np.float32)  # A zero box suppresses nothing.
        _suppress(boxes[first:stop], iou_above, kept, keep[first:stop])


@inline
def _suppress(boxes: Array, iou_above: float, kept: Array, keep: Array) -> None:
    count = 0
    for row in range(len(boxes)):
        box = in_every_lane(box_at(boxes, row))
        for start in range(0, count, WIDTH):
            if lanes.bits(formulas.iou(lanes, load_boxes(kept, start), box) > iou_above):
                keep[row] = False
                break
        else:
            keep[row] = True
            for axis in range(4):
                kept[axis, count] = boxes[row, axis]
            count += 1
