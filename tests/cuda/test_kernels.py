"""Sizes at which the kernels take another path, against the definition."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox
from gpubox._arrays import dtype_named
from tests.support.strategies import FORCES, smooth_boxes

from . import cases
from .cases import assert_equals_definition

pytestmark = pytest.mark.usefixtures("cupy")


@pytest.fixture
def tune(monkeypatch):
    """Sets a launch constant, so that a small input is launched as a large one would be."""

    def set_constant(operation, name, value):
        monkeypatch.setattr(import_module(f"gpubox._backends.cuda._{operation}"), name, value)

    return set_constant


@pytest.mark.parametrize("force", FORCES)
@pytest.mark.parametrize("warps", [1, 3])
def test_fewer_warps_for_a_box_and_more_images_for_a_block(tune, force, warps):
    tune("assign", "_BUSY_WARPS", 80 * warps)
    tune("assign", "_TARGET_BLOCKS", 1)
    assert_equals_definition(cases.collisions, force)


@pytest.mark.parametrize("case", [cases.collisions, cases.identical_boxes])
def test_racing_boxes_always_end_in_the_same_matching(case):
    expected = case("numpy")
    for _ in range(20):
        cases.assert_same(case("cuda"), expected)


@pytest.mark.parametrize("force", ["bipartite", "ties"])
def test_more_groups_of_anchors_than_a_warp_has_lanes(force):
    anchors = gpubox.anchors.retinanet((512, 512))
    assert len(anchors) > 32**3
    boxes = smooth_boxes(np.random.default_rng(0), 24, 0.0005, 0.99)
    assert_equals_definition(
        lambda name: gpubox.Assigner(anchors, force=force, backend=name)(boxes)
    )


def test_more_images_than_a_grid_has_rows(tune):
    tune("assign", "_THREADS", 32)
    boxes = np.zeros((2**16 + 1, 1, 4), "f4")
    boxes[[0, -1]] = 0, 0, 1, 1
    labels = gpubox.Assigner([[0, 0, 1, 1]], force=None, backend="cuda")(boxes).labels
    assert np.flatnonzero(labels).tolist() == [0, 2**16]


@pytest.mark.parametrize("columns", [1, 6, 8])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_rows_of_iou_for_a_thread(tune, columns, dtype):
    tune("iou", "_BUSY_THREADS", 1)
    boxes = smooth_boxes(np.random.default_rng(1), 3 * 99, 0.3).reshape(3, 99, 4).astype(dtype)
    found, expected = (
        gpubox.box_iou(boxes, boxes[:, :columns], backend=name) for name in ("cuda", "numpy")
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("label_dtype", ["bool", "i4", "i8"])
def test_ties_across_the_chunks_of_long_rows(dtype, label_dtype):
    assert_equals_definition(cases.tied_mining_of_long_rows, dtype, label_dtype)


@pytest.mark.parametrize("label", [1, 0, -1])
def test_long_rows_with_nothing_to_choose(label):
    labels = np.full(50_000, label, "i4")
    keep = gpubox.hard_negative_mining(np.ones(50_000, "f4"), labels, backend="cuda")
    assert_array_equal(keep, labels > 0)


def test_many_rows_of_losses_for_a_block(tune):
    tune("mine", "MAX_GRID_X", 2)
    assert_equals_definition(cases.tied_mining, (7, 700))


@pytest.mark.parametrize(("count", "classes"), [(1024, None), (1025, 2), (2100, 3), (2100, 900)])
def test_classes_across_the_stripes_of_nms(tune, count, classes):
    tune("nms", "_MAX_WORD_BLOCKS", 5)
    assert_equals_definition(cases.dense_nms, count, classes)


@pytest.mark.parametrize("classes", [None, 3])
def test_nms_by_halving(tune, classes):
    tune("nms", "_FEW", 100)
    tune("nms", "_PAIRS", 2000)
    assert_equals_definition(cases.dense_nms, 700, classes)


def test_more_boxes_than_the_offsets_have_room_for():
    anchors, boxes = cases.colliding_boxes(2, 13)
    assert_equals_definition(
        lambda name: gpubox.Assigner(anchors[:3], check=False, backend=name)(boxes)
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_losses_in_half_precision(dtype):
    assert_equals_definition(cases.tied_mining, (2, 41_003), dtype_named(dtype))


def test_a_chain_of_boxes_that_each_overlap_the_next():
    boxes = np.float32([[i, 0, i + 4, 1] for i in range(1100)])
    kept = gpubox.nms(boxes, -np.arange(1100), 0.5, backend="cuda")
    assert kept.tolist() == list(range(0, 1100, 2))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("iou_threshold", "top_k", "max_detections"),
    [(0.45, 1100, 1200), (0.05, 1300, 600), (1, 512, 1024), (1, 1024, 513), (1, 1300, 3000)],
)
def test_detection_in_several_rounds(dtype, iou_threshold, top_k, max_detections):
    assert_equals_definition(cases.tied_detection, dtype, iou_threshold, top_k, max_detections)


def test_unchecked_network_outputs_that_are_not_finite():
    rng = np.random.default_rng(2)
    anchors = smooth_boxes(rng, 90, 0.2)
    offsets = rng.choice([0, 0.1, -0.2, np.nan, np.inf], (90, 4), p=[0.3, 0.3, 0.3, 0.05, 0.05])
    scores = rng.choice([0.2, 0.7, -1, 9, np.nan, np.inf], (90, 3))
    assert_equals_definition(
        lambda name: gpubox.Assigner(anchors, check=False, backend=name).detect(
            offsets, scores, clip=(1, 1)
        )
    )


@pytest.mark.parametrize("name", cases.RULES)
@pytest.mark.parametrize("case", [cases.far_points, cases.more_levels_than_threads])
def test_windows_hold_every_candidate(cupy, case, name):
    cases.assert_equals_definition(case, name)
