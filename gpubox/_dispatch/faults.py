"""Which boxes are refused, and what the user is told."""

import inspect
import warnings
from pathlib import Path

import numpy as np

from .._arrays import Array
from .._backends.protocol import HostBackend
from .._core import formulas
from .._core.units import Units, show

_PACKAGE = str(Path(__file__).parents[1])
_MALFORMED = {
    formulas.NOT_FINITE: "has a coordinate that is NaN, infinite or beyond 1e18",
    formulas.FLIPPED: (
        "has x2 < x1 or y2 < y1. Boxes are corners x1, y1, x2, y2; if these are x, y, w, h or "
        "cx, cy, w, h, convert them with box_convert"
    ),
    formulas.BAD_LABEL: "needs a label that is a whole number from 1 to 2**31 - 1; 0 is background",
}


def check_boxes(
    host: HostBackend, boxes: Array, labels: Array, name: str, units: Units | None = None
) -> None:
    """Raise for the first kind of fault among (B, G, 4) host boxes, at its first row.

    Without labels, all are 1. Without `units`, the boxes are one list and no batch.
    """
    labels = np.ones(boxes.shape[:2], np.int32) if labels is None else labels
    seen = host.flag_boxes(boxes, labels)
    if seen & (formulas.NOT_FINITE | formulas.FLIPPED | formulas.BAD_LABEL):
        flag, complaint = next(item for item in _MALFORMED.items() if seen & item[0])
    elif units and units.normalized and seen & formulas.OVER_FOUR:
        flag = formulas.OVER_FOUR
        complaint = (
            f"seems to be in pixels, while the {units.measured} are in 0..1: the units differ. "
            "Use normalize_bboxes" + ", or anchors with pixels=True" * (units.measured == "anchors")
        )
    elif units and units.pixels and seen & formulas.REAL and not seen & formulas.OUTSIDE_UNIT:
        flag = formulas.REAL
        complaint = (
            f"and all others seem to be in 0..1, while the {units.measured} are in pixels: the "
            f"units differ. Scale the boxes to the network's input, or use {units.measured} in 0..1"
        )
    else:
        return
    with np.errstate(all="ignore"):
        image, row = np.argwhere(formulas.flags(boxes.T, labels.T).T & flag)[0]
    place = f"row {row}" if units is None else f"image {image}, row {row}"
    raise ValueError(f"{name}: {place}, {show(boxes[image, row])}, {complaint}")


def warn_if_stranded(index: int, boxes: Array) -> None:
    """`index` is the flat one of the first box that no anchor can serve, or -1."""
    if index >= 0:
        image, row = divmod(index, boxes.shape[1])
        warnings.warn(
            f"boxes: image {image}, row {row} lies outside all anchors and matches nothing. "
            "Boxes must be resized with their image",
            stacklevel=_callers_level(),
        )


def _callers_level() -> int:
    """The `stacklevel` of the nearest code outside gpubox."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    return level
