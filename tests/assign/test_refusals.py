"""Bad input gets an error that names the cause, on every backend."""

import warnings

import numpy as np
import pytest

import gpubox

UNIT = [[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]]
PIXELS = [[0, 0, 50, 50], [50, 50, 100, 100]]
SOUND = [0.1, 0.1, 0.4, 0.4]


def batch_with(box, label=1):
    boxes, labels = np.tile(SOUND, (2, 3, 1)), np.ones((2, 3), np.asarray(label).dtype)
    boxes[1, 2], labels[1, 2] = box, label
    return boxes, labels


@pytest.mark.parametrize(
    ("box", "label", "cause"),
    [
        ([0, 0, np.nan, 1], 1, "NaN"),
        ([0, -np.inf, 0, 1], 0, "infinite"),
        ([2e18, 0, 2e18, 0], 1, "beyond 1e18"),
        ([0, 0, 1e300, 1], 1, "beyond 1e18"),
        ([0.5, 0.5, 0.2, 0.7], 1, "x, y, w, h or cx, cy, w, h"),
        ([0.5, 0.5, 0.5, 0.2], 0, "y2 < y1"),
        (SOUND, 0, "0 is background"),
        (SOUND, -3, "label"),
        (SOUND, 1.5, "whole"),
        (SOUND, np.nan, "whole"),
        (SOUND, 2**32 + 1, "label"),
        (SOUND, np.uint64(2**63 + 1), "label"),
        (SOUND, 2**64 + 1, "label"),
        (SOUND, -(10**400), "label"),
        ([0, 0, 30, 1], 1, "pixels.*units differ"),
    ],
)
def test_bad_boxes_are_located(backend, box, label, cause):
    with pytest.raises(ValueError, match=f"image 1, row 2.*{cause}"):
        gpubox.Assigner(UNIT, backend=backend)(*batch_with(box, label))


def test_kinds_of_fault_are_tested_in_order(backend):
    boxes, labels = [[0, 0, 9, 9], SOUND, [1, 1, 0, 0], [np.nan] * 4], [1, 0, 1, 1]
    for count, cause in enumerate(["units", "label", "x2 < x1", "NaN"], start=1):
        with pytest.raises(ValueError, match=f"row {count - 1}.*{cause}"):
            gpubox.Assigner(UNIT, backend=backend)(boxes[:count], labels[:count])


def test_normalized_boxes_on_pixel_anchors(backend):
    assign = gpubox.Assigner(PIXELS, backend=backend)
    with pytest.raises(ValueError, match=r"image 0, row 1.*0\.\.1.*units differ"):
        assign([[9, 9, 9, 9], SOUND])
    assert assign([SOUND, [60, 60, 90, 90]]).matches.tolist() == [0, 1]


def test_anchors_far_larger_than_a_small_image_are_still_in_0_to_1(backend):
    assign = gpubox.Assigner(gpubox.anchors.retinanet((32, 64)), backend=backend)
    assert assign([SOUND]).labels.max() == 1


def test_a_warning_points_at_the_caller():
    with pytest.warns(UserWarning, match="outside all anchors") as caught:
        gpubox.ssd_bboxes_encode([[200, 200, 220, 220, 1]], PIXELS)
    assert caught[0].filename == __file__


def test_padding_may_have_any_label_and_size(backend):
    found = gpubox.Assigner(UNIT, backend=backend)([[0, 0, 0, 99], [-1] * 4], [np.nan, -1])
    assert found.matches.tolist() == [-1, -1]


def test_regions_are_checked_too(backend):
    with pytest.raises(ValueError, match=r"ignore_regions: image 0, row 0.*pixels"):
        gpubox.Assigner(UNIT, backend=backend)([SOUND], ignore_regions=PIXELS)


