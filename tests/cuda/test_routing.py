"""CuPy arrays through the public functions, and what each call asks of the GPU."""

import numpy as np
import pytest

import gpubox
from tests.support.point_rules import RULES, scene_for
from tests.support.strategies import smooth_boxes

from .cases import assert_same

_rng = np.random.default_rng(0)
ANCHORS = smooth_boxes(_rng, 200, 0.2)
BOXES = smooth_boxes(_rng, 12, 0.2).reshape(2, 6, 4)
LABELS = _rng.integers(1, 9, (2, 6), "i4")
OFFSETS = _rng.normal(0, 0.2, (2, 200, 4)).astype("f4")
SCORES = _rng.dirichlet(np.ones(3), (2, 200)).astype("f4")


def assigner(**settings):
    return gpubox.Assigner(ANCHORS, **settings)


# Each takes BOXES, LABELS, OFFSETS and SCORES.
CALLS = {
    "assign": lambda b, n, o, s: assigner()(b, n, ignore_regions=b[:, :2]),
    "assign one image": lambda b, n, o, s: assigner()(b[1]),
    "assign a list": lambda b, n, o, s: assigner()([b[0], b[1, :2]], [n[0], n[1, :2]]),
    "assign no boxes": lambda b, n, o, s: assigner()(b[:, :0]),
    "assign no images": lambda b, n, o, s: assigner()(b[:0]),
    "assign with host labels": lambda b, n, o, s: assigner()(b, LABELS.tolist()),
    "assign on numpy": lambda b, n, o, s: assigner(backend="numpy")(b, n),
    "assign other dtypes": lambda b, n, o, s: assigner()(b.astype("f2"), n.astype("f8")),
    "assign backwards": lambda b, n, o, s: assigner()(b[::-1, ::-1], n[::-1, ::-1]),
    "assign off a 16-byte boundary": lambda b, n, o, s: assigner()(
        gpubox.get_array_module(b).concatenate([b[0, 0, :1], b[0, 0]])[1:].reshape(1, 4)
    ),
    "anchors on the GPU": lambda b, n, o, s: gpubox.Assigner(b[0])(b[0]),
    "ssd_bboxes_encode": lambda b, n, o, s: gpubox.ssd_bboxes_encode(
        gpubox.get_array_module(b).concatenate([b, n[..., None]], -1), ANCHORS
    ),
    "mining": lambda b, n, o, s: [gpubox.hard_negative_mining(s[..., 0], s[..., 1] < 0.1)],
    "mining by floats": lambda b, n, o, s: [gpubox.hard_negative_mining(n, n - 3.0, 0.5)],
    "iou": lambda b, n, o, s: [gpubox.box_iou(b, ANCHORS)],
    "iou broadcast": lambda b, n, o, s: [gpubox.box_iou(b[:, None], b)],
    "iou aligned": lambda b, n, o, s: [gpubox.box_iou(b[0], b[1], aligned=True)],
    "nms": lambda b, n, o, s: [gpubox.nms(b[0], s[0, :6, 0], 0.2)],
    "nms by class": lambda b, n, o, s: [gpubox.nms(b[0], s[0, :6, 0], 0.1, labels=n[0] > 4)],
    "detect": lambda b, n, o, s: assigner().detect(o, s, clip=(1, 1)),
    "detect one image": lambda b, n, o, s: assigner().detect(o[1], s[1]),
    "decode": lambda b, n, o, s: [assigner().decode(o)],
    "encode": lambda b, n, o, s: [gpubox.encode_boxes(b, b[::-1])],
    "convert": lambda b, n, o, s: [gpubox.box_convert(b, "xyxy", "cxcywh")],
    "normalize": lambda b, n, o, s: [gpubox.normalize_bboxes(b, (2, 4))],
    "flip": lambda b, n, o, s: [gpubox.flip_boxes(b, horizontal=[True, False])],
    "crop each": lambda b, n, o, s: [gpubox.crop_boxes(b, b[:, 0], image_shape=n[:, 1:3])],
    "uncrop": lambda b, n, o, s: [gpubox.uncrop_boxes(b, b[:, 0])],
    "letterbox": lambda b, n, o, s: [gpubox.letterbox_window(n[:, :2], (3, 4))],
    "encode all pairs": lambda b, n, o, s: [gpubox.encode_boxes(b[:, None], b[None, :, :1])],
    "convert halves": lambda b, n, o, s: [gpubox.box_convert(b.astype("f2"), "yxyx", "xywh")],
    "convert integers": lambda b, n, o, s: [gpubox.box_convert(n[:, :4], "xywh", "xyxy")],
    "decode doubles": lambda b, n, o, s: [assigner().decode(o.astype("f8"))],
    "assign a mixed list": lambda b, n, o, s: assigner()(
        [b[0, ::2], b[1, :0], b[1].astype("f8")], [n[0, ::2], n[1, :0], n[1].astype("i8")]
    ),
    "assign huge labels": lambda b, n, o, s: assigner(check=False)(b, n.astype("i8") * 2**29),
    "assign valid sizes": lambda b, n, o, s: assigner()(b, valid_size=b[:, 0, 2:]),
    "crop": lambda b, n, o, s: [gpubox.crop_boxes(b, [0.1, 0.1, 0.8, 0.9])],
}


