import tracemalloc

import numpy as np
import pytest

from gpubox.data import _overlaps
from gpubox.data._overlaps import NO_BOX, best_overlaps


def scattered(rng, count, extent, largest):
    corners = rng.integers(0, extent, (count, 2))
    return np.hstack([corners, corners + rng.integers(1, largest, (count, 2))]).astype(float)


@pytest.mark.parametrize("threshold", [0.01, 0.25, 0.5, 1])
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_comparing_every_pair(monkeypatch, seed, threshold):
    monkeypatch.setattr(_overlaps, "_PAIRS_AT_ONCE", 50)
    rng = np.random.default_rng(seed)
    found, truth = scattered(rng, 400, 12, 9), scattered(rng, 300, 12, 9)
    found_groups, true_groups = rng.integers(0, 4, 400), rng.integers(0, 3, 300)

    a, b = found[:, None], truth
    shared = (np.minimum(a, b)[..., 2:] - np.maximum(a, b)[..., :2]).clip(0).prod(axis=-1)
    areas = sum((box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (a, b))
    iou = shared / (areas - shared) * (found_groups[:, None] == true_groups)
    expected = np.where(iou.max(axis=1) >= threshold, iou.argmax(axis=1), NO_BOX)
    assert (best_overlaps(found, found_groups, truth, true_groups, threshold) == expected).all()


def test_work_and_memory_grow_with_the_boxes(monkeypatch):
    pairs, iou = [], _overlaps._iou
    monkeypatch.setattr(_overlaps, "_iou", lambda a, b: pairs.append(len(a)) or iou(a, b))
    for count in (10_000, 100_000):
        pairs.clear()
        boxes = scattered(np.random.default_rng(0), count, int(30 * count**0.5), 30)
        groups = np.zeros(count, np.intp)
        tracemalloc.start()
        best = best_overlaps(boxes, groups, boxes, groups, 0.5)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (boxes[best] == boxes).all()
        assert sum(pairs) < 4 * count
        assert peak < 800 * count
