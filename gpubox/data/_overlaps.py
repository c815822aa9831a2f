"""The ground-truth box that each detection overlaps most, without comparing every pair.

A detection can reach the threshold only with a box whose top left corner is near its own. So the
boxes of a group are cut into strips by `y1`, each strip is sorted by `x1`, and a detection looks at
one run of each strip in its search window.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]
Integers = NDArray[np.intp]

NO_BOX = -1
_PAIRS_AT_ONCE = 2**15


def best_overlaps(
    found: Boxes, found_groups: Integers, gt: Boxes, gt_groups: Integers, threshold: float
) -> Integers:
    """For each found box, the first row of its group with the highest IoU, or `NO_BOX` if that
    is under `threshold`."""
    best_iou = np.full(len(found), threshold)
    best = np.full(len(found), len(gt))
    for detections, rows in _near_pairs(found, found_groups, gt, gt_groups, threshold):
        iou = _iou(found[detections], gt[rows])
        before = best_iou[detections]
        best[detections[iou > before]] = len(gt)
        np.maximum.at(best_iou, detections, iou)
        winners = iou == best_iou[detections]
        np.minimum.at(best, detections[winners], rows[winners])
    return np.where(best < len(gt), best, NO_BOX)


def _iou(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """In float64 and with the development kit's steps, where `box_iou` would round."""
    width, height = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).T
    shared = width * height
    area_a, area_b = ((box[:, 2] - box[:, 0]) * (box[:, 3] - box[:, 1]) for box in (a, b))
    return np.divide(shared, area_a + area_b - shared, out=np.zeros(len(a)), where=shared > 0)


def _near_pairs(
    found: Boxes, found_groups: Integers, gt: Boxes, gt_groups: Integers, threshold: float
) -> Iterator[tuple[Integers, Integers]]:
    """Rows of `found` and of `gt`, among them every pair that reaches the threshold."""
    (asking,) = np.isin(found_groups, gt_groups).nonzero()
    corner = found[asking, :2]
    sides = found[asking, 2:] - corner
    # A match is at most 1 / threshold times as wide or high. The rest is room for rounding.
    low, high = corner - sides * (1.001 / threshold - 1), corner + sides * (1.001 - threshold)

    by_y = _Runs(gt_groups, gt[:, 1])
    _, firsts, counts = np.unique(gt_groups[by_y.order], return_index=True, return_counts=True)
    place_in_group = np.arange(len(gt)) - np.repeat(firsts, counts)
    strip_size = np.repeat(np.sqrt(counts).astype(np.intp) + 8, counts)
    strips = np.cumsum(place_in_group % strip_size == 0)
    by_x = _Runs(strips, gt[by_y.order, 0])

    start, stop = by_y.between(found_groups[asking], low[:, 1], high[:, 1])
    (near,) = (start < stop).nonzero()
    for owners, strip in _spread(strips[start[near]], strips[stop[near] - 1] + 1):
        askers = near[owners]
        for runs, places in _spread(*by_x.between(strip, low[askers, 0], high[askers, 0])):
            yield asking[askers[runs]], by_y.order[by_x.order[places]]


class _Runs:
    """Rows in the order of their group, then their value."""

    def __init__(self, groups: Integers, values: NDArray[np.float64]) -> None:
        self._values = np.sort(values)
        keys = self._keys(groups, values)
        self.order = np.argsort(keys)
        self._sorted_keys = keys[self.order]

    def _keys(self, groups: Integers, values: NDArray[np.float64]) -> Integers:
        return groups * (len(self._values) + 1) + np.searchsorted(self._values, values)

    def between(
        self, groups: Integers, low: NDArray[np.float64], high: NDArray[np.float64]
    ) -> tuple[Integers, Integers]:
        """Where in `order` each group's values from `low` up to `high` start and stop."""
        start, stop = (self._sorted_keys.searchsorted(self._keys(groups, v)) for v in (low, high))
        return start, stop


def _spread(starts: Integers, stops: Integers) -> Iterator[tuple[Integers, Integers]]:
    """Every number of every range, after the index of its range, a limited amount at a time."""
    counts = stops - starts
    ends = np.cumsum(counts)
    first = 0
    while first < len(counts):
        done = ends[first] - counts[first]
        last = max(first + 1, int(ends.searchsorted(done + _PAIRS_AT_ONCE, "right")))
        ranges = np.repeat(np.arange(first, last), counts[first:last])
        yield ranges, np.arange(done, ends[last - 1]) - ends[ranges] + stops[ranges]
        first = last