@pytest.mark.parametrize("name", CALLS)
def test_cupy_arrays_in_give_cupy_arrays_out(cupy, name):
    inputs = BOXES, LABELS, OFFSETS, SCORES
    on_gpu = [cupy.asarray(array) for array in inputs]
    found = CALLS[name](*on_gpu)
    assert {type(part) for part in found} == {cupy.ndarray}
    assert gpubox.get_array_module(found[0]) is cupy
    assert_same([part.get() for part in found], CALLS[name](*inputs))
    assert_same([array.get() for array in on_gpu], inputs)


def test_the_device_argument_decides_where_targets_are_left(cupy):
    expected = assigner()(BOXES, LABELS)
    assert_same([part.get() for part in assigner(device="cuda")(BOXES, LABELS)], expected)
    assert_same(assigner(device="cpu")(cupy.asarray(BOXES), LABELS), expected)


def test_faults_in_gpu_arrays_are_located(cupy):
    boxes, scores = BOXES.copy(), SCORES.copy()
    boxes[1, 3, 0], scores[1, 7, 2] = np.nan, 1.5
    with pytest.raises(ValueError, match="image 1, row 3"):
        assigner()(cupy.asarray(boxes))
    with pytest.raises(ValueError, match="row 3"):
        gpubox.nms(cupy.asarray(boxes[1]), np.ones(6), 0.5)
    with pytest.raises(ValueError, match="image 1, anchor 7"):
        assigner().detect(cupy.asarray(OFFSETS), cupy.asarray(scores))


def traffic(emulated, call):
    """What a call asks of the GPU once the anchors are there."""
    call()
    emulated.record.clear()
    call()
    return emulated.record


@pytest.mark.parametrize("check", [True, False])
def test_host_boxes_cost_one_upload_and_no_wait(emulated, check):
    assign = assigner(device="cuda", check=check)
    record = traffic(emulated, lambda: assign(BOXES, LABELS, ignore_regions=BOXES[:, :1]))
    assert (record.uploads, record.waits, record.operations) == (1, 0, [])


def test_mining_and_iou_are_one_launch_without_a_wait(emulated):
    boxes, losses, mask = map(emulated.asarray, (BOXES, SCORES, SCORES < 0.1))
    for call in (
        lambda: gpubox.hard_negative_mining(losses, mask),
        lambda: gpubox.box_iou(boxes, boxes),
    ):
        record = traffic(emulated, call)
        assert (record.waits, record.operations, len(record.launches)) == (0, [], 1)


