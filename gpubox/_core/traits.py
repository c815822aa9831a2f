"""Formulas for what the input checks go by: the traits of a row, as a set of bits.

One row of ground truth with a bad trait is a fault. A network gives wild boxes too, so its outputs
only *vote*, and what counts is typical of a sample. Each vote needs a likeness to one particular
slip, which noise of any size and a bias in any direction do not have.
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


def box_traits(box: Box, label: Any, classes: Any, view: Box) -> Any:
    x1, y1, x2, y2 = box
    is_in_view = (x2 > view[0]) & (y2 > view[1]) & (x1 < view[2]) & (y1 < view[3])
    return (
        NOT_FINITE * ~is_finite(box)
        | INVERTED * is_inverted(box)
        | is_valid_box(box)
        * (
            VALID
            | BAD_LABEL * ((label < 1) | (label > LABEL_LIMIT))
            | NO_COLUMN * (label > classes)
            | OVER_FOUR * ((x2 - x1 > UNIT_LIMIT) | (y2 - y1 > UNIT_LIMIT))
            | OUTSIDE_UNIT * ~_is_in_unit(box)
            | OUT_OF_VIEW * ~is_in_view
        )
    )


def size_traits(height: Any, width: Any, input_height: Any, input_width: Any) -> Any:
    return (
        VALID
        | BAD_SIZE * ~((height > 0.0) & (height < math.inf) & (width > 0.0) & (width < math.inf))
        | OVER_FOUR * ((height > UNIT_LIMIT) | (width > UNIT_LIMIT))
        | BEYOND_INPUT * ((height > input_height * 1.001) | (width > input_width * 1.001))
    )


def prediction_traits(near: Box, far: Box, x: Any, y: Any, scores: Any, frame: Frame) -> Any:
    """Of a pair of predictions. The far one has its point at `x, y`, and `scores` are two of its
    own: any, and the last."""
    is_padding = (far[2] == far[0]) & (far[2] <= 0.0)
    is_large = (far[0] + far[2] > 2 * UNIT_LIMIT) & (far[1] + far[3] > 2 * UNIT_LIMIT)
    is_large = is_large & ((far[2] > PIXELS_FROM) | (far[3] > PIXELS_FROM))
    return (is_finite(far) & ~is_padding) * (
        VOTER
        | NORMALIZED * _is_in_unit(far)
        | PIXELS * (is_large & is_valid_box(far))
        | CENTRE_SIZE * _seems_centre_size(near, far)
        | _point_traits(near, far, x, y, frame)
        | PROBABILITY * ((scores[0] > 0.0) & (scores[0] < 1.0))
        | NO_PROBABILITY * (is_misread(scores[0]) | is_misread(scores[1]))
        | NO_OBJECT_LAST * (scores[1] > 0.75)
    )


def is_typical(votes: Any, voters: Any) -> Any:
    """Whether a majority is a standard deviation beyond what tossed coins would give."""
    lead = 2 * votes - voters
    return (lead > 0) & (lead * lead >= voters)


def _is_in_unit(box: Box) -> Any:
    middle, half = (UNIT_START + UNIT_END) / 2, (UNIT_END - UNIT_START) / 2
    starts = (abs(box[0] - middle) <= half) & (abs(box[1] - middle) <= half)
    return starts & (abs(box[2] - middle) <= half) & (abs(box[3] - middle) <= half)


def _seems_centre_size(a: Box, b: Box) -> Any:
    """Unlike far corners, sizes do not move with centres. They are far smaller, or all alike."""
    dx, dy, dw, dh = b[0] - a[0], b[1] - a[1], b[2] - a[2], b[3] - a[3]
    moved, centre = abs(dx) + abs(dy), b[0] + b[1]
    is_small = (b[2] + b[3] < centre * 0.75) & (abs(dw - dx) + abs(dh - dy) > moved * 0.5)
    are_alike = (abs(dw) + abs(dh) < moved * 0.125) & (is_inverted(a) | is_inverted(b))
    return (b[2] > 0.0) & (b[3] > 0.0) & (moved > centre * 0.1) & (is_small | are_alike)


def _point_traits(near: Box, far: Box, x: Any, y: Any, frame: Frame) -> Any:
    """The far corner of an xyxy box moves with its point, however wrong the network is."""
    first, last = (far[0] - near[0], far[1] - near[1]), (far[2] - near[2], far[3] - near[3])
    own, pixels, strides = (frame.scale_x, frame.scale_y), (1.0, 1.0), (frame.stride, frame.stride)
    ends_early = (far[2] > 0.0) & (far[2] * own[0] < x) & (far[3] > 0.0) & (far[3] * own[1] < y)
    stays, total = ends_early & _moves(last, own, 0.0, frame), (far[0] + far[1]) + (far[2] + far[3])
    # Distances are in the points' units, or as a head gives them: a few strides each.
    are_distances = (stays & _moves(first, own, 0.0, frame)) | ((total > 8.0) & (total < 40.0))
    return ~_moves(last, own, 1.0, frame) * (
        POINT_PIXELS * (_moves(last, pixels, 1.0, frame) & _holds(far, 1.0, x, y, frame))
        | POINT_STRIDES * (_moves(last, strides, 1.0, frame) & _holds(far, strides[0], x, y, frame))
        | POINT_CENTRE_SIZE * (stays & _moves(first, own, 1.0, frame))
        | POINT_DISTANCES
        * (are_distances & _seem_distances(near, far, total) & (frame.shift_x > 0.0))
    )


def _seem_distances(a: Box, b: Box, total: Any) -> Any:
    """They are above 0, make no box, and differ no more between sides than between points."""
    are_positive = (b[0] > 0.0) & (b[1] > 0.0) & (b[2] > 0.0) & (b[3] > 0.0)
    makes_no_box = _is_thinner(a, total * 0.005) | _is_thinner(b, total * 0.005)
    spread = (abs(b[0] - b[2]) + abs(b[1] - b[3])) * 2.0
    change = abs(b[0] - a[0]) + abs(b[1] - a[1]) + abs(b[2] - a[2]) + abs(b[3] - a[3])
    return are_positive & makes_no_box & (spread < change * 2.0 + total * 0.02)


def _moves(step: Any, scale: Any, share: Any, frame: Frame) -> Any:
    """Whether a step, once scaled, is about that share of the step between the two points."""
    dx, dy = step[0] * scale[0] - frame.shift_x * share, step[1] * scale[1] - frame.shift_y * share
    return (abs(dx) < frame.shift_x * 0.5) & (abs(dy) < frame.shift_y * 0.5)


def _holds(box: Box, scale: Any, x: Any, y: Any, frame: Frame) -> Any:
    starts = (box[0] * scale < x + frame.stride) & (box[1] * scale < y + frame.stride)
    return starts & (box[2] * scale > x - frame.stride) & (box[3] * scale > y - frame.stride)


def _is_thinner(box: Box, side: Any) -> Any:
    return (box[2] - box[0] < side) | (box[3] - box[1] < side)
