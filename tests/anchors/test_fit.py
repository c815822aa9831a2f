import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox import anchors
from gpubox.anchors._levels import levels_of
from gpubox.anchors._search import Sample
from tests.support.kmeans import kmeans_anchors, share_passing


def small_boxes(seed, count=1500):
    rng = np.random.default_rng(seed)
    halves = np.exp(rng.normal(-3.4, 0.7, (count, 1)) + rng.normal(0, 0.2, (count, 2))).clip(0, 0.5)
    centres = halves + rng.random((count, 2)) * (1 - 2 * halves)
    return np.hstack([centres - halves, centres + halves]).astype("f")


def test_from_shapes():
    built = anchors.from_shapes((20, 32), (16,), [[(4, 8), (6, 2)]], pixels=True)
    assert (built.grids, built.per_cell) == (((2, 2),), (2,))
    assert built.boxes[[0, 1, 2, 7]].tolist() == [
        [6, 4, 10, 12], [5, 7, 11, 9], [22, 4, 26, 12], [21, 23, 27, 25],
    ]  # fmt: skip
    with pytest.raises(ValueError, match="for each of 2 strides"):
        anchors.from_shapes((20, 32), (8, 16), [[(4, 8)]])


@pytest.mark.parametrize(
    "built",
    [anchors.ssd300(), anchors.ssd_mobilenet300(), anchors.retinanet((96, 160))],
    ids=["ssd", "mobilenet", "retinanet"],
)
def test_the_nearest_cell_has_the_best_anchor(built):
    levels, boxes = levels_of(built.boxes), small_boxes(0, 200)
    assert [(level.cells[::-1], level.per_cell) for level in levels] == [
        *zip(built.grids, built.per_cell, strict=True)
    ]
    sample, start, best = Sample(boxes, levels), 0, []
    for index, level in enumerate(levels):
        cell = built.boxes[start : start + level.per_cell]
        best.append(sample.iou(index, cell[:, 2:] - cell[:, :2]).max(axis=0))
        start += level.per_cell * np.prod(level.cells)
    assert_allclose(np.max(best, axis=0), gpubox.box_iou(boxes, built).max(axis=1), atol=1e-4)
    assert levels_of(boxes) == []


def test_beats_kmeans_on_new_boxes_and_repeats_itself():
    fitted = anchors.fit(small_boxes(0), (192, 256), seed=4)
    assert (fitted.grids, fitted.per_cell) == (((24, 32), (12, 16), (6, 8)), (3, 3, 3))
    rivals = kmeans_anchors(small_boxes(0), (192, 256))
    held_out = small_boxes(1)
    assert share_passing(held_out, fitted) > max(share_passing(held_out, a) for a in rivals) + 0.02
    assert_array_equal(anchors.fit(small_boxes(0), (192, 256), seed=4), fitted)


def test_regular_boxes_get_their_exact_shapes():
    planted = anchors.from_shapes((64, 64), (8, 16), [[(5, 7)], [(14, 9), (6, 15)]], pixels=True)
    fitted = anchors.fit(planted.boxes / 64, (64, 64), (8, 16), (1, 2), threshold=0.9, pixels=True)
    assert gpubox.box_iou(planted, fitted).max(axis=1).min() > 0.9


def test_a_dataset_stretched_and_letterboxed():
    data = gpubox.Dataset.from_arrays([[[0, 0, 40, 40]]] * 3, [[1]] * 3, (80, 160), ["a"])
    for letterbox, shape in ((False, [16, 32]), (True, [16, 16])):
        box = anchors.fit(data, (64, 64), [16], 1, threshold=0.95, pixels=True, letterbox=letterbox)
        if letterbox:
            assert_allclose(box[0][2:] - box[0][:2], shape, rtol=0.05)
        else:
            assert share_passing(data.all_boxes() * 64, box) == 1


@pytest.mark.parametrize(
    ("boxes", "options", "message"),
    [
        ([[0, 0, 0, 0]], {}, "no boxes"),
        ([[10, 20, 50, 40]], {}, "in pixels"),
        ([[0.5, 0, 0.2, 1]], {}, "finite xyxy"),
        ([0, 0, 1], {}, r"\(N, 4\)"),
        ([[0, 0, 1, 1]], {"per_cell": (1, 2)}, "each of 3 strides"),
        ([[0, 0, 1, 1]], {"per_cell": 1000}, "limit is 64"),
        ([[0, 0, 1, 1]], {"strides": (0,)}, "strides"),
        ([[0, 0, 1, 1]], {"threshold": 1}, "threshold"),
        ([[0, 0, 1, 1]], {"letterbox": True}, "needs a Dataset"),
    ],
)
def test_refusals(boxes, options, message):
    with pytest.raises(ValueError, match=message):
        anchors.fit(boxes, (64, 64), **options)
