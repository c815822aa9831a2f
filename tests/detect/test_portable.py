"""The portable `detect` and `nms` on NumPy arrays, where many cases are cheap."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox._arrays import PLAIN
from gpubox._backends import portable
from gpubox._core.arguments import iou_above
from tests.oracles import core as oracle
from tests.support.strategies import (
    AWKWARD_FLOATS,
    generators,
    lattice_boxes,
    smooth_boxes,
    with_repeats_and_padding,
)

portable_detect = partial(gpubox.detect, backend="portable")


@given(
    rng=generators,
    count=st.sampled_from([0, 1, 17, 128, 129, 300]),
    threshold=st.sampled_from([0, 1 / 3, 0.5, 1]),
    awkward=st.booleans(),
    classes=st.sampled_from([None, 3, 50]),
)
def test_nms_equals_the_oracle(rng, count, threshold, awkward, classes):
    boxes = with_repeats_and_padding(rng, lattice_boxes(rng, count))
    scores = rng.choice(AWKWARD_FLOATS, count).astype("f4") if awkward else rng.random(count)
    labels = classes and rng.integers(-1, classes - 1, count)
    kept, found = portable.nms(PLAIN, boxes, scores, labels, iou_above(threshold))
    expected = oracle.nms(boxes, scores, threshold, labels)
    assert (kept.tolist(), found) == (expected + [0] * (count - len(expected)), len(expected))


def test_a_chain_in_which_each_box_overlaps_the_next():
    boxes = np.float32([0, 0, 2, 1]) + np.arange(400)[:, None] * np.float32([1, 0, 1, 0])
    kept, count = portable.nms(PLAIN, boxes, np.zeros(400), None, 0.0)
    assert_array_equal(kept[:count], np.arange(0, 400, 2))


@given(
    rng=generators,
    count=st.sampled_from([0, 1, 16, 90, 1500]),
    columns=st.sampled_from([2, 7, 140]),
    digits=st.sampled_from([0, 1, 6]),
    dtype=st.sampled_from(["f2", "f4", "f8"]),
    options=st.fixed_dictionaries(
        {
            "background": st.sampled_from([True, False, "last"]),
            "clip": st.sampled_from([None, (0.8, 0.9)]),
            "score_threshold": st.sampled_from([0, 0.5, 0.95, 1]),
            "iou_threshold": st.sampled_from([0, 0.2, 0.45]),
            "top_k": st.sampled_from([1, 8, 200, None]),
            "max_detections": st.sampled_from([1, 10, 400]),
        }
    ),
)
def test_detect_equals_the_kernels(rng, count, columns, digits, dtype, options):
    boxes = smooth_boxes(rng, 2 * count, 0.05).reshape(2, count, 4)
    scores = rng.random((2, count, columns)).round(digits).astype(dtype)
    for part in boxes, scores:
        is_accident = rng.random(part.shape) < 0.02
        part[is_accident] = rng.choice([np.nan, np.inf, -np.inf, 0], is_accident.sum())
    expected = gpubox.detect(boxes, scores, check=False, **options)
    for part, wanted in zip(
        portable_detect(boxes, scores, check=False, **options), expected, strict=True
    ):
        assert_array_equal(part, wanted, strict=True)


@pytest.mark.parametrize("top_k", [None, 40])
def test_detect_equals_the_oracle(top_k):
    rng = np.random.default_rng(0)
    anchors, offsets = smooth_boxes(rng, 90, 0.15), rng.normal(0, 0.2, (90, 4)).astype("f4")
    scores = rng.random((90, 5), "f4").round(1)
    found = portable_detect(offsets[None], scores[None], anchors, background=True, top_k=top_k)
    boxes, best, labels = zip(*oracle.detect(anchors, offsets, scores, top_k=top_k), strict=True)
    assert found[3] == len(boxes)
    for part, wanted in zip(found, (boxes, best, labels), strict=False):
        assert_allclose(part[0, : len(boxes)], wanted, atol=1e-6)


def test_no_candidate_is_out_of_reach_and_memory_stays_small():
    boxes = np.tile(np.float32([0, 0, 1, 1]), (1, 30_000, 1))
    boxes[0, -1] += 5
    scores = np.linspace(0.9, 0.1, 30_000, dtype="f4").reshape(1, -1, 1)
    portable_detect(boxes[:, :1], scores[:, :1], background=False)
    tracemalloc.start()
    found = portable_detect(boxes, scores, background=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found[0][0, : found[3][0]], boxes[0, [0, -1]])
    assert peak < 5 * boxes.nbytes
