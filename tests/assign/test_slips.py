"""Predictions in another format are named, and no network, however wrong, is taken for such."""

import warnings

import numpy as np
import pytest

import gpubox
from bench import scenes
from tests.support.strategies import smooth_boxes

SHAPE, SIZE = (384, 512), np.float32([512, 384, 512, 384])
POINTS = {pixels: gpubox.anchors.points(SHAPE, pixels=pixels) for pixels in (True, False)}
CELLS = gpubox.box_convert(POINTS[True].boxes, "xyxy", "cxcywh")
CENTRES, STRIDES = np.tile(CELLS[:, :2], 2), CELLS[:, 2:3]
BOXES = np.float32([[[0.1, 0.1, 0.4, 0.5]], [[0.5, 0.2, 0.9, 0.9]]])
SCORES = np.full((2, len(CELLS), 3), 0.1, "f4")


def decoded(distances):
    return CENTRES + distances * STRIDES * np.float32([-1, -1, 1, 1])


def as_centre_size(boxes):
    return gpubox.box_convert(boxes, "xyxy", "cxcywh")


def assign_points(predicted, pixels, backend, kind=gpubox.TaskAlignedAssigner):
    boxes = BOXES * SIZE if pixels else BOXES
    return kind(POINTS[pixels], backend=backend)(boxes, None, predicted, SCORES)


HEADS = {
    "untrained": lambda rng, shape: rng.normal(7.5, 0.02, shape),
    "trained": lambda rng, shape: rng.gamma(2, 1.5, shape),
}
SLIPS = {
    "cxcywh": (lambda d, unit: as_centre_size(decoded(d) / unit), "cx, cy, w, h"),
    "distances in strides": (lambda d, unit: d, "distances"),
    "distances": (lambda d, unit: d * STRIDES / unit, "distances"),
    "stride units": (lambda d, unit: decoded(d) / STRIDES, "in strides"),
    "other units": (lambda d, unit: decoded(d) / (SIZE / unit), "units differ"),
}


@pytest.mark.parametrize("pixels", [True, False])
@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("slip", SLIPS)
def test_slips_at_points_are_named(backend, slip, head, pixels):
    (spoil, cause), unit = SLIPS[slip], 1 if pixels else SIZE
    for seed, kind in enumerate([gpubox.TaskAlignedAssigner, gpubox.SimOTAAssigner]):
        distances = HEADS[head](np.random.default_rng(seed), (2, len(CELLS), 4))
        with pytest.raises(ValueError, match=f"predicted.*{cause}"):
            assign_points(spoil(distances, unit), pixels, backend, kind)
    assert assign_points(decoded(distances) / unit, pixels, backend).labels.max() == 1


def wild(rng, shape):
    """Any bias on each output, and noise of any size."""
    bias, noise = 10 ** rng.uniform(-2, 5, 2)
    return rng.normal(0, bias, shape[-1]) + rng.normal(0, noise, shape)


@pytest.mark.parametrize("pixels", [True, False])
def test_no_diverged_head_is_taken_for_a_slip(pixels):
    rng, unit = np.random.default_rng(0), 1 if pixels else SIZE
    assign = gpubox.TaskAlignedAssigner(POINTS[pixels])
    for _ in range(300):
        boxes = decoded(wild(rng, (2, len(CELLS), 4)))
        for predicted in boxes, boxes.clip(0, SIZE):
            assert assign(BOXES * SIZE / unit, None, predicted / unit, SCORES).labels.max() == 1


@pytest.mark.parametrize("predicted", [np.zeros(4), BOXES[0, 0] * SIZE, np.full(4, np.nan)])
def test_one_box_at_every_point_is_no_slip(backend, predicted):
    assert assign_points(np.tile(predicted, (2, len(CELLS), 1)), True, backend).labels.shape


QUERIES = np.concatenate(scenes.coco_like(120))[:600].reshape(2, 300, 4)


