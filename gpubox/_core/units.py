"""Telling pixels from 0..1, and coordinates that float32 cannot hold."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .formulas import UNIT_LIMIT

PIXELS_FROM = 16  # Anchors or an image that span more than this are not in 0..1.
_UNIT_END = 1.5  # Boxes in 0..1 may overhang so far.


class Units(NamedTuple):
    """What a set of anchors seems to be measured in. It may be neither."""

    normalized: bool
    pixels: bool
    measured: str = "anchors"  # What messages call them.

    @classmethod
    def of_reach(cls, reach: float, measured: str) -> "Units":
        """Those of boxes whose far corners lie at about `reach`."""
        return cls(0 < reach <= _UNIT_END, reach > PIXELS_FROM, measured)

    def require_size(self, longest_side: float, name: str) -> None:
        """Refuse an image size in other units than these."""
        if self.normalized and longest_side > UNIT_LIMIT:
            given, own, advice = "in pixels", "0..1", "The whole image is (1, 1)"
        elif self.pixels and longest_side <= UNIT_LIMIT:
            given, own, advice = "in 0..1", "pixels", "Give the height and width in pixels"
        else:
            return
        raise ValueError(
            f"{name} seems to be {given}, while the {self.measured} are in {own}: "
            f"the units differ. {advice}"
        )


def in_unit(*values: float) -> bool:
    return bool(min(values) >= -0.5 and max(values) <= _UNIT_END)


def require_float32_precision(boxes: Array, name: str) -> None:
    """Refuse (..., 4) host boxes that float32 would visibly move, as it does map coordinates."""
    if boxes.itemsize < 4 or boxes.dtype == np.float32:
        return
    with np.errstate(all="ignore"):
        error = abs(boxes.astype(np.float32) - boxes)
        if not error.any():
            return
        error, sides = error.max(axis=-1), boxes[..., 2:].astype(np.float64) - boxes[..., :2]
        width, height = sides[..., 0], sides[..., 1]
        shorter, longer = np.minimum(width, height), np.maximum(width, height)
        # The test on the longer side spares slivers, such as clipping leaves.
        moved = (shorter > 0) & (error > shorter / 1e3) & (error > longer / 1e4) & (error < 1e11)
    if moved.any():
        place = tuple(np.argwhere(moved)[0])
        raise ValueError(
            f"{name}: {locate(place)}, {boxes[place].tolist()}, is too small for the precision of "
            f"float32 this far from the origin: it would move by {error[place]:.3g}. Subtract a "
            "nearby origin, such as the tile's corner, from all coordinates first"
        )


def locate(place: tuple[int, ...]) -> str:
    """The index of a box, in words."""
    if len(place) == 2:
        return f"image {place[0]}, row {place[1]}"
    return f"row {', '.join(map(str, place)) or 0}"


def show(box: Array) -> str:
    return "(" + ", ".join(f"{float(value):g}" for value in box) + ")"
