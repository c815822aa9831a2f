"""`nms` and `Assigner.detect` on every backend, against the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpubox

from . import oracle
from .strategies import (
    AWKWARD_FLOATS,
    generators,
    lattice_boxes,
    smooth_boxes,
    with_repeats_and_padding,
)


@given(
    rng=generators,
    count=st.sampled_from([0, 1, 2, 17, 64, 65, 150]),
    threshold=st.sampled_from([0, 0.25, 1 / 3, 0.45, 0.5, 1]),
    awkward=st.booleans(),
    classes=st.sampled_from([None, 1, 3, 50]),
)
def test_nms_equals_the_oracle(backend, rng, count, threshold, awkward, classes):
    boxes = with_repeats_and_padding(rng, lattice_boxes(rng, count))
    scores = rng.choice(AWKWARD_FLOATS, count).astype("f4") if awkward else rng.random(count)
    labels = classes and rng.integers(-1, classes - 1, count)
    kept = gpubox.nms(boxes, scores, threshold, labels=labels, backend=backend)
    assert kept.dtype == np.int64
    assert kept.tolist() == oracle.nms(boxes, scores, threshold, labels)


def test_the_threshold_is_compared_in_float64(backend):
    boxes = [[0, 0, 3, 1], [0, 0, 1, 1]]  # Their IoU rounds up from a third in float32.
    assert gpubox.nms(boxes, [2, 1], 1 / 3, backend=backend).tolist() == [0]
    assert gpubox.nms(boxes, [2, 1], float(np.float32(1 / 3)), backend=backend).tolist() == [0, 1]


@pytest.mark.parametrize("classes", [None, 4])
def test_nms_of_thousands(backend, classes):
    rng = np.random.default_rng(0)
    boxes, scores = smooth_boxes(rng, 3000, 0.02, 0.3), rng.random(3000, "f4")
    labels = classes and rng.integers(0, classes, 3000)
    assert_array_equal(
        gpubox.nms(boxes, scores, 0.4, labels=labels, backend=backend),
        gpubox.nms(boxes, scores, 0.4, labels=labels, backend="numpy"),
    )


@given(
    rng=generators,
    anchor_count=st.sampled_from([1, 20, 90]),
    columns=st.sampled_from([2, 3, 7]),
    digits=st.sampled_from([0, 1, 6]),
    dtype=st.sampled_from(["f4", "f8"]),
    options=st.fixed_dictionaries(
        {
            "background": st.booleans(),
            "clip": st.sampled_from([None, (0.8, 0.9)]),
            "score_threshold": st.sampled_from([0, 0.01, 0.5, 1]),
            "iou_threshold": st.sampled_from([0, 0.2, 0.45]),
            "top_k": st.sampled_from([1, 8, None]),
            "max_detections": st.sampled_from([1, 10, 200]),
        }
    ),
)
def test_detect_equals_the_oracle(backend, rng, anchor_count, columns, digits, dtype, options):
    anchors, variances = smooth_boxes(rng, anchor_count, 0.15), (0.1, 0.1, 0.2, 0.2)
    offsets = rng.normal(size=(2, anchor_count, 4)).astype("f4")
    scores = rng.random((2, anchor_count, columns)).round(digits).astype(dtype)
    assign = gpubox.Assigner(anchors, variances=variances, backend=backend)
    found = assign.detect(offsets, scores, **options)
    assert [part.dtype for part in found] == ["f4", dtype, "i4", "i4"]
    for image in range(2):
        rows = oracle.detect(anchors, offsets[image], scores[image], variances, **options)
        assert found.counts[image] == len(rows)
        rows += [(np.zeros(4), 0, 0)] * (options["max_detections"] - len(rows))
        boxes, best_scores, labels = zip(*rows, strict=True)
        assert_array_equal(found.labels[image], labels)
        assert_array_equal(found.scores[image], best_scores)
        assert_allclose(found.boxes[image], boxes, atol=1e-6)


@pytest.mark.parametrize("pattern", ["random", "equal", "one loud class", "few"])
@pytest.mark.parametrize("iou_threshold", [0.02, 0.45])
def test_detect_on_real_anchors_equals_the_definition(backend, pattern, iou_threshold):
    rng, anchors = np.random.default_rng(1), gpubox.anchors.ssdlite320()
    offsets = rng.normal(0, 0.2, (len(anchors), 4)).astype("f4")
    noise = rng.random((len(anchors), 6), "f4")
    scores = {
        "random": noise,
        "equal": np.full_like(noise, 0.2),
        "one loud class": noise * 0.1 + np.float32([0, 0, 0.9, 0, 0, 0]),
        "few": noise**900,
    }[pattern]
    found, expected = (
        gpubox.Assigner(anchors, backend=name).detect(
            offsets, scores, background=True, iou_threshold=iou_threshold
        )
        for name in (backend, "numpy")
    )
    assert found.counts.shape == ()
    for part, expected_part in zip(found, expected, strict=True):
        assert_allclose(part, expected_part, atol=1e-6)


def test_detect_on_an_empty_batch(backend):
    assign = gpubox.Assigner([[0, 0, 1, 1]], backend=backend)
    found = assign.detect(np.zeros((0, 1, 4)), np.zeros((0, 1, 3)))
    assert [part.shape for part in found] == [(0, 200, 4), (0, 200), (0, 200), (0,)]


def test_clipping_does_not_hide_unchecked_nan(backend):
    assign = gpubox.Assigner([[0, 0, 5, 5]], backend=backend, check=False)
    assert np.isnan(assign.detect([[np.nan] * 4], [[0, 0.9]], clip=(9, 9)).boxes[0]).all()
