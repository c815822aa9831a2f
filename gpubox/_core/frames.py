"""Formulas that change the format, units or frame of a box."""

import math
from typing import Any

from .formulas import UNIT_LIMIT, Box, area, choose, clip, is_padding, safe_divide

FORMATS = "xyxy", "yxyx", "xywh", "cxcywh"
XYXY, YXYX, XYWH, CXCYWH = range(len(FORMATS))

WINDOW_LIMIT = 16.0  # A window with both sides longer is in pixels: nobody zooms out that far.
_UNKNOWN = math.nan, math.nan, math.nan, math.nan


def convert(xp: Any, box: Box, source: int, target: int) -> Box:
    """A row of -1 is padding in every format, though as a size it would be inverted."""
    is_filler = (box[0] == -1.0) & (box[1] == -1.0) & (box[2] == -1.0) & (box[3] == -1.0)
    return choose(xp, is_filler, box, _converted(box, source, target))


def _converted(box: Box, source: int, target: int) -> Box:
    a, b, c, d = box
    if source == YXYX:
        a, b, c, d = b, a, d, c
    elif source == XYWH:
        c, d = a + c, b + d
    elif source == CXCYWH:
        a, b, c, d = a - c * 0.5, b - d * 0.5, a + c * 0.5, b + d * 0.5

    if target == YXYX:
        return b, a, d, c
    if target == XYWH:
        return a, b, c - a, d - b
    if target == CXCYWH:
        return (a + c) * 0.5, (b + d) * 0.5, c - a, d - b
    return a, b, c, d


def normalize(_: Any, box: Box, height: Any, width: Any) -> Box:
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height


def denormalize(_: Any, box: Box, height: Any, width: Any) -> Box:
    return box[0] * width, box[1] * height, box[2] * width, box[3] * height


def seems_in_pixels(box: Box) -> Any:
    return ((box[2] > UNIT_LIMIT) | (box[3] > UNIT_LIMIT)) & ~is_padding(box)


def flip(xp: Any, box: Box, horizontal: Any, vertical: Any, height: Any, width: Any) -> Box:
    x1, y1, x2, y2 = box
    is_valid = ~is_padding(box)
    across, down = is_valid & (horizontal != 0), is_valid & (vertical != 0)
    return (
        xp.where(across, width - x2, x1),
        xp.where(down, height - y2, y1),
        xp.where(across, width - x1, x2),
        xp.where(down, height - y1, y2),
    )


def flip_unit(xp: Any, box: Box, horizontal: Any, vertical: Any) -> Box:
    """For a normalized box. One in pixels gives NaN, which shows where nothing can be raised."""
    return choose(xp, seems_in_pixels(box), _UNKNOWN, flip(xp, box, horizontal, vertical, 1, 1))


def cut(xp: Any, box: Box, window: Box, min_visible: Any) -> Box:
    """The part of a box in a window of the same units, measured from the window's corner."""
    inside = clip(xp, box, window)
    visible = safe_divide(xp, area(inside), area(box))
    left, top = window[0], window[1]
    moved = inside[0] - left, inside[1] - top, inside[2] - left, inside[3] - top
    return choose(xp, (visible > 0) & (visible >= min_visible), moved, (0.0, 0.0, 0.0, 0.0))


def unless_malformed(xp: Any, box: Box, window: Box, result: Box) -> Box:
    # Turned into padding, a malformed box would be lost without a word.
    width, height = box[2] - box[0], box[3] - box[1]
    sound = (width >= 0) & (height >= 0) & (width + height < math.inf)
    across, down = window[2] - window[0], window[3] - window[1]
    usable = (across > 0) & (down > 0) & ((across <= WINDOW_LIMIT) | (down <= WINDOW_LIMIT))
    return choose(xp, sound & usable, result, choose(xp, sound, _UNKNOWN, box))


def crop(xp: Any, box: Box, window: Box, min_visible: Any, height: Any, width: Any) -> Box:
    """For a box in pixels and a normalized window."""
    cropped = cut(xp, box, denormalize(xp, window, height, width), min_visible)
    return unless_malformed(xp, box, window, cropped)


def crop_unit(xp: Any, box: Box, window: Box, min_visible: Any) -> Box:
    """For a normalized box. One in pixels gives NaN."""
    height, width = window[3] - window[1], window[2] - window[0]
    cropped = normalize(xp, cut(xp, box, window, min_visible), height, width)
    return unless_malformed(xp, box, window, choose(xp, seems_in_pixels(box), _UNKNOWN, cropped))


def uncrop(xp: Any, box: Box, window: Box) -> Box:
    """The inverse of `crop_unit`, for what it kept. Padding stays as it is."""
    x1, y1, x2, y2 = denormalize(xp, box, window[3] - window[1], window[2] - window[0])
    moved = x1 + window[0], y1 + window[1], x2 + window[0], y2 + window[1]
    return unless_malformed(xp, box, window, choose(xp, is_padding(box), box, moved))


def letterbox(xp: Any, height: Any, width: Any, input_height: Any, input_width: Any) -> Box:
    """The input as a window on an image that is scaled to fit it, and padded, in whole pixels."""
    scale = xp.minimum(input_height / height, input_width / width)
    x1, x2 = _padded_side(xp, width * scale, input_width)
    y1, y2 = _padded_side(xp, height * scale, input_height)
    return x1, y1, x2, y2


def _padded_side(xp: Any, scaled: Any, available: Any) -> tuple[Any, Any]:
    """A half rounds to the even side, and an odd pixel of padding goes last, as in ultralytics."""
    pixels = xp.floor(scaled + 0.5)
    pixels = xp.where(pixels - scaled == 0.5, xp.floor(pixels * 0.5) * 2.0, pixels)
    pixels = xp.maximum(1.0, pixels)
    before = xp.floor((available - pixels) * 0.5)
    return (0.0 - before) / pixels, (available - before) / pixels
