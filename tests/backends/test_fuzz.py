"""Any shapes, dtypes and values give the oracle's result, or a ValueError or TypeError."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import gpubox
from tests.oracles import fuzz as fuzz_oracle
from tests.support.strategies import AWKWARD_FLOATS, generators, lattice_boxes

pytestmark = pytest.mark.filterwarnings("ignore:.*outside all anchors")

DTYPES = ["f2", "f4", ">f4", "f8", "g", "i1", "u2", "i8", "u8", "bool", "c8", "U3", "O"]
ODD_SCALARS = [0, 1, -1, 2.5, np.nan, np.inf, 1e300, 10**30, 10**400, None, "x", [0.5], True]


def spoil(rng, value):
    """A sound argument, or now and then one that is odd in a single way."""
    if rng.random() < 0.7:
        return value
    if not isinstance(value, np.ndarray):
        return ODD_SCALARS[rng.integers(len(ODD_SCALARS))]
    with np.errstate(all="ignore"):
        ways = [
            value.astype(rng.choice(DTYPES)),
            np.where(rng.random(value.shape) < 0.2, rng.choice(AWKWARD_FLOATS), value),
            value * rng.choice([1e-12, 1e16, -1]),
            np.asfortranarray(value)[::-1],
            np.frombuffer(b"." + value.tobytes(), value.dtype, offset=1).reshape(value.shape),
            np.ones(rng.integers(0, 5, rng.integers(0, 4))),
            value[None],
            value[:0],
            value[..., 1:],
            value.tolist(),
            list(value),
            None,
        ]
    return ways[rng.integers(len(ways))]


def kernel_calls(rng, backend):
    """For each function that has backends: a call, and sound arguments."""
    boxes, anchors = lattice_boxes(rng, 6), lattice_boxes(rng, 20)
    labels, scores = rng.integers(1, 4, 6), rng.random((20, 3)).round(1)
    offsets, variances = rng.normal(0, 0.3, (20, 4)), np.full(4, 0.5)
    options = {"backend": backend, "check": rng.random() < 0.5}

    def assign(anchors, threshold, variances, boxes, labels, regions):
        assigner = gpubox.Assigner(anchors, threshold=threshold, variances=variances, **options)
        return assigner(boxes, labels, ignore_regions=regions)

    def detect(anchors, offsets, scores, top_k, clip):
        assigner = gpubox.Assigner(anchors, **options)
        return assigner.detect(offsets, scores, background=True, top_k=top_k, clip=clip)

    def mine(losses, mask, ratio, low):
        return gpubox.hard_negative_mining(losses, mask, ratio, min_negatives=low, backend=backend)

    def nms(boxes, scores, threshold, labels):
        return gpubox.nms(boxes, scores, threshold, labels=labels, backend=backend)

    rows = np.column_stack([boxes, labels])
    return {
        "assign": (assign, anchors, 0.5, variances, boxes, labels, boxes[:2]),
        "detect": (detect, anchors, offsets, scores, 5, np.array([15, 15])),
        "mine": (mine, scores.T, rng.integers(-1, 2, (3, 20)), 0.5, 1),
        "nms": (nms, boxes, scores[:6, 0], 0.3, labels),
        "iou": (partial(gpubox.box_iou, backend=backend), boxes, anchors),
        "ssd": (partial(gpubox.ssd_bboxes_encode, backend=backend), rows, anchors, 0.5),
    }


def plain_calls(rng):
    boxes, anchors = lattice_boxes(rng, 6), lattice_boxes(rng, 6)
    variances, shape = np.full(4, 0.5), np.array([20, 30])
    return {
        "encode": (gpubox.encode_boxes, boxes, anchors, variances),
        "decode": (gpubox.decode_boxes, rng.normal(0, 0.3, (6, 4)), anchors, variances),
        "convert": (gpubox.box_convert, boxes, "xyxy", "cxcywh"),
        "normalize": (gpubox.normalize_bboxes, boxes, shape),
        "flip": (lambda boxes, flag: gpubox.flip_boxes(boxes, vertical=flag), boxes / 32, True),
        "crop": (gpubox.crop_boxes, boxes / 32, boxes[0] / 32),
        "grid": (gpubox.anchors.grid, shape, *rng.integers(1, 4, (2, 2)), np.array([0.5, 3])),
    }


def outcome(call, arguments):
    try:
        return call(*arguments)
    except (ValueError, TypeError) as error:
        return error


def parts(result):
    return result if isinstance(result, tuple) else [np.asarray(result)]


def fuzz(rng, function, call, *sound):
    """Checks one call against the oracle, and gives its arguments and its outcome."""
    arguments = [spoil(rng, value) for value in sound]
    found = outcome(call, arguments)
    if isinstance(found, Exception):
        assert any(a is not b for a, b in zip(arguments, sound, strict=True)), found
        return arguments, found
    expected = fuzz_oracle.expect(function, arguments)
    for part, expected_part in zip(parts(found), parts(expected), strict=True):
        assert part.shape == expected_part.shape
        is_defined = ~np.isnan(expected_part)
        assert_allclose(part[is_defined], expected_part[is_defined], rtol=1e-4, atol=1e-4)
    return arguments, found


@pytest.mark.parametrize("function", plain_calls(np.random.default_rng(0)))
@settings(max_examples=4 * settings().max_examples)
@given(rng=generators)
def test_plain_functions(function, rng):
    fuzz(rng, function, *plain_calls(rng)[function])


@pytest.mark.parametrize("function", kernel_calls(np.random.default_rng(0), None))
@settings(max_examples=2 * settings().max_examples)
@given(rng=generators)
def test_functions_with_backends(backend, function, rng):
    definition = kernel_calls(deepcopy(rng), "numpy")[function][0]
    arguments, found = fuzz(rng, function, *kernel_calls(rng, backend)[function])
    if backend == "numpy":
        return
    # The others must also refuse in the same words, and agree where the oracle is silent.
    expected = outcome(definition, arguments)
    if isinstance(expected, Exception) or isinstance(found, Exception):
        assert repr(found) == repr(expected)
        return
    for part, expected_part in zip(parts(found), parts(expected), strict=True):
        assert_allclose(part, expected_part, rtol=1e-5, atol=1e-5, strict=True)
