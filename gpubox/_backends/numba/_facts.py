"""The facts that the input checks go by."""

from typing import Any

from ... import _formulas as formulas
from ..._arrays import Array
from . import lanes
from ._compile import inline, kernel
from ._memory import box_at, in_every_lane, load_boxes
from ._tiles import Plan, Tiles, most_overlap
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
    return _first_stranded(plan.tiles, boxes.reshape(-1, 4))


@kernel
def _first_stranded(parts: Any, boxes: Array) -> int:
    tiles = Tiles(*parts)
    for row in range(len(boxes)):
        box = box_at(boxes, row)
        if formulas.is_real(box) and not _overlaps_any(tiles, in_every_lane(box)):
            return row
    return -1


@inline
def _overlaps_any(tiles: Tiles, box: Any) -> bool:
    # Backwards, since the large anchors come last.
    for first_group in range(tiles.group_summaries.shape[1] - WIDTH, -1, -WIDTH):
        for group in lanes.each(most_overlap(tiles.group_summaries, first_group, box) > 0):
            first_tile = (first_group + group) * WIDTH
            for tile in lanes.each(most_overlap(tiles.tile_summaries, first_tile, box) > 0):
                anchors = load_boxes(tiles.corners, (first_tile + tile) * WIDTH)
                if lanes.bits(formulas.intersection(lanes, box, anchors) > 0):
                    return True
    return False
