"""Ordering anchors so that each tile of sixteen is one shape in one place, which prunes best."""

import numpy as np

from ..._arrays import Array
from .lanes import WIDTH


def arrange(columns: Array) -> Array:
    """The anchor for each slot, or -1, such that a tile holds one shape and a compact patch."""
    x1, y1, x2, y2 = columns
    shape_of, populations = _classify(np.log2(x2 - x1), np.log2(y2 - y1))
    x, y = _to_unit(x1 + x2), _to_unit(y1 + y2)
    # Within a shape, snake through horizontal bands that are as high as a tile is wide.
    band = (y * np.sqrt(populations / WIDTH, dtype=np.float32)[shape_of]).astype(np.int64)
    along = (np.where(band & 1, 1 - x, x) * 0xFFFF).astype(np.int64)
    order = np.argsort(shape_of << 32 | band << 16 | along).astype(np.int32)

    ends, spare = np.cumsum(populations), -populations % WIDTH
    return np.insert(order, np.repeat(ends, spare), -1)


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
