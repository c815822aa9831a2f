"""The arithmetic of single boxes, written once for every library and backend.

A box is a tuple of four coordinates. A coordinate may be an array of any library, a vector of lanes
inside a Numba kernel, or a term of CUDA C; `xp` is the array API namespace that works on it. Numba
compiles these very functions, and CUDA sources are written from them, so they keep to arithmetic,
tuples and `xp` calls.
"""

import math
from typing import Any

import numpy as np

Box = tuple[Any, Any, Any, Any]

COORDINATE_LIMIT = np.float32(1e18)  # Areas and squared distances stay finite in float32.
UNIT_LIMIT = 4  # A longer side, or a corner further out, cannot be normalized.
LABEL_LIMIT = 2**31 - 1
EDGE = 1 - 2**-18  # A centre this far along a side counts as on the image's edge.
MAX_LOG_SCALE = math.log(62.5)


def area(box: Box) -> Any:
    return (box[2] - box[0]) * (box[3] - box[1])


def overlap_sides(xp: Any, a: Box, b: Box) -> tuple[Any, Any]:
    width = xp.minimum(a[2], b[2]) - xp.maximum(a[0], b[0])
    height = xp.minimum(a[3], b[3]) - xp.maximum(a[1], b[1])
    return xp.maximum(0.0, width), xp.maximum(0.0, height)


def intersection(xp: Any, a: Box, b: Box) -> Any:
    width, height = overlap_sides(xp, a, b)
    return width * height


def hull_sides(xp: Any, a: Box, b: Box) -> tuple[Any, Any]:
    return (
        xp.maximum(a[2], b[2]) - xp.minimum(a[0], b[0]),
        xp.maximum(a[3], b[3]) - xp.minimum(a[1], b[1]),
    )


def safe_divide(xp: Any, part: Any, whole: Any) -> Any:
    """`part / whole`, with a finite value and gradient where both are 0."""
    return part / xp.where(whole <= 0.0, 1.0, whole)


def iou_of_areas(xp: Any, inter: Any, area_a: Any, area_b: Any) -> Any:
    return safe_divide(xp, inter, (area_a + area_b) - inter)


def iou(xp: Any, a: Box, b: Box) -> Any:
    return iou_of_areas(xp, intersection(xp, a, b), area(a), area(b))


def iof(xp: Any, a: Box, b: Box) -> Any:
    return safe_divide(xp, intersection(xp, a, b), area(a))


def giou(xp: Any, a: Box, b: Box) -> Any:
    inter = intersection(xp, a, b)
    union = (area(a) + area(b)) - inter
    width, height = hull_sides(xp, a, b)
    hull = width * height
    return safe_divide(xp, inter, union) - safe_divide(xp, hull - union, hull)


def centre_shift(a: Box, b: Box) -> tuple[Any, Any]:
    # Subtracting before adding keeps the digits of small boxes far from the origin.
    return ((a[0] - b[0]) + (a[2] - b[2])) * 0.5, ((a[1] - b[1]) + (a[3] - b[3])) * 0.5


def diou(xp: Any, a: Box, b: Box) -> Any:
    dx, dy = centre_shift(a, b)
    width, height = hull_sides(xp, a, b)
    return iou(xp, a, b) - safe_divide(xp, dx * dx + dy * dy, width * width + height * height)


def aspect_angle(xp: Any, box: Box) -> Any:
    width, height = box[2] - box[0], box[3] - box[1]
    return xp.atan2(width, xp.where((width == 0.0) & (height == 0.0), 1.0, height))


def ciou_from_angles(xp: Any, a: Box, b: Box, angle_a: Any, angle_b: Any) -> Any:
    mismatch = (angle_a - angle_b) * (angle_a - angle_b) * (4 / (math.pi * math.pi))
    return diou(xp, a, b) - mismatch * safe_divide(xp, mismatch, (1.0 - iou(xp, a, b)) + mismatch)


def ciou(xp: Any, a: Box, b: Box) -> Any:
    return ciou_from_angles(xp, a, b, aspect_angle(xp, a), aspect_angle(xp, b))


IOU_KINDS = {"iou": iou, "giou": giou, "diou": diou, "ciou": ciou, "iof": iof}


def is_padding(box: Box) -> Any:
    return (box[2] == box[0]) | (box[3] == box[1])


def choose(xp: Any, condition: Any, a: Box, b: Box) -> Box:
    return (
        xp.where(condition, a[0], b[0]),
        xp.where(condition, a[1], b[1]),
        xp.where(condition, a[2], b[2]),
        xp.where(condition, a[3], b[3]),
    )


