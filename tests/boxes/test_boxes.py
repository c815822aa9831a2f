"""Plain box arithmetic."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from tests.oracles import core as oracle
from tests.support.strategies import generators, smooth_boxes

ONE_BOX = {
    "xyxy": (10, 20, 40, 80),
    "yxyx": (20, 10, 80, 40),
    "xywh": (10, 20, 30, 60),
    "cxcywh": (25, 50, 30, 60),
}


@pytest.mark.parametrize(("in_fmt", "out_fmt"), list(itertools.product(ONE_BOX, repeat=2)))
@pytest.mark.parametrize("shape", [(4,), (2, 3, 4), (5001, 4)])
def test_box_convert(in_fmt, out_fmt, shape):
    boxes = np.broadcast_to(np.float32(ONE_BOX[in_fmt]), shape)
    found = gpubox.box_convert(boxes, in_fmt, out_fmt)
    assert_array_equal(found, np.broadcast_to(np.float32(ONE_BOX[out_fmt]), shape), strict=True)
    assert not np.shares_memory(found, boxes)


@pytest.mark.parametrize("in_fmt", ONE_BOX)
@pytest.mark.parametrize("out_fmt", ONE_BOX)
@pytest.mark.parametrize("rows", [1, 2000])
def test_padding_stays_as_it_is_in_every_format(in_fmt, out_fmt, rows):
    padding = np.tile(np.float32([[-1] * 4, [0] * 4]), (rows, 1))
    assert_array_equal(gpubox.box_convert(padding, in_fmt, out_fmt), padding)


@pytest.mark.parametrize(
    ("given", "kept"), [("f2", "f4"), ("u1", "f4"), ("i8", "f4"), ("f8", "f8"), (">f8", "f8")]
)
def test_only_float64_stays_wide(given, kept):
    found = gpubox.normalize_bboxes(np.array([[50, 50, 100, 200]], given), (200, 100, 3))
    assert_array_equal(found, np.array([[0.5, 0.25, 1, 1]], kept), strict=True)


def test_no_boxes():
    assert gpubox.normalize_bboxes([], (5, 5)).shape == (0, 4)
    assert gpubox.flip_boxes([]).shape == (0, 4)
    assert gpubox.crop_boxes([], (0, 0, 1, 1)).shape == (0, 4)


@given(
    rng=generators,
    count=st.sampled_from([1, 7, 50]),
    variances=st.sampled_from([(1, 1, 1, 1), (0.1, 0.15, 0.2, 0.3)]),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_encode_and_decode(rng, count, variances, dtype):
    boxes, anchors = (smooth_boxes(rng, count, 0.02).astype(dtype) for _ in range(2))
    tolerance = 1e-5 if dtype == "f4" else 1e-12
    offsets = gpubox.encode_boxes(boxes, anchors, variances)
    expected = [oracle.encode(*pair, variances) for pair in zip(boxes, anchors, strict=True)]
    assert_allclose(offsets, expected, rtol=tolerance, atol=tolerance)
    assert_allclose(gpubox.decode_boxes(offsets, anchors, variances), boxes, atol=tolerance)


def test_padding_encodes_to_zero():
    padding = [[0, 0, 0, 0], [-1, -1, -1, -1], [1, 2, 1, 5]]
    assert not gpubox.encode_boxes(padding, [0, 0, 3, 3]).any()
    assert not gpubox.encode_boxes(padding, padding).any()


def test_decoding_caps_the_sides():
    found = gpubox.decode_boxes([0, 0, 1e9, np.inf], [-1, -2, 1, 2])
    assert_allclose(found, [-62.5, -125, 62.5, 125])


def painted(box, side=16):
    image = np.zeros((side, side), bool)
    x1, y1, x2, y2 = np.round(np.multiply(box, side)).astype(int)
    image[y1:y2, x1:x2] = True
    return image


def test_flips_follow_the_image_and_spare_padding():
    boxes = np.tile(np.float32([[1, 2, 5, 9], [0, 0, 0, 0]]) / 16, (4, 1, 1))
    across, down = [True, False, True, False], [False, True, True, False]
    found = gpubox.flip_boxes(boxes, horizontal=across, vertical=down)
    for image, axes in enumerate([(1,), (0,), (0, 1), ()]):
        assert_array_equal(painted(found[image, 0]), np.flip(painted(boxes[image, 0]), axes))
    assert not found[:, 1].any()
    assert_array_equal(gpubox.flip_boxes(boxes[0]), found[0])


def test_crops_follow_the_image():
    boxes = np.float32([[6, 5, 9, 8], [2, 4, 6, 12], [1, 4, 5, 6], [0, 4, 5, 6], [0, 0, 4, 4]]) / 16
    found = gpubox.crop_boxes(boxes, (0.25, 0.25, 0.75, 0.75))
    assert found.dtype == np.float32
    for before, after in zip(boxes[:3], found[:3], strict=True):  # The third is a quarter visible.
        assert_array_equal(painted(after, 8), painted(before)[4:12, 4:12])
    assert not found[3:].any()
    assert not gpubox.crop_boxes(boxes[4], (0.25, 0.25, 0.75, 0.75), min_visible=0).any()


def test_a_window_for_each_image_may_zoom_out():
    found = gpubox.crop_boxes([[[0, 0, 1, 1]]] * 2, [[0, 0, 1, 1], [-1, 0, 1, 4]])
    assert found.tolist() == [[[0, 0, 1, 1]], [[0.5, 0, 1, 0.25]]]


@pytest.mark.parametrize(
    "box",
    [(0.5, 0.2, 0.3, 0.6), (0.1, 0.1, np.nan, 0.4), (0.1, 0.1, np.inf, 0.4)],
)
def test_cropping_does_not_hide_a_malformed_box(box):
    assert_array_equal(gpubox.crop_boxes([box], (0, 0, 0.9, 0.9)), [box])


@pytest.mark.parametrize("count", [1, 2000])
def test_flips_and_crops_in_pixels(count):
    boxes = np.tile(np.float32([[10, 20, 110, 220], [0, 0, 0, 0]]), (count, 1))
    flipped = gpubox.flip_boxes(boxes, vertical=True, image_shape=(400, 500))
    assert flipped.tolist() == [[390, 180, 490, 380], [0, 0, 0, 0]] * count
    cropped = gpubox.crop_boxes(boxes, (0.125, 0, 1, 0.5), image_shape=(400, 400))
    assert cropped.tolist() == [[0, 20, 60, 200], [0, 0, 0, 0]] * count


def test_a_shape_for_each_image():
    boxes, shapes = np.tile(np.float32([10, 20, 50, 40]), (2, 1, 1)), [[80, 100], [40, 200]]
    assert gpubox.flip_boxes(boxes, image_shape=shapes)[:, 0, 0].tolist() == [50, 150]
    normalized = gpubox.normalize_bboxes(boxes, np.float64(shapes))
    assert_array_equal(normalized[:, 0, 2:], np.float32([[0.5, 0.5], [0.25, 1]]), strict=True)
    assert_allclose(gpubox.denormalize_bboxes(normalized, shapes), boxes)


def test_a_letterbox_keeps_squares_square_and_leads_back():
    shapes, squares = np.array([[100, 400], [300, 150]]), np.float32([[[20, 30, 60, 70]]] * 2)
    windows = gpubox.letterbox_window(shapes, (320, 640))
    inside = gpubox.crop_boxes(gpubox.normalize_bboxes(squares, shapes), windows)
    expected = [[32, 128, 96, 192], np.add(squares[1, 0] * 320 / 300, (240, 0, 240, 0))]
    assert_allclose(gpubox.denormalize_bboxes(inside, (320, 640))[:, 0], expected, 1e-5)
    back = gpubox.denormalize_bboxes(gpubox.uncrop_boxes(inside, windows), shapes)
    assert_allclose(back, squares, 1e-5)


@pytest.mark.parametrize(
    ("shape", "side", "place"),
    [
        ((427, 640), 640, [0, 106, 640, 533]),  # The odd pixel goes to the bottom.
        ((500, 333), 640, [107, 0, 533, 640]),
        ((5, 128), 64, [0, 31, 64, 33]),  # 2.5 and 3.5 pixels round to the even side.
        ((7, 128), 64, [0, 30, 64, 34]),
        ((1, 1000), 64, [0, 31, 64, 32]),
    ],
)
def test_a_letterboxed_image_lies_on_whole_pixels(shape, side, place):
    window = gpubox.letterbox_window(shape, (side, side))
    assert_allclose(gpubox.crop_boxes([0, 0, 1, 1], window) * side, place, atol=1e-4)


def test_a_thin_strip_can_be_letterboxed():
    window = gpubox.letterbox_window((10, 400), (64, 64))
    assert_allclose(gpubox.crop_boxes([0, 0, 1, 1], window), [0, 31 / 64, 1, 33 / 64], 1e-6)


@pytest.mark.parametrize("rows", [1, 5000])
def test_an_inverted_anchor_does_not_excuse_an_inverted_box(rows):
    with pytest.raises(ValueError, match="row 0 cannot be encoded"):
        gpubox.encode_boxes([[15, 10, 5, 0]] * rows, [[10, 10, 0, 0]] * rows)


def test_flags_do_not_widen_the_boxes():
    flipped = gpubox.flip_boxes(np.float32([[[0, 0, 0.25, 1]]] * 2), horizontal=[1.0, 0.0])
    assert_array_equal(flipped[:, 0, 0], np.float32([0.75, 0]), strict=True)
