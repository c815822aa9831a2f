"""The IoU matrix, of every kind."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpubox

from .. import peers
from ..contenders import FLOOR, OURS, enter
from ..workloads import boxes


def powerboxes(name):
    import powerboxes

    return peers.as_given, getattr(powerboxes, name)


def cython_bbox():
    from cython_bbox import bbox_overlaps

    # It counts both end pixels, so its boxes are given one smaller.
    return lambda *pair: [array.astype("f8") - (0, 0, 1, 1) for array in pair], bbox_overlaps


RIVALS = {
    "powerboxes": partial(powerboxes, "iou_distance"),
    "powerboxes, parallel": partial(powerboxes, "parallel_iou_distance"),
    "cython_bbox": cython_bbox,
    "torchvision": partial(peers.torchvision_iou, "iou"),
}


def race(measure, row, contender, shape, rivals, kind="iou", backend=None):
    rng = np.random.default_rng(0)
    # Regular anchors suit the peers, whose loops branch on whether two boxes overlap.
    anchors = gpubox.anchors.ssd300().boxes
    inputs = [
        tuple((anchors if count == len(anchors) else boxes(rng, count)) * 800 for count in shape)
        for _ in range(2)
    ]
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


@pytest.mark.parametrize("contender", [*OURS, FLOOR, "torchvision"])
@pytest.mark.parametrize("kind", ["giou", "diou", "ciou", "iof"])
def test_kinds(measure, kind, contender):
    rivals = {"torchvision": partial(peers.torchvision_iou, kind)}
    race(measure, f"IoU kind {kind}", contender, (100, 8732), rivals, kind)


@pytest.mark.parametrize("contender", ["gpubox", "torchvision"])
def test_the_numpy_backend(measure, contender):
    race(measure, "numpy backend: IoU", contender, (100, 8732), RIVALS, backend="numpy")