def encode(xp: Any, box: Box, anchor: Box, variances: Box) -> Box:
    """The offsets of a box that is not padding."""
    width, height = anchor[2] - anchor[0], anchor[3] - anchor[1]
    dx, dy = centre_shift(box, anchor)
    return (
        dx / width / variances[0],
        dy / height / variances[1],
        xp.log((box[2] - box[0]) / width) / variances[2],
        xp.log((box[3] - box[1]) / height) / variances[3],
    )


def encode_padded(xp: Any, box: Box, anchor: Box, variances: Box) -> Box:
    # A box encodes to 0 against itself, and unlike a masked logarithm has a finite gradient.
    padding, unit = is_padding(box), (0.0, 0.0, 1.0, 1.0)
    # Without an area, an inverted anchor cannot cancel the signs of an inverted box.
    anchor = (
        anchor[0],
        anchor[1],
        xp.maximum(anchor[0], anchor[2]),
        xp.maximum(anchor[1], anchor[3]),
    )
    return encode(xp, choose(xp, padding, unit, box), choose(xp, padding, unit, anchor), variances)


def decode(xp: Any, offsets: Box, anchor: Box, variances: Box) -> Box:
    width, height = anchor[2] - anchor[0], anchor[3] - anchor[1]
    cx = anchor[0] + (offsets[0] * variances[0] + 0.5) * width
    cy = anchor[1] + (offsets[1] * variances[1] + 0.5) * height
    half_width = xp.exp(xp.minimum(MAX_LOG_SCALE, offsets[2] * variances[2])) * width * 0.5
    half_height = xp.exp(xp.minimum(MAX_LOG_SCALE, offsets[3] * variances[3])) * height * 0.5
    return cx - half_width, cy - half_height, cx + half_width, cy + half_height


def clip(xp: Any, box: Box, window: Box) -> Box:
    return (
        xp.minimum(window[2], xp.maximum(window[0], box[0])),
        xp.minimum(window[3], xp.maximum(window[1], box[1])),
        xp.minimum(window[2], xp.maximum(window[0], box[2])),
        xp.minimum(window[3], xp.maximum(window[1], box[3])),
    )


def is_finite(box: Box) -> Any:
    return (
        (abs(box[0]) <= COORDINATE_LIMIT)
        & (abs(box[1]) <= COORDINATE_LIMIT)
        & (abs(box[2]) <= COORDINATE_LIMIT)
        & (abs(box[3]) <= COORDINATE_LIMIT)
    )


def is_valid_box(box: Box) -> Any:
    return is_finite(box) & (box[2] > box[0]) & (box[3] > box[1])


def is_valid_gt(box: Box, label: Any) -> Any:
    """Whether assignment sees this row. Every other row is padding to it."""
    return is_valid_box(box) & (label >= 1) & (label <= LABEL_LIMIT)


def is_centred_within(anchor: Box, height: Any, width: Any) -> Any:
    """Whether an anchor lies in an image's valid part. On the edge, give or take rounding, no."""
    edge = 2 * EDGE
    return (anchor[0] + anchor[2] < width * edge) & (anchor[1] + anchor[3] < height * edge)


def is_mostly_inside(xp: Any, anchor: Box, region: Box) -> Any:
    return iof(xp, anchor, region) > 0.5


def rank_key(xp: Any, bits: Any, infinity: Any, greatest: Any) -> Any:
    """From a float's bits, an integer that orders as it ranks: NaN on top, -0.0 level with 0.0.

    `infinity` is the bits of that number, and `greatest` the greatest integer of their size. No
    key is the least integer.
    """
    magnitude = bits & greatest
    return xp.where(magnitude > infinity, greatest, xp.where(bits < 0, 0 - magnitude, magnitude))


def unfused(xp: Any, product: Any) -> Any:
    """`product`, hidden from a compiler that would fuse it into a sum and skip its rounding."""
    return xp.where(product == product, product, math.nan)


def unfused_iou(xp: Any, a: Box, b: Box) -> Any:
    """The kernels' bits, even from XLA, which fuses multiplications into additions."""
    return iou_of_areas(xp, *(unfused(xp, x) for x in (intersection(xp, a, b), area(a), area(b))))


def negative_quota(xp: Any, wanted: Any, at_least: Any, negatives: Any) -> Any:
    """Its whole part is how many negatives to mine. `wanted` is the ratio times the positives."""
    return xp.minimum(negatives, xp.maximum(at_least, wanted + 1e-6))
