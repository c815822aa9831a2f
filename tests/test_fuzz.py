"""Any shapes, dtypes and values give the definition's result, or a ValueError or TypeError."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import gpubox

from .strategies import AWKWARD_FLOATS, generators, lattice_boxes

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


def calls(rng):
    """For each function: a call that takes a backend, and sound arguments."""
    boxes, anchors = lattice_boxes(rng, 6), lattice_boxes(rng, 20)
    labels, scores = rng.integers(1, 4, 6), rng.random((20, 3)).round(1)
    offsets, variances = rng.normal(0, 0.3, (20, 4)), np.full(4, 0.5)
    unchecked = rng.random() < 0.5

    def assign(name, anchors, threshold, variances, boxes, labels, regions):
        options = {"threshold": threshold, "variances": variances, "check": not unchecked}
        return gpubox.Assigner(anchors, backend=name, **options)(
            boxes, labels, ignore_regions=regions
        )

    def detect(name, offsets, scores, top_k, clip):
        assign = gpubox.Assigner(anchors, backend=name, check=not unchecked)
        return assign.detect(offsets, scores, top_k=top_k, clip=clip)

    def mine(name, losses, mask, ratio, least):
        return gpubox.hard_negative_mining(losses, mask, ratio, min_negatives=least, backend=name)

    def nms(name, boxes, scores, threshold, labels):
        return gpubox.nms(boxes, scores, threshold, labels=labels, backend=name)

    def plain(function):
        return lambda _, *arguments: function(*arguments)

    rows = np.column_stack([boxes, labels])
    return {
        "assign": (assign, anchors, 0.5, variances, boxes, labels, boxes[:2]),
        "detect": (detect, offsets, scores, 5, np.array([15, 15])),
        "mine": (mine, scores.T, rng.integers(-1, 2, (3, 20)), 0.5, 1),
        "nms": (nms, boxes, scores[:6, 0], 0.3, labels),
        "iou": (lambda name, a, b: gpubox.box_iou(a, b, backend=name), boxes, anchors),
        "ssd": (lambda name, *a: gpubox.ssd_bboxes_encode(*a, backend=name), rows, anchors, 0.5),
        "encode": (plain(gpubox.encode_boxes), boxes, anchors[:6], variances),
        "decode": (plain(gpubox.decode_boxes), offsets, anchors, variances),
        "convert": (plain(gpubox.box_convert), boxes, "xyxy", "cxcywh"),
        "normalize": (plain(gpubox.normalize_bboxes), boxes, np.array([20, 30])),
        "flip": (lambda _, boxes, flag: gpubox.flip_boxes(boxes, vertical=flag), boxes, True),
        "crop": (plain(gpubox.crop_boxes), boxes / 20, boxes[0] / 20),
        "grid": (
            plain(gpubox.anchors.grid),
            np.array([20, 30]),
            labels[:2],
            labels[2:4],
            variances,
        ),
    }


def outcome(call, backend, arguments):
    try:
        return call(backend, *arguments)
    except (ValueError, TypeError) as error:
        return error


@pytest.mark.parametrize("function", calls(np.random.default_rng(0)))
@settings(max_examples=2 * settings().max_examples)
@given(rng=generators)
def test_fuzzed_arguments(backend, function, rng):
    call, *sound = calls(rng)[function]
    arguments = [spoil(rng, value) for value in sound]
    found, expected = (outcome(call, name, arguments) for name in (backend, "numpy"))
    if isinstance(expected, Exception):
        assert repr(found) == repr(expected)
        assert any(a is not b for a, b in zip(arguments, sound, strict=True))
        return
    pairs = (
        zip(found, expected, strict=True)
        if type(expected) is not np.ndarray
        else [(found, expected)]
    )
    for part, expected_part in pairs:
        assert_allclose(part, expected_part, rtol=1e-5, atol=1e-5, strict=True)
