"""Telling pixels from normalized coordinates, and coordinates that float32 cannot hold."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from .formulas import Box

PIXELS_FROM = 16  # Anchors or an image that span more than this are not normalized.
UNIT_START, UNIT_END = -0.5, 1.5  # Normalized boxes may overhang so far.

TOO_PRECISE = (
    "is too small for the precision of float32 this far from the origin. Subtract a nearby "
    "origin, such as the tile's corner, from all coordinates first"
)


class Units(NamedTuple):
    """What a set of anchors seems to be measured in. It may be neither."""

    normalized: bool
    pixels: bool


def in_unit(*values: float) -> bool:
    return bool(min(values) >= UNIT_START and max(values) <= UNIT_END)


def is_imprecise(xp: Any, box: Box, rounded: Box) -> Any:
    """Whether rounding to float32 has visibly moved a float64 box, as it does map coordinates."""
    error = xp.maximum(
        xp.maximum(abs(rounded[0] - box[0]), abs(rounded[1] - box[1])),
        xp.maximum(abs(rounded[2] - box[2]), abs(rounded[3] - box[3])),
    )
    width, height = box[2] - box[0], box[3] - box[1]
    shorter, longer = xp.minimum(width, height), xp.maximum(width, height)
    # The test on the longer side spares slivers, such as clipping leaves.
    return (shorter > 0.0) & (error > shorter / 1e3) & (error > longer / 1e4) & (error < 1e11)


def may_be_imprecise(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize >= 4 and dtype != np.float32


def require_float32_precision(boxes: Array, name: str) -> None:
    """Refuse (..., 4) host boxes that are `is_imprecise`."""
    if not may_be_imprecise(boxes.dtype):
        return
    with np.errstate(all="ignore"):
        rounded = boxes.astype(np.float32)
        if (rounded == boxes).all():
            return
        moved = is_imprecise(np, boxes.T.astype(np.float64), rounded.T).T
    if moved.any():
        place = tuple(np.argwhere(moved)[0])
        raise ValueError(f"{name}: {locate(place)}, {boxes[place].tolist()}, {TOO_PRECISE}")


def locate(place: tuple[int, ...], item: str = "row") -> str:
    """The index of a box or a prediction, in words."""
    if len(place) == 2 or (len(place) == 3 and item != "row"):
        axes = ("layer", "image", item)[-len(place) :]
        return ", ".join(f"{axis} {index}" for axis, index in zip(axes, place, strict=True))
    return f"{item} {', '.join(map(str, place)) or 0}"


def show(box: Array) -> str:
    return "(" + ", ".join(f"{float(value):g}" for value in box) + ")"
