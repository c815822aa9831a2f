"""A two-level index of anchors, with which a box passes over most of them unseen.

A *tile* is sixteen anchors and a *group* sixteen tiles. Each has a summary: its hull, greatest
width and height, and least area. An anchor's place in the tiles is its *slot*.
"""

from typing import Any, NamedTuple

import numpy as np

from ... import _formulas as formulas
from ..._arrays import Array, aligned_empty
from . import lanes
from ._compile import inline, kernel
from ._memory import load, load_boxes, round_up
from .lanes import WIDTH

_FAR = formulas.COORDINATE_LIMIT
_NOTHING = np.array([_FAR, _FAR, -_FAR, -_FAR, 0, 0, _FAR**2], np.float32)[:, None]  # Spare lanes.
_WIDTH, _HEIGHT, _AREA = 4, 5, 6

# Sorting the anchors costs about as much as this many calls, or boxes, save by it.
_CALLS_BEFORE_SORTING, _BOXES_BEFORE_SORTING = 3, 2000


class Tiles(NamedTuple):
    corners: Array  # (4, slots)
    anchor_of: Array  # (slots,), rising within each tile
    tile_summaries: Array  # (7, tiles)
    group_summaries: Array  # (7, groups)


class Plan:
    """Tiles in the given order at first, which cost one pass; of like anchors once that pays."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns
        self.tiles = tuple(_build(columns, np.arange(columns.shape[1], dtype=np.int32)))
        self._credit: float | None = 0.0

    def note_call(self, boxes: int) -> None:
        # Threads may race here: at worst they sort twice, and either set of tiles is right.
        if (credit := self._credit) is not None:
            credit += max(1 / _CALLS_BEFORE_SORTING, boxes / _BOXES_BEFORE_SORTING)
            self._credit = credit if credit < 1 else None
            if credit >= 1:
                anchor_of = _arrange(self.columns)
                corners = self.columns.take(anchor_of, axis=1)
                corners[:, anchor_of < 0] = _NOTHING[:4]
                self.tiles = tuple(_build(corners, anchor_of))


def _arrange(columns: Array) -> Array:
    """The anchor for each slot, or -1, such that a tile holds one shape and a compact patch."""
    x1, y1, x2, y2 = columns
    shape_of, populations = _classify(np.log2(x2 - x1), np.log2(y2 - y1))
    x, y = _to_unit(x1 + x2), _to_unit(y1 + y2)
    # Within a shape, snake through horizontal bands that are as high as a tile is wide.
    band = (y * np.sqrt(populations / WIDTH, dtype=np.float32)[shape_of]).astype(np.int64)
    along = (np.where(band & 1, 1 - x, x) * 0xFFFF).astype(np.int64)
    order = np.argsort(shape_of << 32 | band << 16 | along).astype(np.int32)

    ends, spare = np.cumsum(populations), -populations % WIDTH
    slots = np.insert(order, np.repeat(ends, spare), -1)
    slots.view(np.uint32).reshape(-1, WIDTH).sort()
    return slots


def _classify(log_width: Array, log_height: Array) -> tuple[Array, Array]:
    """Each anchor's class of shape, and the classes' sizes: as fine as still fills the tiles."""
    across, down = _to_unit(log_width), _to_unit(log_height)
    for steps in 64, 32, 16, 8, 4, 2, 1:
        classes = (across * steps).astype(np.int64) * steps + (down * steps).astype(np.int64)
        populations = np.bincount(classes)
        if np.count_nonzero(populations) * 4 * WIDTH <= len(classes):
            break
    return classes, populations


def _to_unit(values: Array) -> Array:
    """Stretched over 0 up to, but not including, 1."""
    shifted = values - values.min()
    return shifted / (shifted.max() * np.float32(1.001) or 1)


def _build(corners: Array, anchor_of: Array) -> Tiles:
    slots = round_up(len(anchor_of))
    tile_count = round_up(slots // WIDTH)
    tiles = Tiles(
        aligned_empty((4, slots), np.float32),
        anchor_of,
        aligned_empty((7, tile_count), np.float32),
        aligned_empty((7, round_up(tile_count // WIDTH)), np.float32),
    )
    tiles.corners[:, : len(anchor_of)] = corners
    _summarise(len(anchor_of), tiles.corners, tiles.tile_summaries, tiles.group_summaries)
    return tiles


@kernel
def _summarise(used: int, corners: Array, tiles: Array, groups: Array) -> None:
    _blank(corners, used)
    for tile in range(corners.shape[1] // WIDTH):
        box = load_boxes(corners, tile * WIDTH)
        _reduce(tiles, tile, box, box[2] - box[0], box[3] - box[1], formulas.area(box))
    _blank(tiles, corners.shape[1] // WIDTH)
    for group in range(tiles.shape[1] // WIDTH):
        start = group * WIDTH
        width, height = load(tiles, (_WIDTH, start)), load(tiles, (_HEIGHT, start))
        _reduce(groups, group, load_boxes(tiles, start), width, height, load(tiles, (_AREA, start)))
    _blank(groups, tiles.shape[1] // WIDTH)


@inline
def _blank(table: Array, start: int) -> None:
    for row in range(len(table)):
        for column in range(start, table.shape[1]):
            table[row, column] = _NOTHING[row, 0]


@inline
def _reduce(out: Array, index: int, box: Any, width: Any, height: Any, area: Any) -> None:
    out[0, index], out[1, index] = lanes.smallest(box[0]), lanes.smallest(box[1])
    out[2, index], out[3, index] = lanes.largest(box[2]), lanes.largest(box[3])
    out[_WIDTH, index], out[_HEIGHT, index] = lanes.largest(width), lanes.largest(height)
    out[_AREA, index] = lanes.smallest(area)


@inline
def most_overlap(summaries: Array, start: int, box: Any) -> Any:
    """For sixteen tiles or groups, the largest intersection that an anchor there can have."""
    width, height = formulas.overlap_sides(lanes, box, load_boxes(summaries, start))
    width = lanes.minimum(width, load(summaries, (_WIDTH, start)))
    return width * lanes.minimum(height, load(summaries, (_HEIGHT, start)))


@inline
def most_iou(summaries: Array, start: int, box: Any) -> Any:
    """Likewise the largest IoU. Computed in the IoU's own order, the bound survives rounding."""
    inter = most_overlap(summaries, start, box)
    union = (formulas.area(box) + load(summaries, (_AREA, start))) - inter
    return inter / lanes.maximum(union, inter)


@inline
def most_covered(summaries: Array, start: int, box: Any) -> Any:
    """Likewise the largest share of an anchor that can lie in the box."""
    return most_overlap(summaries, start, box) / load(summaries, (_AREA, start))
