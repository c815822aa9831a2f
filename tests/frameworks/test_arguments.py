"""Tensors in less usual places: in lists, or as the lesser arguments alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torchvision.tv_tensors import BoundingBoxes

import gpubox

ANCHORS = np.float32([[0, 0, 10, 10], [4, 0, 14, 10]])
BOXES = np.float32([[0, 0, 6, 6], [1, 1, 6, 6]])
ASSIGN = gpubox.Assigner(ANCHORS)
CALLS = {
    "assign": (lambda x: ASSIGN(x).matches, BOXES),
    "ssd": (lambda x: gpubox.ssd_bboxes_encode(x, ANCHORS)[0], np.float32([[[0, 0, 6, 6, 3]]] * 2)),
    "mining": (lambda x: gpubox.hard_negative_mining(x, [[1, 0, 0, 0]] * 2, 1), BOXES),
    "nms": (lambda x: gpubox.nms(x, [1, 2], 0.5), BOXES),
    "detect": (lambda x: ASSIGN.detect(x, [[0.5, 0.5], [0.1, 0.9]]).boxes, BOXES / 9),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_list_of_tensors_that_record_gradients(name):
    call, array = CALLS[name]
    found = call(list(torch.tensor(array, requires_grad=True)))
    assert isinstance(found, torch.Tensor)
    assert_array_equal(found, call(array))


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("form", [list, torch.nested.nested_tensor])
def test_ssd_bboxes_encode_takes_images_of_different_lengths(form):
    images = [
        torch.tensor([[0.0, 0, 6, 6, 3], [1, 1, 6, 6, 4]]),
        torch.tensor([[5.0, 0, 14, 9, 7]]),
    ]
    labels, _, positive = gpubox.ssd_bboxes_encode(form(images), ANCHORS)
    assert labels.tolist() == [[3, 4], [0, 7]]
    assert torch.equal(positive, labels > 0)


def test_a_gradient_reaches_the_image_shape():
    shape = torch.tensor([2.0, 4.0], requires_grad=True)
    gpubox.normalize_bboxes(torch.ones(4), shape).sum().backward()
    assert shape.grad.tolist() == [-0.5, -0.125]


def test_constant_boxes_with_a_traced_flag_or_shape():
    boxes = jnp.asarray(BOXES / 8)
    flipped = jax.jit(lambda flag: gpubox.flip_boxes(boxes, horizontal=flag))(True)
    assert_array_equal(flipped, gpubox.flip_boxes(BOXES / 8))
    halved = jax.jit(lambda shape: gpubox.normalize_bboxes(boxes, shape))(jnp.array([2, 2]))
    assert_array_equal(halved, BOXES / 16)


EVERY_USE = {
    **{name: CALLS[name][0] for name in ("assign", "nms", "detect")},
    "list": lambda x: ASSIGN([x]),
    "regions": lambda x: ASSIGN(BOXES, ignore_regions=x),
    "anchors": gpubox.Assigner,
    "iou": lambda x: gpubox.box_iou(BOXES, x),
    "iou with a gradient": lambda x: gpubox.box_iou(torch.ones(1, 4, requires_grad=True), x),
    "flip": lambda x: gpubox.flip_boxes(x, image_shape=(20, 20)),
    "crop": lambda x: gpubox.crop_boxes(x, (0, 0, 1, 1), image_shape=(20, 20)),
    "normalize": lambda x: gpubox.normalize_bboxes(x, (20, 20)),
    "encode": lambda x: gpubox.encode_boxes(x, ANCHORS),
    "center_size": gpubox.convert_bboxes_to_center_size,
}


@pytest.mark.parametrize("name", EVERY_USE)
@pytest.mark.parametrize("declared", ["XYWH", "CXCYWH"])
def test_torchvisions_boxes_are_taken_only_as_corners(name, declared):
    EVERY_USE[name](BoundingBoxes(BOXES, format="XYXY", canvas_size=(20, 20)))
    with pytest.raises(ValueError, match=f"(?i)BoundingBoxes are '?{declared}"):
        EVERY_USE[name](BoundingBoxes(BOXES, format=declared, canvas_size=(20, 20)))


def test_box_convert_takes_torchvisions_boxes_in_their_own_format():
    boxes = BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(20, 20))
    assert gpubox.box_convert(boxes, "xywh", "xyxy").tolist() == [[1, 2, 4, 6]]
