"""`nms` and `Assigner.detect` on every backend, against the oracle."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox._arrays import dtype_named
from tests.oracles import core as oracle
from tests.support.strategies import (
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


@pytest.mark.parametrize("backend", ["numba", "cuda"], indirect=True)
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
@pytest.mark.parametrize("backend", ["numba", "cuda"], indirect=True)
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


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("part", [0, 1], ids=["offsets", "scores"])
def test_detect_drops_what_is_not_finite(backend, value, part):
    outputs = np.zeros((3, 4)), np.array([[0.3, 0.7], [0.1, 0.9], [0.2, 0.8]])
    outputs[part][1, -1] = value
    found = gpubox.Assigner(lattice(3), backend=backend).detect(*outputs, clip=(99, 99))
    assert_array_equal(found.boxes[: found.counts], lattice(3)[[2, 0]])


@pytest.mark.parametrize("columns", [2, 17, 33, 40])
def test_detect_passes_over_a_last_column_of_no_object(backend, columns):
    scores = np.random.default_rng(0).dirichlet(np.ones(columns), (2, 50))
    boxes = np.stack([lattice(50)] * 2)
    found = gpubox.detect(boxes, scores, background="last", backend=backend)
    expected = gpubox.detect(boxes, scores[..., :-1], background=False, backend="numpy")
    assert found.labels.max() == columns - 1
    for part, expected_part in zip(found, expected, strict=True):
        assert_array_equal(part, expected_part)


def lattice(count):
    """Disjoint 3 x 3 boxes, row by row."""
    starts = np.stack(np.divmod(np.arange(count), 150), 1) * 4
    return np.hstack([starts, starts + 3]).astype("f4")


def test_detect_drops_a_few_inverted_boxes(backend):
    boxes, scores = lattice(50), np.linspace(0.9, 0.1, 50)[:, None]
    boxes[[0, 7]] = [300, 200, 40, 40], [0, 3, 3, 0]
    found = gpubox.detect(boxes, scores, background=False, backend=backend)
    assert_array_equal(found.boxes[: found.counts], np.delete(boxes, [0, 7], 0))


def test_detect_finds_a_whole_crowd_of_one_class(backend):
    found = gpubox.detect(
        lattice(700), np.full((700, 1), 0.9), background=False, max_detections=999, backend=backend
    )
    assert_array_equal(found.boxes[: found.counts], lattice(700))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_detect_takes_a_softmax_in_half_precision(backend, dtype):
    scores = np.random.default_rng(0).dirichlet(np.ones(40), 50).astype(dtype_named(dtype))
    found = gpubox.detect(lattice(50), scores, backend=backend)
    assert_array_equal(found.scores, np.sort(scores[:, 1:].astype("f4"), None)[::-1][:200])


def greedy(boxes, scores, labels, threshold):
    """Box by box, but each against all others at once, so that thousands are affordable."""
    alive, kept = np.ones(len(boxes), bool), []
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for row in np.argsort(-scores, kind="stable"):
        if alive[row]:
            kept.append(row)
            width, height = (
                np.minimum(boxes[:, i + 2], boxes[row, i + 2])
                - np.maximum(boxes[:, i], boxes[row, i])
                for i in (0, 1)
            )
            inter = width.clip(0) * height.clip(0)
            iou = inter / (areas + areas[row] - inter)
            alive &= (iou.astype("f8") <= threshold) | (labels != labels[row])
    return kept


@pytest.mark.parametrize("backend", ["numpy", "numba"], indirect=True)
@pytest.mark.parametrize(("classes", "threshold", "ordered"), [(1, 0, 0), (1, 0.3, 1), (2, 0.1, 0)])
def test_more_survivors_than_are_tried_one_by_one(backend, classes, threshold, ordered):
    rng = np.random.default_rng(2)
    boxes = smooth_boxes(rng, 12_000, 0.0005, 0.02)
    scores = boxes[:, 0] if ordered else rng.uniform(0.1, 1, len(boxes)).astype("f4")
    labels = rng.integers(0, classes, len(boxes))
    expected = greedy(boxes, scores, labels, threshold)
    assert len(expected) > 4200 * classes
    assert gpubox.nms(boxes, scores, threshold, labels=labels, backend=backend).tolist() == expected

    options = {"iou_threshold": threshold, "score_threshold": 0, "max_detections": len(boxes)}
    table = scores[:, None] * (labels[:, None] == np.arange(classes))
    found = gpubox.detect(boxes, table, background=False, backend=backend, **options)
    assert_array_equal(found.scores[: found.counts], scores[expected])


def test_tied_scores_take_little_memory():
    boxes, scores = lattice(50_000), np.full((50_000, 91), 1 / 91, "f4")
    gpubox.detect(boxes[:9], scores[:9])
    tracemalloc.start()
    found = gpubox.detect(boxes, scores)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found.boxes, boxes[:200])
    assert peak < scores.nbytes / 5
