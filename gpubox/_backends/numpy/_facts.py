"""The facts that the input checks go by."""

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ._iou import PAIRS_PER_CHUNK


@np.errstate(all="ignore")
def flag_boxes(boxes: Array, labels: Array) -> int:
    return int(np.bitwise_or.reduce(formulas.flags(boxes.T, labels.T), axis=None))


def find_stranded(anchors: Array, boxes: Array) -> int:
    rows = boxes.reshape(-1, 4)
    unsettled = np.flatnonzero(formulas.is_valid_box(rows.T))
    stop = anchors.shape[1]
    while stop > 0 and len(unsettled):  # Backwards, since the large anchors come last.
        start = max(stop - 1 - PAIRS_PER_CHUNK // len(unsettled), 0)
        overlap = formulas.intersection(np, rows[unsettled].T[..., None], anchors[:, start:stop])
        unsettled, stop = unsettled[~overlap.any(axis=1)], start
    return int(unsettled[0]) if len(unsettled) else -1
