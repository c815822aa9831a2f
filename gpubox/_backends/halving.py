"""Suppression of many boxes in about N log N steps, from a backend's own for a few.

The better half goes first. Its survivors then suppress what they overlap in the other half,
which is cut up by class and place until each piece meets only a few of them.
"""

from collections.abc import Callable
from typing import NamedTuple

from .._arrays import Array, get_array_module


class Suppressor(NamedTuple):
    """All boxes are (N, 4), best first, and come with (N,) labels."""

    few: int
    suppress: Callable[[Array, Array], Array]
    """The indices of the survivors among at most `few` boxes."""
    pairs: int
    overlapping: Callable[[Array, Array], Array]
    """The (N, M) mask of IoUs over the threshold, with at most `pairs` elements."""

    def survivors(self, boxes: Array, labels: Array) -> Array:
        if len(boxes) <= self.few:
            return self.suppress(boxes, labels)
        xp, half = get_array_module(boxes), len(boxes) // 2
        kept = self.survivors(boxes[:half], labels[:half])
        suppressed = self._suppressed(boxes[kept], labels[kept], boxes[half:], labels[half:])
        rest = half + xp.flatnonzero(~suppressed)
        if not len(rest):
            return kept
        return xp.concatenate([kept, rest[self.survivors(boxes[rest], labels[rest])]])

    def _suppressed(self, kept: Array, kept_labels: Array, boxes: Array, labels: Array) -> Array:
        """Which of `boxes` a kept one suppresses."""
        xp = get_array_module(boxes)
        low, high, first, last = boxes.min(axis=0), boxes.max(axis=0), labels.min(), labels.max()
        apart = ((kept[:, :2] >= high[2:]) | (kept[:, 2:] <= low[:2])).any(axis=1)
        near = xp.flatnonzero(~(apart | (kept_labels < first) | (kept_labels > last)))
        kept, kept_labels, suppressed = kept[near], kept_labels[near], xp.zeros(len(boxes), bool)
        if len(kept) * len(boxes) <= self.pairs or len(boxes) == 1:
            if len(kept):
                same_class = kept_labels[:, None] == labels
                suppressed = (self.overlapping(kept, boxes) & same_class).any(axis=0)
            return suppressed

        centres = boxes[:, :2] + boxes[:, 2:]
        spread = centres.max(axis=0) - centres.min(axis=0)
        order = xp.argsort(labels if first < last else centres[:, int(spread[1] > spread[0])])
        for piece in order[: len(order) // 2], order[len(order) // 2 :]:
            suppressed[piece] = self._suppressed(kept, kept_labels, boxes[piece], labels[piece])
        return suppressed
