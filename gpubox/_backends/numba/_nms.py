"""Greedy suppression: each box is tested against those of its class that were kept so far."""

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ..._core.ranking import falling_order
from ._compile import inline, kernel
from ._threads import draw, run_threaded
from .simd import lanes
from .simd.lanes import WIDTH
from .simd.memory import box_at, in_every_lane, load_boxes, round_up
from .tree import kept as trees

FEW_KEPT = 4096  # Up to here, trying every kept box is quicker than a tree.


def nms(boxes: Array, scores: Array, labels: Array, iou_above: float, kept: Array) -> int:
    order = falling_order(scores)
    if labels is None:
        keep = _survives(boxes.take(order, 0), np.array([0, len(order)]), iou_above)
    else:
        by_class, starts = _group(labels[order])
        keep = np.empty(len(order), bool)
        keep[by_class] = _survives(boxes.take(order[by_class], 0), starts, iou_above)
    found = order[keep]
    kept[: len(found)] = found
    return len(found)


def _group(labels: Array) -> tuple[Array, Array]:
    """The stable order that brings equal labels together, and the bounds of their runs in it."""
    order = np.argsort(labels, kind="stable")
    grouped = labels[order]
    is_bound = np.ones(len(labels) + 1, bool)
    is_bound[1:-1] = grouped[1:] != grouped[:-1]
    return order, np.flatnonzero(is_bound)


def _survives(boxes: Array, starts: Array, iou_above: float) -> Array:
    """Rows `starts[i]:starts[i + 1]` are one class, best box first."""
    classes = len(starts) - 1
    keep, reached = np.empty(len(boxes), bool), np.empty(classes, np.int64)
    arguments = classes, 0.05 * len(boxes) ** 2 / classes, boxes, starts, iou_above, keep, reached
    run_threaded(_suppress_first, *arguments)
    if len(boxes) > FEW_KEPT and (reached < starts[1:]).any():
        run_threaded(_suppress_rest, *arguments)
    return keep


@kernel
def _suppress_first(
    counter: Array, boxes: Array, starts: Array, iou_above: float, keep: Array, reached: Array
) -> None:
    """Go through each class until a few boxes are kept, and note the row that this reached."""
    for task in draw(counter, len(starts) - 1):
        row, stop, count = starts[task], starts[task + 1], 0
        # A box of zeros suppresses nothing.
        kept = np.zeros((4, round_up(min(stop - row, FEW_KEPT))), np.float32)
        while row < stop and count < FEW_KEPT:
            keep[row] = not _is_suppressed(
                kept, count, in_every_lane(box_at(boxes, row)), iou_above
            )
            if keep[row]:
                for axis in range(4):
                    kept[axis, count] = boxes[row, axis]
                count += 1
            row += 1
        reached[task] = row


@inline
def _is_suppressed(kept: Array, count: int, box: Array, iou_above: float) -> bool:
    for start in range(0, count, WIDTH):
        if lanes.bits(formulas.iou(lanes, load_boxes(kept, start), box) > iou_above):
            return True
    return False


@kernel
def _suppress_rest(
    counter: Array, boxes: Array, starts: Array, iou_above: float, keep: Array, reached: Array
) -> None:
    for task in draw(counter, len(starts) - 1):
        first, stop = starts[task], starts[task + 1]
        if reached[task] == stop:
            continue
        forest = trees.new_forest(stop - first, 1)
        for row in range(first, stop):
            box = box_at(boxes, row)
            if row >= reached[task]:
                keep[row] = not trees.is_suppressed(forest, 0, in_every_lane(box), iou_above)
            if keep[row]:
                trees.keep(forest, 0, box)
