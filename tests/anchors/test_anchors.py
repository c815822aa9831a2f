"""The anchor presets and builders. torchvision's are compared bit for bit in `parity`."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpubox import anchors, convert_bboxes_to_center_size


def by_loops(grids, steps, cells, offset=0.5):
    return [
        [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
        for (rows, columns), (step_y, step_x), cell in zip(grids, steps, cells, strict=True)
        for y in (np.arange(rows) + offset) * step_y
        for x in (np.arange(columns) + offset) * step_x
        for w, h in cell
    ]


def caffe_cell(small, large, count):
    sides = [(small, small), (math.sqrt(small * large),) * 2]
    for root in math.sqrt(2), math.sqrt(3):
        sides += [(small * root, small / root), (small / root, small * root)]
    return sides[:count]


SSD300 = (38, 19, 10, 5, 3, 1), (8, 16, 32, 64, 100, 300), (4, 6, 6, 6, 4, 4)
SSD512 = (64, 32, 16, 8, 4, 2, 1), (8, 16, 32, 64, 128, 256, 512), (4, 6, 6, 6, 6, 4, 4)


@pytest.mark.parametrize(
    ("build", "layout", "ladder", "count"),
    [
        (anchors.ssd300, SSD300, (30, 60, 111, 162, 213, 264, 315), 8732),
        (lambda **k: anchors.ssd300("coco", **k), SSD300, (21, 45, 99, 153, 207, 261, 315), 8732),
        (anchors.ssd512, SSD512, (35, 76, 153, 230, 307, 384, 460, 537), 24564),
    ],
)
def test_caffe_presets(build, layout, ladder, count):
    grids, steps, per_cell = layout
    found = build(pixels=True)
    assert (len(found), found.per_cell) == (count, per_cell)
    assert found.grids == tuple((side, side) for side in grids)
    cells = list(map(caffe_cell, ladder, ladder[1:], per_cell))
    assert_allclose(found, by_loops(found.grids, [(s, s) for s in steps], cells), atol=1e-4)
    assert_allclose(build(), found.boxes / steps[-1], atol=1e-6)


def test_known_ssd300_anchors():
    assert_allclose(
        anchors.ssd300(pixels=True)[[0, 2, 8731]],
        [
            (-11, -11, 19, 19),
            (-17.213, -6.607, 25.213, 14.607),
            (56.662, -36.676, 243.338, 336.676),
        ],
        atol=1e-3,
    )


def test_ssd_mobilenet300():
    found = anchors.ssd_mobilenet300()
    assert (len(found), found.per_cell) == (1917, (3, 6, 6, 6, 6, 6))
    cx, _, w, h = convert_bboxes_to_center_size(found).T
    picked = [0, 1, 2, *range(1083, 1089), 1916]
    scales = [0.1, 0.2, 0.2, *[0.35] * 5, math.sqrt(0.35 * 0.5), math.sqrt(0.95)]
    assert_allclose(np.sqrt(w * h)[picked], scales, rtol=1e-5)
    assert_allclose((w / h)[picked], [1, 2, 0.5, 1, 2, 0.5, 3, 0.3333, 1, 1], rtol=1e-5)
    assert_allclose(cx[[0, 3, 1083]], [0.5 / 19, 1.5 / 19, 0.05], rtol=1e-5)


def test_builders_on_an_oblong_image():
    grids, steps = [(3, 5), (2, 2)], [(20, 20), (30, 50)]
    found = anchors.grid((60, 100, 3), grids, [(10, 20), 40], [(1, 4), (0.25,)], pixels=True)
    cells = [[(10, 10), (20, 20), (5, 20), (10, 40)], [(80, 20)]]
    assert_array_equal(found, by_loops(grids, steps, cells))
    in_unit = anchors.grid((60, 100), grids, [(10, 20), 40], [(1, 4), (0.25,)])
    assert_allclose(in_unit, found.boxes / [100, 60, 100, 60], atol=1e-6)

    found = anchors.ssd((60, 100), grids, [10, 20, 40], [(), (2,)], pixels=True)
    cells = [caffe_cell(10, 20, 2), caffe_cell(20, 40, 4)]
    assert_allclose(found, by_loops(grids, steps, cells), atol=1e-4)


def test_anchors_act_as_an_array():
    found = pickle.loads(pickle.dumps(anchors.ssdlite320()))
    assert np.asarray(found).dtype == np.float32
    assert found.shape == np.shape(found) == (3234, 4)
    assert not np.shares_memory(np.array(found), found.boxes)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: anchors.ssd300("imagenet"), "one of"),
        (lambda: anchors.retinanet((0, 5)), "above 0"),
        (lambda: anchors.ssd((9, 9), [3, 1], [2, 4], [2]), "3 numbers"),
        (lambda: anchors.grid((9, 9), [3, 1], [2]), "each of 2 grids"),
        (lambda: anchors.grid((9, 9), [3], [-2]), "above 0"),
        (lambda: anchors.grid((9, 9), [0], [2]), "at least 1"),
        (lambda: anchors.grid((9, 9), [], []), "at least one grid"),
        (lambda: anchors.grid((9, 9), [3], [2], [[1], [2]]), "one for each"),
        (lambda: anchors.grid((9, 9), [3], [2], steps=[1, 2]), "steps"),
        (lambda: anchors.grid((9, 9), [10**6], [2]), "too many"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()