@pytest.mark.parametrize("force", ["bipartite", "ties", None])
@pytest.mark.parametrize("box", [[200, 200, 220, 220], [60, 10, 90, 40], [100, 50, 120, 70]])
def test_a_box_outside_all_anchors_warns(backend, force, box):
    assign = gpubox.Assigner(PIXELS, force=force, backend=backend)
    if backend == "portable" and box[0] == 60:  # In a gap between anchors: it goes by their hull.
        box = [60, 110, 90, 140]
    with pytest.warns(UserWarning, match="image 1, row 0.*resized") as caught:
        assert (assign([[], [box]]).matches == -1).all()
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assign([[99, 99, 300, 300]])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"anchors": []}, "not be empty"),
        ({"anchors": np.ones((3, 5))}, r"\(A, 4\)"),
        ({"anchors": [SOUND, [0, 0, np.nan, 1]]}, "anchor 1.*finite"),
        ({"anchors": [[0, 0, np.inf, 1]]}, "finite"),
        ({"anchors": [[0, 0, 0, 1]]}, "area"),
        ({"anchors": [[1, 1, 0, 0]]}, "area"),
        ({"anchors": [[0, 0, 1e-30, 1e-30]]}, "area"),
        ({"threshold": 50}, "within 0..1"),
        ({"threshold": np.nan}, "within 0..1"),
        ({"ignore_from": 0}, "above 0"),
        ({"ignore_from": 0.6}, "at most the threshold"),
        ({"force": "best"}, "bipartite"),
        ({"variances": (10, 10, 5, 5)}, "reciprocals"),
        ({"variances": (0, 1, 1, 1)}, "above 0"),
        ({"variances": (1e-50, 1, 1, 1)}, "above 0"),
        ({"variances": (0.1, 0.2)}, "4 numbers"),
        ({"device": "tpu"}, "cuda:1"),
        ({"backend": "torch"}, "numba"),
    ],
)
def test_construction(settings, cause):
    with pytest.raises(ValueError, match=cause):
        gpubox.Assigner(**{"anchors": UNIT, **settings})