def test_int64_labels_and_lists_of_images_take_no_conversion(emulated):
    assign = assigner()
    boxes, labels = emulated.asarray(BOXES), emulated.asarray(LABELS.astype("i8"))
    images = [[batch[i % 2, : i % 7] for i in range(32)] for batch in (boxes, labels)]
    for given, launches in ((boxes, labels), 3), (images, 5):
        record = traffic(emulated, lambda given=given: assign(*given))
        assert (record.uploads, record.waits, record.operations) == (0, 0, [])
        assert len(record.launches) == launches


def test_a_list_of_more_images_than_one_launch_pads(cupy):
    images = [BOXES[index % 2, : index % 3] for index in range(300)]
    assign = gpubox.Assigner(ANCHORS[:5], force=None, threshold=0.1, check=False)
    assert_same([part.get() for part in assign(list(map(cupy.asarray, images)))], assign(images))


@pytest.mark.parametrize(
    "name", ["iou aligned", "convert", "convert halves", "normalize", "crop", "decode"]
)
def test_box_arithmetic_is_one_launch_and_nothing_else(emulated, name):
    boxes, labels, offsets, scores = map(emulated.asarray, (BOXES, LABELS, OFFSETS, SCORES))
    assign = assigner()
    call = (lambda *_: assign.decode(offsets)) if name == "decode" else CALLS[name]
    record = traffic(emulated, lambda: call(boxes, labels, offsets, scores))
    assert (record.uploads, record.waits, len(record.launches)) == (0, 0, 1)
    assert record.operations == ["astype"] * (name == "convert halves")  # The test's own.


@pytest.mark.parametrize("by_class", [False, True])
def test_nms_of_a_few_hundred_is_four_launches_and_one_wait(emulated, by_class):
    boxes, scores = emulated.asarray(ANCHORS), emulated.asarray(SCORES[0, :, 0].copy())
    labels = scores > 0.3 if by_class else None
    record = traffic(emulated, lambda: gpubox.nms(boxes, scores, 0.5, labels=labels))
    assert (record.uploads, record.waits, record.operations, len(record.launches)) == (0, 1, [], 4)


@pytest.mark.parametrize(
    ("name", "launches"), [("task-aligned", 6), ("SimOTA", 6), ("ATSS", 5), ("FCOS", 5)]
)
def test_point_rules_are_a_few_launches_in_little_memory(emulated, name, launches):
    points, rule = gpubox.anchors.points((64, 96), pixels=True), RULES[name]
    scene = scene_for(np.random.default_rng(0), points, 30)
    arrays = [emulated.asarray(x) for x in (scene.boxes, scene.labels, *rule.predictions(scene))]
    assign = rule.kind(points)
    record = traffic(emulated, lambda: assign(*arrays))
    assert (record.uploads, record.waits, record.operations) == (0, 0, [])
    assert len(record.launches) == launches
    assert record.allocated <= 2 * len(points) * (28 + 16)


def test_host_boxes_go_to_the_predictions(cupy):
    points = gpubox.anchors.points((64, 96), pixels=True)
    scene, assign = scene_for(np.random.default_rng(0), points, 3), gpubox.SimOTAAssigner(points)
    found = assign(*scene[:2], *map(cupy.asarray, scene[2:]))
    assert_same([part.get() for part in found[:3]], assign(*scene)[:3])


def test_assignment_allocates_nothing_but_its_outputs(emulated):
    assign, boxes, labels = assigner(), emulated.asarray(BOXES), emulated.asarray(LABELS)
    assert traffic(emulated, lambda: assign(boxes, labels)).allocated == 2 * len(ANCHORS) * 24


def test_work_follows_the_data_or_the_device_argument_to_a_second_gpu(emulated):
    expected, assign = assigner()(BOXES), assigner()
    on_first = emulated.asarray(BOXES)
    with emulated.cuda.Device(1):
        on_second = emulated.asarray(BOXES)
    for found, device in (
        (assign(on_first), 0),
        (assign(on_second), 1),
        (assigner(device="cuda:1")(BOXES), 1),
        (assigner(device="cuda:1")(on_first), 1),
    ):
        assert {part.device.id for part in found} == {device}
        assert_same([part.get() for part in found], expected)
    assert emulated.cuda.runtime.getDevice() == 0
