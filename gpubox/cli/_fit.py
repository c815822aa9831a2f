"""How well a set of anchors serves a set of boxes."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import Assigner, box_iou
from ..data import Dataset
from ._options import batches

_IOUS_PER_CHUNK = 2**20


class Outcome(IntEnum):
    """What a box gets from assignment."""

    OVER_THRESHOLD = 0  # at least one anchor that passes the threshold
    FORCED_ONLY = 1
    UNMATCHED = 2

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


class Matches(NamedTuple):
    """The positive anchors of a batch, and what became of its boxes."""

    anchors: NDArray[np.intp]  # (P,), image by image
    forced: NDArray[np.bool_]  # (P,)
    outcomes: NDArray[np.int8]  # (B, G)


class Fit(NamedTuple):
    """An entry for each box of a dataset."""

    labels: NDArray[np.int32]
    sides: NDArray[np.float32]  # width and height, in 0..1
    best_iou: NDArray[np.float32]
    outcomes: NDArray[np.int8]


class Judge:
    """Tells threshold matches from forced ones, by assigning with and without the force rule."""

    def __init__(self, assign: Assigner) -> None:
        self._assign = assign
        self._unforced = Assigner(
            assign.anchors, threshold=assign.threshold, inclusive=assign.inclusive, force=None
        )

    def __call__(self, boxes: NDArray[np.float32]) -> Matches:
        matches = self._assign(boxes).matches
        images, anchors = np.divmod(np.flatnonzero(matches >= 0), matches.shape[1])
        rows = matches[images, anchors]
        forced = self._unforced(boxes).matches[images, anchors] != rows

        outcomes = np.full(boxes.shape[:2], Outcome.UNMATCHED, np.int8)
        outcomes[images, rows] = Outcome.FORCED_ONLY
        outcomes[images[~forced], rows[~forced]] = Outcome.OVER_THRESHOLD
        return Matches(anchors, forced, outcomes)


def measure_fit(data: Dataset, assign: Assigner) -> Fit:
    """Assign every image, and keep what became of each box."""
    judge = Judge(assign)
    parts = []
    for images in batches(data, assign):
        padded, labels = data.batch(images)
        real = labels > 0
        boxes = padded[real]
        best_iou = _best_iou(boxes, assign.anchors)
        parts.append(Fit(labels[real], sides(boxes), best_iou, judge(padded).outcomes[real]))
    return Fit(*map(np.concatenate, zip(*parts, strict=True)))


def sides(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Width and height of `(N, 4)` corners."""
    return boxes[:, 2:] - boxes[:, :2]


def sizes(box_sides: NDArray[np.float32]) -> NDArray[np.float32]:
    """The side of the square with the same area."""
    return np.sqrt(box_sides.prod(axis=1))


def _best_iou(boxes: NDArray[np.float32], anchors: NDArray[np.float32]) -> NDArray[np.float32]:
    best = np.empty(len(boxes), np.float32)
    step = max(1, _IOUS_PER_CHUNK // len(anchors))
    for start in range(0, len(boxes), step):
        best[start : start + step] = box_iou(boxes[start : start + step], anchors).max(axis=1)
    return best
