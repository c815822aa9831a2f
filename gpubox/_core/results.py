"""The named tuples that calls give back."""

from typing import Generic, NamedTuple

from .stored import public
from .types import Array_co


@public
class Targets(NamedTuple, Generic[Array_co]):
    """What each anchor should predict. One image's targets have no B axis."""

    labels: Array_co
    """int32 (B, A): the box's label, 0 for background, -1 for ignored."""
    offsets: Array_co
    """float32 (B, A, 4): the encoded box, or 0."""
    matches: Array_co
    """int32 (B, A): the box's row, -1 for background, -2 for ignored."""


@public
class BoxTargets(NamedTuple, Generic[Array_co]):
    """What each point or query should predict, as boxes. One image's targets have no B axis."""

    labels: Array_co
    """int32 (B, A): the box's label, 0 for background, -1 for ignored."""
    boxes: Array_co
    """float32 (B, A, 4): the matched ground-truth box, or 0."""
    matches: Array_co
    """int32 (B, A): the box's row, -1 for background, -2 for ignored."""
    quality: Array_co
    """float32 (B, A): the rule's soft target, or 0."""


@public
class Detections(NamedTuple, Generic[Array_co]):
    """Each image's detections, best first, then zeros. One image's have no B axis."""

    boxes: Array_co
    """float32 (B, D, 4) xyxy, in the anchors' units."""
    scores: Array_co
    """(B, D), float64 if the scores were, else float32."""
    labels: Array_co
    """int32 (B, D), from 1 up."""
    counts: Array_co
    """int32 (B,): how many rows are detections."""
