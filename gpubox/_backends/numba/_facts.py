"""The facts that the input checks go by."""

from typing import Any

from ... import _formulas as formulas
from ..._arrays import Array
from . import lanes
from ._compile import inline, kernel
from ._memory import box_at, in_every_lane, load, load_boxes, store_selected
from ._tree import Plan, Tree, most_overlap, new_queue
from .lanes import WIDTH


@kernel
def flag_boxes(boxes: Array, labels: Array) -> int:
    seen = 0
    for image in range(len(boxes)):
        own = boxes[image]
        for row in range(len(own)):
            seen |= formulas.flags(box_at(own, row), labels[image, row])
    return seen


def find_stranded(plan: Plan, boxes: Array) -> int:
    return _first_stranded(plan.tree, boxes.reshape(-1, 4))


@kernel
def _first_stranded(parts: Any, boxes: Array) -> int:
    tree = Tree(*parts)
    stack = new_queue(tree)
    for row in range(len(boxes)):
        box = box_at(boxes, row)
        if formulas.is_real(box) and not _overlaps_any(tree, stack, in_every_lane(box)):
            return row
    return -1


@inline
def _overlaps_any(tree: Tree, stack: Array, box: Any) -> bool:
    """Depth first, since the first tile reached nearly always settles it."""
    stack[0], size = len(tree.below) - WIDTH, 1
    while size:
        size -= 1
        first = stack[size]
        if first >= 0:
            near = most_overlap(tree.summaries, first, box) > 0
            store_selected(stack, size, load(tree.below, first), near)
            size += lanes.count(near)
        elif lanes.bits(formulas.intersection(lanes, box, load_boxes(tree.corners, ~first)) > 0):
            return True
    return False
