"""The boxes that suppression has kept, where they are too many to try one by one.

Each class has an R-tree, which stays balanced in whatever order boxes come. A node is sixteen
*places*: boxes in a leaf, and elsewhere the hulls of its children. It is named by its first place.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array
from ...._core import formulas
from ...arrange import NOWHERE
from .._compile import helper, inline
from ..simd import lanes
from ..simd.lanes import WIDTH
from ..simd.memory import box_at, in_every_lane, indices_from, load_boxes, store

_BOX, _NO_TREE = -1, -1
_DEEPEST = 12  # Nodes are at least half full, and there are under 2**31 boxes.


class Forest(NamedTuple):
    xyxy: Array  # (4, places)
    child: Array  # (places,): a node, or `_BOX`
    filled: Array  # (nodes,): how many places are in use
    roots: Array  # (classes,)
    node_count: Array  # (1,)
    stack: Array


@helper
def new_forest(boxes: int, classes: int) -> Forest:
    nodes = boxes // 6 + min(boxes, classes) + _DEEPEST
    return Forest(
        np.empty((4, nodes * WIDTH), np.float32),
        np.empty(nodes * WIDTH, np.int64),
        np.empty(nodes, np.int64),
        np.full(classes, _NO_TREE),
        np.zeros(1, np.int64),
        np.empty((_DEEPEST + 1) * WIDTH, np.int64),
    )


@inline
def is_suppressed(forest: Forest, tree: int, box: Any, iou_above: float) -> bool:
    """For a box in every lane."""
    stack, size = forest.stack, int(forest.roots[tree] != _NO_TREE)
    stack[0] = forest.roots[tree]
    # A union is at least this box, but for rounding.
    least_overlap = formulas.area(box) * (iou_above * 0.999)
    while size:
        size -= 1
        node = stack[size]
        others = load_boxes(forest.xyxy, node)
        if forest.child[node] != _BOX:
            for lane in lanes.each(formulas.intersection(lanes, box, others) > least_overlap):
                stack[size] = forest.child[node + lane]
                size += 1
        elif lanes.bits(formulas.iou(lanes, others, box) > iou_above):
            return True
    return False


@helper
def keep(forest: Forest, tree: int, box: Any) -> None:
    """Add a box. Full nodes are split on the way down, so that a parent always has room."""
    if not (box[2] > box[0] and box[3] > box[1]):
        return  # It suppresses nothing, and a NaN would spoil the hulls.
    node = forest.roots[tree]
    if node == _NO_TREE or forest.filled[node // WIDTH] == WIDTH:
        forest.roots[tree] = above = _new_node(forest)
        if node != _NO_TREE:
            _append(forest, above, _hull(forest, node), node)
        node = above

    spread = in_every_lane(box)
    open_places = indices_from(0) < forest.filled[node // WIDTH]
    while forest.child[node] != _BOX:
        hulls = load_boxes(forest.xyxy, node)
        width, height = formulas.hull_sides(lanes, hulls, spread)
        # The least growth, and of hulls that need none the smallest.
        cost = lanes.minimum(width * height - formulas.area(hulls) * 0.999, 3e38)
        cost = lanes.where(open_places, cost, np.inf)
        lane = lanes.lowest(cost == lanes.smallest(cost))
        place, below = node + lane, forest.child[node + lane]
        if forest.filled[below // WIDTH] == WIDTH:
            open_places = (indices_from(0) == lane) | (
                indices_from(0) == forest.filled[node // WIDTH]
            )
            _split(forest, node, place)
            continue
        for axis in range(2):
            forest.xyxy[axis, place] = min(forest.xyxy[axis, place], box[axis])
            forest.xyxy[axis + 2, place] = max(forest.xyxy[axis + 2, place], box[axis + 2])
        node, open_places = below, indices_from(0) < forest.filled[below // WIDTH]
    _append(forest, node, box, _BOX)


@inline
def _split(forest: Forest, parent: int, place: int) -> None:
    """Halve the child at `place` across the axis along which its boxes are most spread."""
    node, sibling = forest.child[place], _new_node(forest)
    x1, y1, x2, y2 = load_boxes(forest.xyxy, node)
    # An infinite box has no centre, and any will do.
    x, y = (
        lanes.minimum(lanes.maximum(x1 + x2, -1e30), 1e30),
        lanes.minimum(lanes.maximum(y1 + y2, -1e30), 1e30),
    )
    is_wide = lanes.largest(x) - lanes.smallest(x) >= lanes.largest(y) - lanes.smallest(y)
    centres = x if is_wide else y
    for _ in range(WIDTH // 2):
        farthest = lanes.lowest(centres == lanes.largest(centres))
        centres = lanes.where(indices_from(0) == farthest, -np.inf, centres)

    moves = lanes.bits(centres == -np.inf)
    forest.filled[node // WIDTH] = 0
    for lane in range(WIDTH):
        box, child = box_at(forest.xyxy.T, node + lane), forest.child[node + lane]
        _set_box(forest, node + lane, NOWHERE)
        _append(forest, sibling if moves >> lane & 1 else node, box, child)
    _set_box(forest, place, _hull(forest, node))
    _append(forest, parent, _hull(forest, sibling), sibling)


@inline
def _new_node(forest: Forest) -> int:
    node = forest.node_count[0] * WIDTH
    forest.node_count[0] += 1
    forest.filled[node // WIDTH], forest.child[node] = 0, _BOX
    for axis in range(4):
        store(forest.xyxy, (axis, node), lanes.full(NOWHERE[axis]))
    return node


@inline
def _append(forest: Forest, node: int, box: Any, child: int) -> None:
    place = node + forest.filled[node // WIDTH]
    forest.filled[node // WIDTH] += 1
    forest.child[place] = child
    _set_box(forest, place, box)


@inline
def _set_box(forest: Forest, place: int, box: Any) -> None:
    for axis in range(4):
        forest.xyxy[axis, place] = box[axis]


@inline
def _hull(forest: Forest, node: int) -> Any:
    x1, y1, x2, y2 = load_boxes(forest.xyxy, node)
    return lanes.smallest(x1), lanes.smallest(y1), lanes.largest(x2), lanes.largest(y2)
