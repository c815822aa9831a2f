"""Formulas for what the input checks go by: the traits of a row, as a set of bits.

One row of ground truth with a bad trait is a fault. A network gives wild boxes too, so its outputs
only *vote*, and what counts is typical of a sample. Each vote needs a likeness to one particular
slip, which noise of any size and a bias in any direction do not have.

`when(condition, traits)` gives those traits where the condition holds. For bits, their product.
"""

import math
from typing import Any, NamedTuple

from .formulas import LABEL_LIMIT, UNIT_LIMIT, Box, is_finite, is_valid_box
from .outputs import is_inverted, is_misread
from .units import PIXELS_FROM, UNIT_END, UNIT_START

# Of ground truth and regions. All but the first three are of valid boxes only.
NOT_FINITE, INVERTED, IMPRECISE, VALID, BAD_LABEL, NO_COLUMN = (1 << bit for bit in range(6))
OVER_FOUR, OUTSIDE_UNIT, OUT_OF_VIEW = (1 << bit for bit in range(6, 9))
# Of a valid size, beside `VALID` and `OVER_FOUR`.
BAD_SIZE, BEYOND_INPUT = 1, 2
# Of predictions. These are votes.
VOTER, NORMALIZED, PIXELS, CENTRE_SIZE, PROBABILITY, NO_OBJECT_LAST = (1 << bit for bit in range(6))
POINT_PIXELS, POINT_STRIDES, POINT_CENTRE_SIZE, POINT_DISTANCES = (1 << bit for bit in range(6, 10))
VOTES = 10
# These count if there is one: in the sample, and as the finding of a backend's own work.
NO_PROBABILITY, FINDING = 1 << VOTES, 2 << VOTES


class Frame(NamedTuple):
    """How a sample of points lies, in pixels. Without points, the shifts are 0."""

    shift_x: Any  # From the near point of each pair to the far one.
    shift_y: Any
    stride: Any
    scale_x: Any  # From the points' units to pixels.
    scale_y: Any


def box_traits(when: Any, box: Box, label: Any, classes: Any, view: Box) -> Any:
    x1, y1, x2, y2 = box
    is_in_view = (x2 > view[0]) & (y2 > view[1]) & (x1 < view[2]) & (y1 < view[3])
    if_valid = (
        VALID
        | when((label < 1) | (label > LABEL_LIMIT), BAD_LABEL)
        | when(label > classes, NO_COLUMN)
        | when((x2 - x1 > UNIT_LIMIT) | (y2 - y1 > UNIT_LIMIT), OVER_FOUR)
        | when(~_is_in_unit(box), OUTSIDE_UNIT)
        | when(~is_in_view, OUT_OF_VIEW)
    )
    malformed = when(~is_finite(box), NOT_FINITE) | when(is_inverted(box), INVERTED)
    return malformed | when(is_valid_box(box), if_valid)


def size_traits(when: Any, height: Any, width: Any, input_height: Any, input_width: Any) -> Any:
    is_valid = (height > 0.0) & (height < math.inf) & (width > 0.0) & (width < math.inf)
    return (
        when(is_valid, VALID)
        | when(~is_valid, BAD_SIZE)
        | when((height > UNIT_LIMIT) | (width > UNIT_LIMIT), OVER_FOUR)
        | when((height > input_height * 1.001) | (width > input_width * 1.001), BEYOND_INPUT)
    )


def prediction_traits(
    when: Any, near: Box, far: Box, x: Any, y: Any, scores: Any, frame: Frame
) -> Any:
    """Of a pair, whose far one has its point at `x, y`. `scores` are one of its, and its last."""
    is_padding = (far[2] == far[0]) & (far[2] <= 0.0)
    is_large = (far[0] + far[2] > 2 * UNIT_LIMIT) & (far[1] + far[3] > 2 * UNIT_LIMIT)
    is_large = is_large & ((far[2] > PIXELS_FROM) | (far[3] > PIXELS_FROM))
    votes = (
        VOTER
        | when(_is_in_unit(far), NORMALIZED)
        | when(is_large & is_valid_box(far), PIXELS)
        | when(_seems_centre_size(near, far), CENTRE_SIZE)
        | _point_traits(when, near, far, x, y, frame)
        | when((scores[0] > 0.0) & (scores[0] < 1.0), PROBABILITY)
        | when(is_misread(scores[0]) | is_misread(scores[1]), NO_PROBABILITY)
        | when(scores[1] > 0.75, NO_OBJECT_LAST)
    )
    return when(is_finite(far) & ~is_padding, votes)


def is_typical(votes: Any, voters: Any) -> Any:
    """Whether a majority is a standard deviation beyond what tossed coins would give."""
    lead = 2 * votes - voters
    return (lead > 0) & (lead * lead >= voters)


