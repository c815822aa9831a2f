"""The IoU matrix, of every kind."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpubox

from . import peers
from .contenders import FLOOR, OURS, enter
from .workloads import boxes


def powerboxes(dtype):
    from powerboxes import iou_distance, parallel_iou_distance

    def convert(*pair):
        return [array.astype(dtype) for array in pair]

    return {"powerboxes": (convert, iou_distance), "threads": (convert, parallel_iou_distance)}


def cython_bbox():
    from cython_bbox import bbox_overlaps

    # It counts both end pixels, so its boxes are given one smaller.
    return lambda *pair: [array.astype("f8") - (0, 0, 1, 1) for array in pair], bbox_overlaps


RIVALS = {
    "powerboxes": lambda: powerboxes("f4")["powerboxes"],
    "powerboxes, parallel": lambda: powerboxes("f4")["threads"],
    "cython_bbox": cython_bbox,
    "torchvision": partial(peers.torchvision_iou, "iou"),
}


def race(measure, row, contender, shape, rivals, kind="iou", backend=None):
    rng = np.random.default_rng(0)
    inputs = [tuple(boxes(rng, count) * 800 for count in shape) for _ in range(2)]
    ours = partial(gpubox.box_iou, kind=kind, backend=backend)
    call, converted = enter(contender, ours, inputs, rivals)
    if contender != FLOOR:
        found = np.asarray(call(*converted[0]))
        found = 1 - found if "powerboxes" in contender else found  # It gives a distance.
        assert_allclose(found, gpubox.box_iou(*inputs[0], kind=kind, backend="numpy"), atol=1e-4)
    measure(f"{row}, {shape[0]} x {shape[1]}", contender, call, converted)


@pytest.mark.parametrize("contender", [*OURS, FLOOR, *RIVALS])
@pytest.mark.parametrize("shape", [(100, 8732), (8732, 100), (7, 30), (1500, 6001)], ids=str)
def test_iou(measure, shape, contender):
    race(measure, "IoU", contender, shape, RIVALS)


@pytest.mark.parametrize("contender", ["gpubox", FLOOR, "torchvision"])
@pytest.mark.parametrize("kind", ["giou", "diou", "ciou", "iof"])
def test_kinds(measure, kind, contender):
    rivals = {"torchvision": partial(peers.torchvision_iou, kind)}
    race(measure, f"IoU kind {kind}", contender, (100, 8732), rivals, kind)


@pytest.mark.parametrize("contender", ["gpubox", "torchvision"])
def test_the_numpy_backend(measure, contender):
    race(measure, "numpy backend: IoU", contender, (100, 8732), RIVALS, backend="numpy")