ASSIGN = gpubox.Assigner(UNIT)
OFFSETS, SCORES = np.zeros((1, 2, 4)), np.full((1, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ASSIGN(SOUND), r"\(G, 4\).*got \(4,\)"),
        (lambda: ASSIGN(np.ones((2, 5))), r"got \(2, 5\)"),
        (lambda: ASSIGN([SOUND, SOUND[:3]]), "boxes is not a regular array"),
        (lambda: ASSIGN([SOUND], [1, 2]), r"labels must have shape \(1,\)"),
        (lambda: ASSIGN([[SOUND], []], [[1]]), "2 images, but labels has 1"),
        (lambda: ASSIGN([[SOUND], []], [[], [1]]), r"labels\[0\]"),
        (lambda: ASSIGN([[SOUND]], ignore_regions=[SOUND]), r"\(1, R, 4\)"),
        (lambda: ASSIGN.decode(np.zeros((1, 4))), r"\(\.\.\., 2, 4\)"),
        (lambda: ASSIGN.detect(OFFSETS[:, :1], SCORES), "offsets must have shape"),
        (lambda: ASSIGN.detect(OFFSETS, SCORES[0]), "scores must have shape"),
        (lambda: ASSIGN.detect(OFFSETS, SCORES[..., :1]), "background=False"),
        (lambda: ASSIGN.detect(OFFSETS, SCORES, top_k=0), "top_k"),
        (lambda: ASSIGN.detect(OFFSETS, SCORES, clip=(0, 1)), "clip"),
        (lambda: gpubox.ssd_bboxes_encode([SOUND], UNIT), "class id"),
        (lambda: gpubox.hard_negative_mining([1, 2], [1]), "one shape"),
        (lambda: gpubox.hard_negative_mining([1], [1], -1), "at least 0"),
        (lambda: gpubox.hard_negative_mining([1], [1], min_negatives=-1), "at least 0"),
        (lambda: gpubox.normalize_bboxes(UNIT, (0, 0)), "above 0"),
        (lambda: gpubox.box_convert(UNIT, "xyxy", "ltrb"), "cxcywh"),
        (lambda: gpubox.box_convert([1, 2, 3], "xyxy", "xywh"), "4 coordinates"),
        (lambda: gpubox.box_iou(SOUND, UNIT), r"\(\.\.\., N, 4\)"),
        (lambda: gpubox.box_iou(UNIT, UNIT, kind="siou"), "giou"),
        (lambda: gpubox.box_iou(UNIT, [SOUND] * 3, aligned=True), "do not broadcast"),
        (lambda: gpubox.encode_boxes([SOUND, [1, 1, 0, 2]], UNIT), "row 1.*x2 < x1"),
        (lambda: gpubox.encode_boxes([SOUND], [[0, 0, 0, 1]]), "area"),
        (lambda: gpubox.crop_boxes(UNIT, (0.5, 0, 0.5, 1)), "window"),
        (lambda: gpubox.crop_boxes(UNIT, (10, 10, 200, 200)), "pixels"),
        (lambda: gpubox.normalize_bboxes(UNIT, (3, 375, 500)), "channels-first"),
        (
            lambda: gpubox.encode_boxes(np.float32([0, 0, 1e-30, 6]), np.float32([0, 0, 1e18, 9])),
            "row",
        ),
        (lambda: ASSIGN(np.ma.masked_greater([SOUND], 0.3)), "boxes has masked entries"),
        (lambda: gpubox.Assigner([SOUND, [1]]), "anchors is not a regular array"),
        (lambda: gpubox.flip_boxes(UNIT, horizontal=[True, False]), "one for each image"),
        (lambda: gpubox.flip_boxes([SOUND, [10, 20, 110, 220]]), "row 1.*pixels.*image_shape"),
        (lambda: gpubox.flip_boxes([[[100, 100, 102, 102]] * 2000]), "image 0, row 0.*pixels"),
        (lambda: gpubox.crop_boxes([[10, 20, 110, 220]], (0, 0, 0.5, 1)), "pixels.*image_shape"),
        (lambda: gpubox.flip_boxes(UNIT, image_shape=(300, 300)), "leave image_shape out"),
        (lambda: gpubox.uncrop_boxes(PIXELS, (0, 0, 0.5, 1)), "pixels"),
        (lambda: gpubox.normalize_bboxes([UNIT], [[0, 9]]), "above 0"),
        (lambda: gpubox.letterbox_window([[0, 9]], (9, 9)), "above 0"),
        (lambda: gpubox.hard_negative_mining(*np.ones((2, 2, 9, 1))), "drop the axis"),
        (lambda: ASSIGN.detect(OFFSETS, SCORES, clip=(300, 300)), "clip.*units differ"),
        (lambda: gpubox.Assigner(PIXELS).detect(OFFSETS, SCORES, clip=(1, 1)), "units differ"),
        (lambda: gpubox.detect([PIXELS], SCORES, clip=(1, 1)), "units differ"),
        (lambda: ASSIGN.detect(OFFSETS, SCORES, max_detections=10**8), "limit.*1,000,000"),
        (lambda: ASSIGN([SOUND], valid_size=(300, 300)), "valid_size.*units differ"),
        (lambda: ASSIGN([SOUND], valid_size=(0, 1)), "valid_size.*above 0"),
        (lambda: ASSIGN([[SOUND]], valid_size=(1, 1)), r"valid_size must have shape \(1, 2\)"),
        (lambda: gpubox.nms(UNIT, [1], 0.5), "scores must have shape"),
        (lambda: gpubox.nms(UNIT, [1, 2], 1.5), "iou_threshold"),
    ],
)
def test_wrong_shapes_and_values(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: ASSIGN([SOUND], ["cat"]),
        lambda: ASSIGN(np.ones((1, 4), complex)),
        lambda: ASSIGN(None),
        lambda: gpubox.Assigner("ssd300"),
        lambda: gpubox.anchors.grid((9, 9), 3, [2]),
        lambda: gpubox.Assigner(UNIT, threshold="0.5"),
        lambda: gpubox.box_convert([["a"] * 4], "xyxy", "xywh"),
        lambda: gpubox.hard_negative_mining([1], [1], min_negatives=1.5),
    ],
)
def test_wrong_types(call):
    with pytest.raises(TypeError, match="must"):
        call()


def test_bad_input_to_nms_and_detect(backend):
    with pytest.raises(ValueError, match=r"row 1.*x2 < x1"):
        gpubox.nms([SOUND, [5, 5, 2, 2]], [1, 2], 0.5, backend=backend)
    with pytest.raises(ValueError, match=r"row 0.*NaN"):
        gpubox.nms([[np.nan] * 4], [1], 0.5, backend=backend)
    detect = gpubox.Assigner(UNIT, backend=backend).detect
    for score in -0.1, 1.5:
        with pytest.raises(ValueError, match=r"image 0, anchor 1.*logits"):
            detect(OFFSETS, [[[0.5, 0.5], [0.5, score]]])
    assert detect(OFFSETS, [[[1, -0.0], [0, 1]]]).counts == 1


