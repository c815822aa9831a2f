"""Which anchors and boxes are refused, and what the user is told."""

import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .._backends.protocol import HostBackend
from .._core import formulas
from .._core.arguments import require_indexable, require_real

PIXELS_FROM = 16  # Anchors or a window that span more than this are not in 0..1.

_PACKAGE = str(Path(__file__).parent)
_MALFORMED = {
    formulas.NOT_FINITE: "has a coordinate that is NaN, infinite or beyond 1e18",
    formulas.FLIPPED: (
        "has x2 < x1 or y2 < y1. Boxes are corners x1, y1, x2, y2; if these are x, y, w, h or "
        "cx, cy, w, h, convert them with box_convert"
    ),
    formulas.BAD_LABEL: "needs a label that is a whole number from 1 to 2**31 - 1; 0 is background",
}


class Units(NamedTuple):
    """What a set of anchors seems to be measured in. It may be neither."""

    normalised: bool
    pixels: bool


@np.errstate(all="ignore")
def check_anchors(anchors: Array) -> tuple[Array, Units]:
    """Sound (A, 4) anchors as a read-only (4, A) float32 copy, and their units."""
    anchors = require_real(anchors, "anchors")
    if anchors.ndim != 2 or anchors.shape[1] != 4 or not len(anchors):
        raise ValueError(f"anchors must have shape (A, 4) and not be empty, got {anchors.shape}")
    require_indexable(len(anchors), "anchors")
    columns = anchors.T.astype(np.float32, order="C")
    columns.flags.writeable = False

    starts, ends = columns[:2], columns[2:]
    x1, y1, x2, y2 = hull = (*starts.min(axis=1).tolist(), *ends.max(axis=1).tolist())
    span = max(x2 - x1, y2 - y1)
    # Far quicker than testing each anchor, which is needed only when this fails.
    if not (all(abs(edge) < 1e17 for edge in hull) and (ends - starts).min() > 1e-18):
        faulty = np.flatnonzero(~(formulas.is_real(columns) & (formulas.area(columns) > 0)))
        if len(faulty):
            raise ValueError(
                f"anchor {faulty[0]}, {_show(anchors[faulty[0]])}, must be finite (within 1e18) "
                "and have an area. Anchors are corners x1, y1, x2, y2"
            )
    normalised = _in_unit(*hull) or _in_unit(*_extremes((starts + ends) * 0.5))
    return columns, Units(normalised, not normalised and span > PIXELS_FROM)


def _in_unit(*values: float) -> bool:
    return bool(min(values) >= -0.5 and max(values) <= 1.5)


def _extremes(values: Array) -> tuple[float, float]:
    return values.min(), values.max()


def check_boxes(
    host: HostBackend, boxes: Array, labels: Array, name: str, units: Units | None = None
) -> None:
    """Raise for the first kind of fault among (B, G, 4) host boxes, at its first row."""
    seen = host.flag_boxes(boxes, labels)
    if seen & (formulas.NOT_FINITE | formulas.FLIPPED | formulas.BAD_LABEL):
        flag, complaint = next(item for item in _MALFORMED.items() if seen & item[0])
    elif units and units.normalised and seen & formulas.OVER_FOUR:
        flag = formulas.OVER_FOUR
        complaint = (
            "seems to be in pixels, while the anchors are in 0..1: the units differ. "
            "Use normalize_bboxes, or anchors with pixels=True"
        )
    elif units and units.pixels and seen & formulas.REAL and not seen & formulas.OUTSIDE_UNIT:
        flag = formulas.REAL
        complaint = (
            "and all others seem to be in 0..1, while the anchors are in pixels: the units differ. "
            "Scale the boxes to the network's input, or use anchors in 0..1"
        )
    else:
        return
    with np.errstate(all="ignore"):
        image, row = np.argwhere(formulas.flags(boxes.T, labels.T).T & flag)[0]
    place = f"row {row}" if units is None else f"image {image}, row {row}"
    raise ValueError(f"{name}: {place}, {_show(boxes[image, row])}, {complaint}")


def warn_if_stranded(host: HostBackend, plan: Any, boxes: Array) -> None:
    index = host.find_stranded(plan, boxes)
    if index >= 0:
        image, row = divmod(index, boxes.shape[1])
        warnings.warn(
            f"boxes: image {image}, row {row} lies outside all anchors and matches nothing. "
            "Boxes must be resized with their image",
            stacklevel=_callers_level(),
        )


def _callers_level() -> int:
    """The `stacklevel` of the nearest code outside gpubox."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    return level


def _show(box: Array) -> str:
    return "(" + ", ".join(f"{float(value):g}" for value in box) + ")"