def _is_in_unit(box: Box) -> Any:
    middle, half = (UNIT_START + UNIT_END) / 2, (UNIT_END - UNIT_START) / 2
    starts = (abs(box[0] - middle) <= half) & (abs(box[1] - middle) <= half)
    return starts & (abs(box[2] - middle) <= half) & (abs(box[3] - middle) <= half)


def _seems_centre_size(a: Box, b: Box) -> Any:
    """Unlike far corners, sizes do not move with centres. They are far smaller, or all alike.

    Large ones of a trained DETR are neither, but reach just to the edge of the image.
    """
    dx, dy, dw, dh = b[0] - a[0], b[1] - a[1], b[2] - a[2], b[3] - a[3]
    moved, centre = abs(dx) + abs(dy), b[0] + b[1]
    is_small = (b[2] + b[3] < centre * 0.7) & (abs(dw - dx) + abs(dh - dy) > moved * 0.5)
    are_alike = abs(dw) + abs(dh) < moved * 0.125
    fit = _has_margin(a, -0.01) & _has_margin(b, -0.01)
    reach_edge = fit & ~(_has_margin(a, 0.005) & _has_margin(b, 0.005))
    are_sizes = is_small | ((are_alike | reach_edge) & (is_inverted(a) | is_inverted(b)))
    return (b[2] > 0.0) & (b[3] > 0.0) & (moved > centre * 0.1) & are_sizes


def _has_margin(box: Box, margin: Any) -> Any:
    """Whether a box, if it is normalized cxcywh, stays that far inside the image."""
    across, down = abs(box[0] - 0.5) + box[2] * 0.5, abs(box[1] - 0.5) + box[3] * 0.5
    return (across < 0.5 - margin) & (down < 0.5 - margin)


def _point_traits(when: Any, near: Box, far: Box, x: Any, y: Any, frame: Frame) -> Any:
    """The far corner of an xyxy box moves with its point, however wrong the network is."""
    first, last = (far[0] - near[0], far[1] - near[1]), (far[2] - near[2], far[3] - near[3])
    own, pixels, strides = (frame.scale_x, frame.scale_y), (1.0, 1.0), (frame.stride, frame.stride)
    ends_early = (far[2] > 0.0) & (far[2] * own[0] < x) & (far[3] > 0.0) & (far[3] * own[1] < y)
    stays = ends_early & _moves(last, own, 0.0, frame)
    are_distances = _seem_distances(near, far, stays & _moves(first, own, 0.0, frame))
    in_strides = _moves(last, strides, 1.0, frame) & _holds(far, frame.stride, x, y, frame)
    votes = (
        when(_moves(last, pixels, 1.0, frame) & _holds(far, 1.0, x, y, frame), POINT_PIXELS)
        | when(in_strides, POINT_STRIDES)
        | when(stays & _moves(first, own, 1.0, frame), POINT_CENTRE_SIZE)
        | when(are_distances & (frame.shift_x > 0.0), POINT_DISTANCES)
    )
    return when(~_moves(last, own, 1.0, frame), votes)


def _seem_distances(a: Box, b: Box, stay_in_place: Any) -> Any:
    """They are above 0, make no box, and differ no more between sides than between points."""
    total = (b[0] + b[1]) + (b[2] + b[3])
    spread = abs(b[0] - b[2]) + abs(b[1] - b[3])
    change = abs(b[0] - a[0]) + abs(b[1] - a[1]) + abs(b[2] - a[2]) + abs(b[3] - a[3])
    # Beside normalized points, a head's own few strides: all alike at first, and later far apart.
    are_raw = (total > 5.0) & (total < 40.0) & ((change < total * 0.02) | (change > total * 0.4))
    are_positive = (b[0] > 0.0) & (b[1] > 0.0) & (b[2] > 0.0) & (b[3] > 0.0)
    makes_no_box = _is_thinner(a, total * 0.005) | _is_thinner(b, total * 0.005)
    return (
        (stay_in_place | are_raw) & are_positive & makes_no_box & (spread < change + total * 0.01)
    )


def _moves(step: Any, scale: Any, share: Any, frame: Frame) -> Any:
    """Whether a step, once scaled, is about that share of the step between the two points."""
    dx, dy = step[0] * scale[0] - frame.shift_x * share, step[1] * scale[1] - frame.shift_y * share
    return (abs(dx) < frame.shift_x * 0.5) & (abs(dy) < frame.shift_y * 0.5)


def _holds(box: Box, scale: Any, x: Any, y: Any, frame: Frame) -> Any:
    starts = (box[0] * scale < x + frame.stride) & (box[1] * scale < y + frame.stride)
    return starts & (box[2] * scale > x - frame.stride) & (box[3] * scale > y - frame.stride)


def _is_thinner(box: Box, side: Any) -> Any:
    return (box[2] - box[0] < side) | (box[3] - box[1] < side)
