"""Anchors on a GPU, with the summaries that let kernels pass over most of them."""

from typing import NamedTuple

import numpy as np

from ..._arrays import Array, gpu
from ._runtime import WARP, cupy

# The fields of `Summary` in kernels/assign.cuh: x1, y1, x2, y2, width, height, area, area.
_EXTREMES = (np.minimum,) * 2 + (np.maximum,) * 5 + (np.minimum,)


class Plan(NamedTuple):
    anchors: Array  # (A, 4)
    tiles: Array  # (ceil(A / 32), 8): the extremes of each 32 anchors.
    groups: Array  # (ceil(A / 1024), 8): those of each 32 tiles.


def prepare(columns: Array) -> Plan:
    width, height = columns[2:] - columns[:2]
    area = width * height
    tiles = _summarise([*columns, width, height, area, area])
    on_host = np.ascontiguousarray(columns.T), tiles, _summarise(tiles.T)
    plan = Plan(*gpu.move_together(on_host, gpu.current_device()))
    cupy.cuda.get_current_stream().synchronize()  # Later calls may come on any other stream.
    return plan


def _summarise(fields: Array) -> Array:
    starts = np.arange(0, len(fields[0]), WARP)
    pairs = zip(_EXTREMES, fields, strict=True)
    return np.stack([extreme.reduceat(field, starts) for extreme, field in pairs], axis=1)
