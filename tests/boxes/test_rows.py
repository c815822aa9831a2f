"""Box arithmetic on many rows goes through a kernel, and must equal that on a few."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox._backends import named_backend
from gpubox._dispatch import elementwise
from tests.oracles import boxes as oracle_boxes
from tests.oracles import core as oracle
from tests.support.strategies import smooth_boxes

VARIANCES = 0.1, 0.15, 0.2, 0.3
UNARY = {
    "to centres": partial(gpubox.box_convert, in_fmt="yxyx", out_fmt="cxcywh"),
    "from centres": partial(gpubox.box_convert, in_fmt="cxcywh", out_fmt="xywh"),
    "normalize": partial(gpubox.normalize_bboxes, image_shape=(375, 500)),
    "flip": gpubox.flip_boxes,
    "flip down": partial(gpubox.flip_boxes, horizontal=False, vertical=True),
    "crop": partial(gpubox.crop_boxes, window=(0.1, 0.3, 0.7, 1.2)),
}
ORACLES = {
    "to centres": lambda box: oracle.centre_size([box[1], box[0], box[3], box[2]]),
    "from centres": lambda box: [box[0] - box[2] / 2, box[1] - box[3] / 2, box[2], box[3]],
    "normalize": partial(oracle_boxes.normalize, image_shape=(375, 500)),
    "flip": partial(oracle_boxes.flip, horizontal=True, vertical=False),
    "flip down": partial(oracle_boxes.flip, horizontal=False, vertical=True),
    "crop": partial(oracle_boxes.crop, window=(0.1, 0.3, 0.7, 1.2)),
}


@pytest.fixture(params=["numpy", "numba"], autouse=True)
def host_backend(request, monkeypatch):
    monkeypatch.setattr(elementwise, "fastest_host_backend", lambda: named_backend(request.param))


def boxes_of(shape, dtype, padded=True):
    boxes = smooth_boxes(np.random.default_rng(shape), int(np.prod(shape))).astype(dtype)
    if padded:
        boxes[::7] = 0
    return boxes.reshape(*shape, 4)


def in_small_parts(function, *operands):
    rows = [x.reshape(-1, 4) for x in np.broadcast_arrays(*operands)]
    parts = [function(*(x[i : i + 500] for x in rows)) for i in range(0, len(rows[0]), 500)]
    return np.concatenate(parts).reshape(operands[0].shape)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", UNARY)
def test_one_operand(name, dtype):
    boxes = boxes_of((3, 2731), dtype)[:, ::-1]
    found = UNARY[name](boxes)
    assert_array_equal(found, in_small_parts(UNARY[name], boxes), strict=True)
    assert_allclose(found[1], list(map(ORACLES[name], boxes[1].tolist())), atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "anchor_shape"),
    [((4099,), (4099,)), ((3, 1917), (1917,)), ((400, 3), (3,)), ((2000,), ()), ((9, 200), (9, 1))],
)
@pytest.mark.parametrize("function", [gpubox.encode_boxes, gpubox.decode_boxes])
def test_two_operands(function, shape, anchor_shape, dtype):
    call = partial(function, variances=VARIANCES)
    operands = boxes_of(shape, dtype), boxes_of(anchor_shape, dtype, padded=False)
    tolerance = 1e-6 if dtype == "f4" else 1e-14
    found = call(*operands)
    assert_allclose(found, in_small_parts(call, *operands), tolerance, tolerance, strict=True)
    scalar = oracle.encode if function is gpubox.encode_boxes else oracle.decode
    boxes, anchors, found = (x.reshape(-1, 4) for x in np.broadcast_arrays(*operands, found))
    for row in np.flatnonzero(boxes.any(axis=1))[::50]:
        assert_allclose(found[row], scalar(boxes[row], anchors[row], VARIANCES), 1e-4, 1e-4)


def test_decoded_sides_are_rounded_from_float64():
    offsets = np.zeros((100_000, 4), "f4")
    offsets[:, 2], offsets[:, 3] = np.linspace(-4.1, 4.1, 100_000), np.linspace(-80, 0, 100_000)
    found = gpubox.decode_boxes(offsets, np.float32([-1, -1, 1, 1]))
    assert_array_equal(found[:, 2:], np.exp(offsets[:, 2:], dtype="f8").astype("f4"))
