"""Anchors on a GPU, with the tree that lets a box pass over most of them."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, gpu
from ..arrange import arrange
from ._runtime import WARP

# The fields of `Summary` in kernels/assign/tree.cuh: x1, y1, x2, y2, width, height, area, area.
_EXTREMES = (np.minimum,) * 2 + (np.maximum,) * 5 + (np.minimum,)


class Plan(NamedTuple):
    anchors: Array  # (A, 4), in their own order.
    slots: Array  # (tiles * 32, 4): arranged in tiles of one shape and place.
    anchor_of: Array  # (tiles * 32,)
    tiles: Array  # (tiles, 8): the extremes of each.
    groups: Array  # (ceil(tiles / 32), 8): those of each 32 tiles.
    launches: dict[Any, Any]  # What `assign` has prepared for each rule.


def prepare(columns: Array) -> Plan:
    xyxy, anchor_of = arrange(columns, WARP)
    width, height = xyxy[2:] - xyxy[:2]
    area = width * height  # Huge in a spare slot.
    tiles = _summarise([*xyxy, width, height, area * (anchor_of >= 0), area])
    on_host = columns.T.copy(), xyxy.T.copy(), anchor_of, tiles, _summarise(tiles.T)
    anchors, slots, anchor_of, tiles, groups = gpu.move_together(on_host, gpu.current_device())
    return Plan(anchors, slots, anchor_of, tiles, groups, {})


def _summarise(fields: Array) -> Array:
    starts = np.arange(0, len(fields[0]), WARP)
    pairs = zip(_EXTREMES, fields, strict=True)
    return np.stack([extreme.reduceat(field, starts) for extreme, field in pairs], axis=1)