@pytest.mark.parametrize("columns", [2, 17, 40])
def test_scores_that_are_no_softmax_need_a_word_on_background(backend, columns):
    scores = np.full((2, 50, columns), 1 / columns)
    scores[1, 37] = np.arange(columns) == 0
    scores[1, 38:40, -1] += 0.1, -0.02
    boxes = np.broadcast_to(SOUND, (2, 50, 4))
    with pytest.raises(ValueError, match=r"image 1, anchor 38.*background=False.*background=True"):
        gpubox.detect(boxes, scores, backend=backend)
    for background in False, True:
        found = gpubox.detect(boxes, scores, background=background, backend=backend)
        assert found.labels[1, 0] == (columns - 1 if background else 1)


ON_A_MAP = np.array([[5e5, 5.4e6, 5e5 + 0.2, 5.4e6 + 0.2]] * 2)
TILE = [[5e5, 5.4e6, 5e5 + 64, 5.4e6 + 64]]


@pytest.mark.parametrize(
    "call",
    [
        lambda **how: gpubox.nms(ON_A_MAP, [2, 1], 0.5, **how),
        lambda **how: gpubox.nms(np.add(PIXELS, 2**31 + 1), [2, 1], 0.5, **how),
        lambda **how: gpubox.box_iou(np.add(PIXELS, 2**31 + 1), PIXELS, **how),
        lambda **how: gpubox.box_iou(np.add(PIXELS, 2**31 + 1), PIXELS, aligned=True, **how),
        lambda **how: gpubox.Assigner(TILE, **how)(ON_A_MAP),
        lambda **how: gpubox.Assigner(TILE, **how)([ON_A_MAP, ON_A_MAP[:1]]),
        lambda **how: gpubox.Assigner(TILE, **how)(TILE, ignore_regions=ON_A_MAP),
        lambda **how: gpubox.Assigner(ON_A_MAP, **how),
        lambda **how: gpubox.detect(ON_A_MAP, SCORES[0], **how),
    ],
)
@pytest.mark.parametrize("backend", ["numpy", "numba", "cuda"], indirect=True)
def test_coordinates_that_float32_cannot_hold(backend, call):
    with pytest.raises(ValueError, match=r"row 0.*precision of float32.*origin"):
        call(backend=backend)


def test_the_portable_backend_refuses_such_ground_truth_too():
    with pytest.raises(ValueError, match=r"row 0.*precision of float32.*origin"):
        gpubox.Assigner(TILE, backend="portable")(ON_A_MAP)


def test_ordinary_float64_boxes_and_slivers_pass(backend):
    boxes = [[0.3, 0.1, 0.3 + 1e-12, 0.9], [90_000.1, 90_000.1, 90_012.3, 90_012.3]] * 2
    assert gpubox.nms(boxes, [4, 3, 2, 1], 0.5, backend=backend).tolist() == [0, 1, 2]


def endless(*shape):
    """An array of any size that takes no memory."""
    return np.broadcast_to(np.float64(1), shape)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gpubox.Assigner(endless(2**40, 4)),
        lambda: ASSIGN(endless(2**40, 4)),
        lambda: ASSIGN(endless(2**20, 2**20, 4)),
        lambda: ASSIGN(endless(2**40, 0, 4)),
        lambda: ASSIGN.detect(OFFSETS, endless(1, 2, 2**40)),
        lambda: ASSIGN.detect(OFFSETS, SCORES, max_detections=2**40),
        lambda: gpubox.hard_negative_mining(endless(2**40), endless(2**40)),
        lambda: gpubox.box_iou(endless(2**40, 4), UNIT),
        lambda: gpubox.nms(endless(2**40, 4), endless(2**40), 0.5),
    ],
)
def test_sizes_past_the_indices_are_refused_before_any_allocation(call):
    with pytest.raises(ValueError, match="too many"):
        call()
