"""A 16-ary tree over the anchors, with which a box passes over most of them unseen.

A leaf is a *tile* of sixteen anchors, and an anchor's place in the tiles is its *slot*. Every node
has a summary of the anchors below it: their hull, greatest width and height, and least area.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array, aligned_empty
from ...._core import formulas
from ...arrange import NOWHERE, arrange
from .._compile import helper, inline, kernel
from ..simd import lanes
from ..simd.compact import store_selected
from ..simd.lanes import WIDTH
from ..simd.memory import load, load_boxes, round_up

LEAST = np.finfo(np.float32).smallest_normal

_NOTHING = np.array([*NOWHERE, 0, 0, NOWHERE[0] ** 2], np.float32)  # For spare lanes.
_WIDTH, _HEIGHT, _AREA = 4, 5, 6

# Arranging the anchors pays back after about this many calls, or boxes.
_CALLS_TO_ARRANGE, _BOXES_TO_ARRANGE = 3, 5000


class Tree(NamedTuple):
    xyxy: Array  # (4, slots)
    anchor_of: Array  # (slots,)
    summaries: Array  # (7, nodes), level by level from the tiles up to the top sixteen
    below: Array  # (nodes,): a node's first child, or for a tile `~` its first slot


class Plan:
    """A tree in the given order at first, which costs one pass; arranged once that pays."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns
        self.tree = _build(columns, np.arange(columns.shape[1], dtype=np.int32))
        self._credit: float | None = 0.0

    def note_call(self, boxes: int) -> None:
        # Threads may race here: at worst they arrange twice, and either tree is right.
        if (credit := self._credit) is not None:
            credit += max(1 / _CALLS_TO_ARRANGE, boxes / _BOXES_TO_ARRANGE)
            self._credit = credit if credit < 1 else None
            if credit >= 1:
                self.tree = _build(*arrange(self.columns, WIDTH))


def _build(xyxy: Array, anchor_of: Array) -> tuple[Array, ...]:
    """The fields of a `Tree`."""
    slots = level = round_up(len(anchor_of))
    nodes = 0
    while not nodes or level > WIDTH:
        level = round_up(level // WIDTH)
        nodes += level
    padded = aligned_empty((4, slots), np.float32)
    padded[:, : len(anchor_of)] = xyxy
    summaries, below = aligned_empty((7, nodes), np.float32), np.empty(nodes, np.int32)
    _summarise(len(anchor_of), padded, summaries, below)
    return padded, anchor_of, summaries, below


@kernel
def _summarise(used: int, xyxy: Array, summaries: Array, below: Array) -> None:
    _blank(xyxy, used)
    node = 0
    for slot in range(0, xyxy.shape[1], WIDTH):
        box = load_boxes(xyxy, slot)
        _reduce(summaries, node, box, box[2] - box[0], box[3] - box[1], formulas.area(box))
        below[node] = ~slot
        node += 1
    level_start, node = 0, _blank(summaries, node)
    while node < len(below):
        level_start, children = node, range(level_start, node, WIDTH)
        for first in children:
            width, height = load(summaries, (_WIDTH, first)), load(summaries, (_HEIGHT, first))
            hull, area = load_boxes(summaries, first), load(summaries, (_AREA, first))
            _reduce(summaries, node, hull, width, height, area)
            below[node] = first
            node += 1
        node = _blank(summaries, node)


@inline
def _blank(table: Array, start: int) -> int:
    """Fill up the vector that `start` falls in, and give its end."""
    for row in range(len(table)):
        for column in range(start, round_up(start)):
            table[row, column] = _NOTHING[row]
    return round_up(start)


@inline
def _reduce(out: Array, node: int, box: Any, width: Any, height: Any, area: Any) -> None:
    out[0, node], out[1, node] = lanes.smallest(box[0]), lanes.smallest(box[1])
    out[2, node], out[3, node] = lanes.largest(box[2]), lanes.largest(box[3])
    out[_WIDTH, node], out[_HEIGHT, node] = lanes.largest(width), lanes.largest(height)
    out[_AREA, node] = lanes.smallest(area)


@helper
def new_queue(tree: Tree) -> Array:
    return np.empty(len(tree.below) + WIDTH + 1, np.int32)


@inline
def descend(
    tree: Tree, queue: Array, bound: Callable[..., Any], box: Any, cut: Any
) -> tuple[int, int, Any]:
    """Find the tiles whose `bound` for a box reaches `cut`, which must be above 0.

    Gives where in `queue` they start and stop, as values of `below`, and the highest bound that was
    passed over. Going level by level leaves one branch to mispredict.
    """
    head, tail, passed_over = 0, 1, lanes.full(np.float32(0))
    queue[0] = len(tree.below) - WIDTH
    while head < tail and queue[head] >= 0:
        first = queue[head]
        bounds = bound(tree.summaries, first, box)
        store_selected(queue, tail, load(tree.below, first), bounds >= cut)
        passed_over = lanes.where(bounds < cut, lanes.maximum(passed_over, bounds), passed_over)
        head, tail = head + 1, tail + lanes.count(bounds >= cut)
    return head, tail, lanes.largest(passed_over)


@inline
def most_overlap(summaries: Array, first: int, box: Any) -> Any:
    """For sixteen nodes, the largest intersection that an anchor below can have with a box."""
    width, height = formulas.overlap_sides(lanes, box, load_boxes(summaries, first))
    width = lanes.minimum(width, load(summaries, (_WIDTH, first)))
    return width * lanes.minimum(height, load(summaries, (_HEIGHT, first)))


@inline
def most_iou(summaries: Array, first: int, box: Any) -> Any:
    """Likewise the largest IoU. Computed in the IoU's own order, the bound survives rounding."""
    inter = most_overlap(summaries, first, box)
    union = (formulas.area(box) + load(summaries, (_AREA, first))) - inter
    return inter / lanes.maximum(union, inter)


@inline
def most_covered(summaries: Array, first: int, box: Any) -> Any:
    """Likewise the largest share of an anchor that can lie in the box."""
    return most_overlap(summaries, first, box) / load(summaries, (_AREA, first))
