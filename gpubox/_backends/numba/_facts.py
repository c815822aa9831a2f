"""The facts that the input checks go by."""

from operator import mul
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import formulas, traits
from ._compile import compile_formulas, inline, kernel
from .simd import lanes
from .simd.compact import store_selected
from .simd.lanes import WIDTH
from .simd.memory import box_at, in_every_lane, load, load_boxes
from .tree.nodes import Plan, Tree, most_overlap, new_queue

compile_formulas(traits)


@kernel
def box_traits(boxes: Array, labels: Array, classes: int, view: Any) -> int:
    seen = 0
    for image in range(len(boxes)):
        own = boxes[image]
        for row in range(len(own)):
            seen |= traits.box_traits(mul, box_at(own, row), labels[image, row], classes, view)
    return seen


def typical_traits(boxes: Array, points: Array, scores: Array, frame: traits.Frame) -> int:
    return _typical_traits(boxes, points, scores, tuple(frame))


@kernel
def _typical_traits(boxes: Array, points: Array, scores: Array, frame: Any) -> int:
    votes, found = np.zeros(traits.VOTES, np.int64), 0
    for pair in range(points.shape[1]):
        near, far, own = box_at(boxes[0], pair), box_at(boxes[1], pair), scores[:, pair]
        x, y = points[0, pair], points[1, pair]
        each = traits.prediction_traits(mul, near, far, x, y, own, traits.Frame(*frame))
        found |= each & traits.NO_PROBABILITY
        for bit in range(traits.VOTES):
            votes[bit] += each >> bit & 1
    for bit in range(traits.VOTES):
        found |= traits.is_typical(votes[bit], votes[0]) << bit
    return found


def find_stranded(plan: Plan, boxes: Array) -> int:
    return _first_stranded(plan.tree, boxes.reshape(-1, 4))


@kernel
def _first_stranded(parts: Any, boxes: Array) -> int:
    tree = Tree(*parts)
    stack, start = new_queue(tree), 0
    for row in range(len(boxes)):
        if formulas.is_valid_box(box_at(boxes, row)):
            box = in_every_lane(box_at(boxes, row))
            # The tile that served the last box is of large anchors, and mostly serves this one too.
            if not _overlaps_tile(tree, start, box):
                start = _find_overlap(tree, stack, box)
                if start < 0:
                    return row
    return -1


@inline
def _overlaps_tile(tree: Tree, start: int, box: Any) -> bool:
    return lanes.bits(formulas.intersection(lanes, box, load_boxes(tree.xyxy, start)) > 0) != 0


@inline
def _find_overlap(tree: Tree, stack: Array, box: Any) -> int:
    """The first slot of a tile that overlaps a box, or -1. Depth first, from the last anchors."""
    stack[0], size = len(tree.below) - WIDTH, 1
    while size:
        size -= 1
        first = stack[size]
        if first >= 0:
            near = most_overlap(tree.summaries, first, box) > 0
            store_selected(stack, size, load(tree.below, first), near)
            size += lanes.count(near)
        elif _overlaps_tile(tree, ~first, box):
            return ~first
    return -1
