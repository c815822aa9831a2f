"""The types that rules work on, and the formulas that several of them use."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

from ..formulas import Box, is_finite
from ..outputs import is_probability

DYNAMIC_SUMMANDS = 10


class Selection(IntEnum):
    """Which points a box claims. One that several boxes claim goes as each kind says."""

    ALL = 0
    """Every candidate. The highest matching score among the claims wins."""
    ADAPTIVE = 1
    """On each level the `top_k` nearest points, if they are candidates and their overlap
    reaches the mean plus the deviation of all these. The highest overlap among the claims wins."""
    BEST = 2
    """The `top_k` candidates of highest matching score, which must not fall as the score rises.
    The highest overlap among all boxes whose candidate it is wins. A box keeps its `keep` best."""
    DYNAMIC = 3
    """As many as its ten highest overlaps with any box's candidates add up to, and at least one:
    by matching score, its own candidates first. The highest matching score among all boxes whose
    candidate it is wins."""


class Point(NamedTuple):
    x: Any
    y: Any
    stride: Any


class Pair(NamedTuple):
    """A box and a point. Under a static rule, the last three mean nothing."""

    box: Box
    point: Point
    overlap: Any
    score: Any  # The probability of the box's class.
    objectness: Any
    point_cost: Any


def to_pixels(xp: Any, box: Box, scale: Box) -> Box:
    return (
        _whole_if_nearly(xp, box[0] * scale[0]),
        _whole_if_nearly(xp, box[1] * scale[1]),
        _whole_if_nearly(xp, box[2] * scale[2]),
        _whole_if_nearly(xp, box[3] * scale[3]),
    )


def _whole_if_nearly(xp: Any, value: Any) -> Any:
    # Sides often run exactly through points, and the rounding of normalizing must not decide.
    quarter = xp.floor(value * 4.0 + 0.5) * 0.25
    slack = xp.maximum(value, 0.0 - value) * 2**-22
    return xp.where((value - quarter <= slack) & (quarter - value <= slack), quarter, value)


def scaled(_: Any, box: Box, scale: Box) -> Box:
    return box[0] * scale[0], box[1] * scale[1], box[2] * scale[2], box[3] * scale[3]


def probability(xp: Any, logit: Any) -> Any:
    """A logit that is not finite stays as it is, and so is no probability."""
    return xp.where(abs(logit) < math.inf, 1.0 / (1.0 + xp.exp(0.0 - logit)), logit)


def is_usable(predicted: Box, score: Any, objectness: Any) -> Any:
    return is_finite(predicted) & is_probability(score) & is_probability(objectness)


def margin(xp: Any, box: Box, point: Point) -> Any:
    """A point's least distance to a box's sides, positive inside."""
    across = xp.minimum(point.x - box[0], box[2] - point.x)
    return xp.minimum(across, xp.minimum(point.y - box[1], box[3] - point.y))


def from_centre(box: Box, point: Point) -> tuple[Any, Any]:
    return point.x - (box[0] + box[2]) * 0.5, point.y - (box[1] + box[3]) * 0.5


def nearness(box: Box, point: Point) -> Any:
    dx, dy = from_centre(box, point)
    return 0.0 - (dx * dx + dy * dy)


def around_centre(box: Box, half_width: Any, half_height: Any) -> Box:
    x, y = (box[0] + box[2]) * 0.5, (box[1] + box[3]) * 0.5
    return x - half_width, y - half_height, x + half_width, y + half_height


def is_central(box: Box, point: Point, radius: Any) -> Any:
    dx, dy = from_centre(box, point)
    limit = point.stride * radius
    return (dx < limit) & (0.0 - dx < limit) & (dy < limit) & (0.0 - dy < limit)


def centerness(xp: Any, box: Box, point: Point) -> Any:
    """1 at a box's centre, and 0 on and beyond its sides."""
    left, top, right, bottom = (
        point.x - box[0],
        point.y - box[1],
        box[2] - point.x,
        box[3] - point.y,
    )
    across = xp.maximum(0.0, xp.minimum(left, right)) / xp.maximum(left, right)
    return xp.sqrt(across * (xp.maximum(0.0, xp.minimum(top, bottom)) / xp.maximum(top, bottom)))


def adaptive_threshold(xp: Any, total: Any, squares: Any, count: Any) -> Any:
    """The mean plus the sample's deviation, from sums in float64."""
    mean = total / count
    return mean + xp.sqrt(xp.maximum(0.0, squares - mean * total) / xp.maximum(1.0, count - 1.0))


def is_in_view(box: Box, height: Any, width: Any) -> Any:
    """Whether a box reaches into an image. No point is forced for one that does not."""
    return (box[2] > 0.0) & (box[3] > 0.0) & (box[0] < width) & (box[1] < height)


def suits_level(box: Box, stride: Any) -> Any:
    """A forced point is on the last level for which this holds, or else on the first."""
    return (box[2] - box[0] >= stride * 8.0) | (box[3] - box[1] >= stride * 8.0)
