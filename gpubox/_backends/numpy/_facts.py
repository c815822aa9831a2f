"""The facts that the input checks go by."""

from operator import mul

import numpy as np

from ..._arrays import Array
from ..._core import formulas, traits
from ._iou import PAIRS_PER_CHUNK


@np.errstate(all="ignore")
def box_traits(boxes: Array, labels: Array, classes: int, view: formulas.Box) -> int:
    return int(
        np.bitwise_or.reduce(traits.box_traits(mul, boxes.T, labels.T, classes, view), axis=None)
    )


@np.errstate(all="ignore")
def typical_traits(boxes: Array, points: Array, scores: Array, frame: traits.Frame) -> int:
    each = traits.prediction_traits(
        mul, boxes[0].T, boxes[1].T, points[0], points[1], scores, frame
    )
    bits = 1 << np.arange(traits.VOTES)
    votes = np.count_nonzero(each[:, None] & bits, axis=0)
    typical = bits[traits.is_typical(votes, votes[0])].sum()
    return int(typical | np.bitwise_or.reduce(each) & traits.NO_PROBABILITY)


def find_stranded(anchors: Array, boxes: Array) -> int:
    rows = boxes.reshape(-1, 4)
    stranded = np.flatnonzero(formulas.is_valid_box(rows.T))
    stop = anchors.shape[1]
    while stop > 0 and len(stranded):  # Backwards, since the large anchors come last.
        start = max(stop - 1 - PAIRS_PER_CHUNK // len(stranded), 0)
        overlap = formulas.intersection(np, rows[stranded].T[..., None], anchors[:, start:stop])
        stranded, stop = stranded[~overlap.any(axis=1)], start
    return int(stranded[0]) if len(stranded) else -1
