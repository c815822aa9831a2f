"""Ordering anchors so that each tile is one shape in one place, which prunes best."""

import numpy as np

from .._arrays import Array
from .._core.formulas import COORDINATE_LIMIT

NOWHERE = np.array([1, 1, -1, -1], np.float32) * COORDINATE_LIMIT
"""For spare places in a tile: a box that overlaps nothing, and adds nothing to a hull."""


def arrange(columns: Array, tile: int) -> tuple[Array, Array]:
    """The (4, slots) xyxy in whole tiles of that many, and the anchor in each slot or -1."""
    x1, y1, x2, y2 = columns
    shape_of, populations = _classify(np.log2(x2 - x1), np.log2(y2 - y1), tile)
    x, y = _to_unit(x1 + x2), _to_unit(y1 + y2)
    # Within a shape, snake through horizontal bands that are as high as a tile is wide.
    band = (y * np.sqrt(populations / tile, dtype=np.float32)[shape_of]).astype(np.int64)
    along = (np.where(band & 1, 1 - x, x) * 0xFFFF).astype(np.int64)
    order = np.argsort(shape_of << 32 | band << 16 | along).astype(np.int32)

    ends, spare = np.cumsum(populations), -populations % tile
    anchor_of = np.insert(order, np.repeat(ends, spare), -1)
    xyxy = columns.take(anchor_of, axis=1)
    xyxy[:, anchor_of < 0] = NOWHERE[:, None]
    return xyxy, anchor_of


def _classify(log_width: Array, log_height: Array, tile: int) -> tuple[Array, Array]:
    """Each anchor's class of shape, and the classes' sizes: as fine as still fills the tiles."""
    across, down = _to_unit(log_width), _to_unit(log_height)
    for steps in 64, 32, 16, 8, 4, 2, 1:
        classes = (across * steps).astype(np.int64) * steps + (down * steps).astype(np.int64)
        populations = np.bincount(classes)
        if np.count_nonzero(populations) * 4 * tile <= len(classes):
            break
    return classes, populations


def _to_unit(values: Array) -> Array:
    """Stretched over 0 up to, but not including, 1."""
    shifted = values - values.min()
    return shifted / (shifted.max() * np.float32(1.001) or 1)
