"""Anchors of well-known detectors, the builders behind them, and fitting.

Anchors are ordered by level (fine to coarse), row, column, then box within the cell. They are
normalized unless `pixels=True`.
"""

from ._anchors import Anchors
from ._builders import from_shapes, grid, points, ssd
from ._fit import fit
from ._presets import retinanet, ssd300, ssd512, ssd_mobilenet300, ssdlite320

__all__ = [
    "Anchors",
    "fit",
    "from_shapes",
    "grid",
    "points",
    "retinanet",
    "ssd",
    "ssd300",
    "ssd512",
    "ssd_mobilenet300",
    "ssdlite320",
]
