"""The named tuples that calls give back."""

from typing import NamedTuple

from .._arrays import Array
from .stored import public


@public
class Targets(NamedTuple):
    """What each anchor should predict. One image's targets have no B axis."""

    labels: Array
    """int32 (B, A): the box's label, 0 for background, -1 for ignored."""
    offsets: Array
    """float32 (B, A, 4): the encoded box, or 0."""
    matches: Array
    """int32 (B, A): the box's row, -1 for background, -2 for ignored."""


@public
class BoxTargets(NamedTuple):
    """What each point or query should predict, as boxes. One image's targets have no B axis."""

    labels: Array
    """int32 (B, A): the box's label, 0 for background, -1 for ignored."""
    boxes: Array
    """float32 (B, A, 4): the matched true box, or 0."""
    matches: Array
    """int32 (B, A): the box's row, -1 for background, -2 for ignored."""
    quality: Array
    """float32 (B, A): the rule's soft target, or 0."""


@public
class Detections(NamedTuple):
    """Each image's detections, best first, then zeros. One image's have no B axis."""

    boxes: Array
    """float32 (B, D, 4) corners, in the anchors' units."""
    scores: Array
    """(B, D), float64 if the scores were, else float32."""
    labels: Array
    """int32 (B, D), from 1 up."""
    counts: Array
    """int32 (B,): how many rows are detections."""
