"""Under the default rule, a small box's anchor is the nearest of those that fit it equally."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox
from gpubox import anchors as presets

# A builder, its image's (height, width), the finest stride, and the largest side of a tiny box.
LAYOUTS = {
    "ssd300": (presets.ssd300, (300, 300), 8, 10),
    "retinanet": (partial(presets.retinanet, (800, 1344)), (800, 1344), 8, 12),
    "two squares": (partial(presets.grid, (96, 128), [(24, 32)], [(22, 42)]), (96, 128), 4, 10),
    "fine": (partial(presets.grid, (160, 2000), [(40, 500)], [12], (0.5, 1, 2)), (160, 2000), 4, 4),
}


def tiny_boxes(rng, shape, largest, whole, count=500):
    sides = rng.uniform(2, largest, (count, 2))
    starts = rng.uniform(20, np.subtract(shape[::-1], 60), (count, 2))
    boxes = np.hstack([starts, starts + sides])
    return (boxes.round() if whole else boxes).astype("f4")


def anchor_of_each(anchors, boxes):
    assign = gpubox.Assigner(anchors, threshold=1)
    return np.concatenate([assign(part[:, None]).matches.argmax(1) for part in np.split(boxes, 25)])


def centres(boxes):
    return (boxes[:, :2] + boxes[:, 2:]) / 2


@pytest.mark.parametrize("scale", [1, 300])
def test_a_box_on_a_cells_centre_gets_that_cell(backend, scale):
    anchors = presets.ssd300(pixels=scale == 1)
    targets = gpubox.Assigner(anchors, backend=backend)(np.float32([[146, 146, 150, 150]]) / scale)
    assert (anchors[targets.matches >= 0] * scale).round(3).tolist() == [[133, 133, 163, 163]]


def test_of_two_equal_boxes_the_nearer_gets_the_anchor(backend):
    boxes = np.float32([[0.11, 0.11, 0.21, 0.21], [0.43, 0.43, 0.53, 0.53]])
    assert gpubox.Assigner([[0, 0, 1, 1]], backend=backend)(boxes).matches.tolist() == [1]


def test_a_better_iou_still_beats_a_nearer_centre(backend):
    anchors = [[0, 0, 100.1, 100], [20, 20, 120, 120]]
    matches = gpubox.Assigner(anchors, backend=backend)([[48, 48, 52, 52]]).matches
    assert matches.tolist() == [-1, 0]


@pytest.mark.parametrize("whole", [False, True], ids=["any corners", "whole pixels"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_rounding_does_not_decide(layout, whole):
    build, shape, stride, largest = LAYOUTS[layout]
    rng, in_pixels, in_unit = np.random.default_rng(0), build(pixels=True), build()
    boxes = tiny_boxes(rng, shape, largest, whole)
    shift = np.tile(rng.integers(1, 24 // stride + 1, (len(boxes), 2)) * stride, 2).astype("f4")
    chosen = anchor_of_each(in_pixels, boxes)
    assert abs(centres(in_pixels[chosen]) - centres(boxes)).max() < stride / 2 + 0.3

    normalized = partial(gpubox.normalize_bboxes, image_shape=shape)
    assert (anchor_of_each(in_unit, normalized(boxes)) == chosen).mean() >= 0.99
    for anchors, convert in (in_pixels, np.asarray), (in_unit, normalized):
        before, after = (anchor_of_each(anchors, convert(x)) for x in (boxes, boxes + shift))
        follows = abs(in_pixels[after] - in_pixels[before] - shift).max(1) < 0.01
        assert follows.mean() >= 0.99


@pytest.mark.parametrize("backend", ["numba", "cuda"], indirect=True)
def test_backends_agree_on_a_crowd_of_equal_tiny_boxes(backend):
    starts = np.random.default_rng(1).integers(130, 170, (150, 2))
    boxes = np.hstack([starts, starts + 4]).astype("f4") / 300
    found, expected = (
        gpubox.Assigner(presets.ssd300(), backend=name)(boxes) for name in (backend, "numpy")
    )
    assert_array_equal(found.matches, expected.matches)
    assert set(found.matches) == set(range(-1, 150))


def test_boxes_whose_ious_are_denormal_take_no_anchor_from_a_real_one(backend):
    assign = gpubox.Assigner([[0, 0, 10, 10], [0, 0, 20, 20]], backend=backend)
    assert assign(np.float32([[0, 0, 1e-21, 1e-21]] * 2 + [[1, 1, 9, 9]])).matches[0] == 2