@pytest.mark.parametrize("layout", ["cxcywh", "xywh"])
def test_centres_and_sizes_are_named_for_queries_and_detections(backend, layout):
    predicted, scores = gpubox.box_convert(QUERIES, "xyxy", layout), SCORES[:, :300]
    with pytest.raises(ValueError, match=r"predicted.*cx, cy, w, h.*box_convert"):
        gpubox.HungarianAssigner(backend=backend)(BOXES, None, predicted, scores)
    for unit in 1, SIZE:
        with pytest.raises(ValueError, match=r"boxes.*cx, cy, w, h.*box_convert"):
            gpubox.detect(predicted * unit, scores, background=False, backend=backend)


def test_large_centres_and_sizes_that_end_at_the_edge_are_named(backend):
    """As a trained DETR's are where it sees nothing. Many of them would pass for xyxy."""
    corners = np.sort(np.random.default_rng(0).uniform(-0.5, 1.3, (400, 2, 2)).clip(0, 1), axis=1)
    boxes = corners[(corners[:, 1] > corners[:, 0]).all(axis=1)].reshape(1, -1, 4)[:, :100]
    assign, scores = gpubox.HungarianAssigner(backend=backend), SCORES[:1, :100]
    with pytest.raises(ValueError, match="cx, cy, w, h"):
        assign(BOXES[:1], None, as_centre_size(boxes), scores)
    assert assign(BOXES[:1], None, boxes, scores).labels.max() == 1


def test_no_diverged_query_is_taken_for_a_slip():
    rng, assign, scores = np.random.default_rng(0), gpubox.HungarianAssigner(), SCORES[:, :100]
    for _ in range(300):
        bounded = 0.5 + np.tanh(wild(rng, (2, 100, 4))) / 2
        untrained_corners = rng.normal(0.5, 0.04, 4) + rng.normal(
            0, rng.uniform(0, 0.3), bounded.shape
        )
        for predicted in gpubox.box_convert(bounded, "cxcywh", "xyxy"), untrained_corners:
            assert assign(BOXES, None, predicted, scores).labels.max() == 1


def test_probabilities_for_logits_get_a_warning(backend):
    logits = np.random.default_rng(0).normal(0, 0.3, SCORES.shape)
    predicted = np.stack([POINTS[False].boxes] * 2)
    for assign in (
        gpubox.TaskAlignedAssigner(POINTS[False], from_logits=True, backend=backend),
        gpubox.HungarianAssigner(from_logits=True, backend=backend),
    ):
        with pytest.warns(UserWarning, match=r"0\.\.1.*from_logits=False"):
            assign(BOXES, None, predicted, 1 / (1 + np.exp(-logits)))
        with warnings.catch_warnings(action="error"):
            for own in logits, logits * 0, logits - 4, logits + 4:
                assign(BOXES, None, predicted, own)


def test_no_object_in_the_last_column_is_named(backend):
    rng = np.random.default_rng(0)
    boxes, scores = smooth_boxes(rng, 100), rng.dirichlet([0.1, 0.1, 0.1, 5], 100)
    with pytest.raises(ValueError, match=r'last column.*background="last"'):
        gpubox.detect(boxes, scores, backend=backend)
    assert gpubox.detect(boxes, scores, background=True, backend=backend).labels[0] == 3
    assert gpubox.detect(boxes, scores[:, ::-1], backend=backend).counts
    with pytest.raises(ValueError, match="background"):
        gpubox.detect(boxes, scores, background="first")


@pytest.mark.parametrize("pixels", [True, False])
@pytest.mark.parametrize("kind", [gpubox.Assigner, gpubox.FCOSAssigner])
def test_a_valid_size_beyond_the_input_is_named(backend, kind, pixels):
    assign, unit = kind(POINTS[pixels], backend=backend), 1 if pixels else SIZE
    boxes, sizes = BOXES * SIZE / unit, np.array([SHAPE, SHAPE[::-1]]) / (1 if pixels else SHAPE)
    with pytest.raises(ValueError, match=r"valid_size: image 1.*beyond.*swapped"):
        assign(boxes, valid_size=sizes)
    assert assign(boxes, valid_size=sizes[[0, 0]]).labels.min() == 0
