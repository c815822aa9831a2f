"""Anchors of well-known detectors, and the two builders behind them.

Anchors are ordered by level (fine to coarse), row, column, then box within the cell. They are in
0..1 unless `pixels=True`.
"""

from ._anchors import Anchors
from ._builders import grid, ssd
from ._presets import retinanet, ssd300, ssd512, ssd_mobilenet300, ssdlite320

__all__ = [
    "Anchors",
    "grid",
    "retinanet",
    "ssd",
    "ssd300",
    "ssd512",
    "ssd_mobilenet300",
    "ssdlite320",
]
