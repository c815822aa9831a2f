"""Suppression, and a network's outputs to detections."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpubox

from .. import peers
from ..contenders import FLOOR, OURS, enter
from ..workloads import VARIANCES, network_outputs, proposals


def torchvision_nms():
    from torchvision.ops import batched_nms, nms

    def call(boxes, scores, labels=None):
        return (
            nms(boxes, scores, 0.5) if labels is None else batched_nms(boxes, scores, labels, 0.5)
        )

    return peers.to_torch, call


def race_nms(measure, row, contender, count, classes=None, backend=None):
    rng = np.random.default_rng(count)
    inputs = [proposals(rng, count) for _ in range(1 if count > 10_000 else 4)]
    if classes:
        inputs = [(*pair, rng.integers(0, classes, count)) for pair in inputs]

    def ours(boxes, scores, labels=None):
        return gpubox.nms(boxes, scores, 0.5, labels=labels, backend=backend)

    call, converted = enter(contender, ours, inputs, {"torchvision": torchvision_nms})
    if contender in OURS:
        convert, peer = torchvision_nms()
        assert_array_equal(np.sort(call(*converted[0])), np.sort(peer(*convert(*inputs[0]))))
    measure(row, contender, call, converted)
    return partial(call, *converted[0])


@pytest.mark.parametrize("contender", [*OURS, FLOOR, "torchvision"])
@pytest.mark.parametrize(("count", "classes"), [(700, 0), (9000, 0), (40, 0), (5000, 80)])
def test_nms(measure, count, classes, contender):
    row = f"nms, {count:,} boxes" + (f" of {classes} classes" if classes else "")
    race_nms(measure, row, contender, count, classes)


@pytest.mark.parametrize("contender", ["gpubox", "torchvision"])
def test_nms_of_100_000(measure, benchmark, contender):
    call = race_nms(measure, "nms, 100,000 boxes", contender, 100_000)
    if contender == "gpubox":
        tracemalloc.start()
        call()
        benchmark.extra_info["peak_mb"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()


DETECT_CASES = [
    ("ssd300", 8, 21, True),
    ("ssd300", 8, 21, False),
    ("ssd300", 8, 91, True),
    ("ssd300", 8, 91, False),
    ("ssd_mobilenet300", 1, 3, True),
    ("ssd512", 32, 37, True),
]


def race_detect(measure, prefix, contender, preset, images, columns, trained, backend=None):
    anchors = getattr(gpubox.anchors, preset)()
    rng = np.random.default_rng(columns)
    inputs = [network_outputs(rng, anchors, images, columns, trained) for _ in range(2)]
    assign = gpubox.Assigner(anchors, variances=VARIANCES, backend=backend)
    peer = partial(peers.torchvision_detect, anchors, (1, 1))
    ours = partial(assign.detect, clip=(1, 1))
    call, converted = enter(contender, ours, inputs, {"torchvision": peer})
    if contender in OURS:
        convert, peer_call = peer()
        expected = peer_call(*convert(*inputs[0]))[0]["scores"]
        assert_allclose(np.asarray(call(*converted[0]).scores)[0, : len(expected)], expected, 1e-2)
    scores = "trained" if trained else "near-uniform"
    row = f"{prefix}detect, {images} x {len(anchors)} x {columns}, {scores} scores"
    measure(row, contender, call, converted)


@pytest.mark.parametrize("contender", [*OURS, FLOOR, "torchvision"])
@pytest.mark.parametrize("case", DETECT_CASES, ids=str)
def test_detect(measure, case, contender):
    race_detect(measure, "", contender, *case)


@pytest.mark.parametrize("contender", ["gpubox", "torchvision"])
def test_nms_on_the_numpy_backend(measure, contender):
    race_nms(measure, "numpy backend: nms, 700 boxes", contender, 700, backend="numpy")


@pytest.mark.parametrize("contender", ["gpubox", "torchvision"])
def test_detect_on_the_numpy_backend(measure, contender):
    race_detect(measure, "numpy backend: ", contender, *DETECT_CASES[0], backend="numpy")
