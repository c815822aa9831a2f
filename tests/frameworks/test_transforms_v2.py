"""The recipe for torchvision's `transforms.v2`, and gpubox's own flips and crops beside them."""

import pytest
import torch
from torch.testing import assert_close
from torchvision.transforms import v2

import gpubox
from examples.recipes.transforms_v2 import Augmented, collate
from tests.support.processes import ROOT

SHAPE = 96, 128
EVERYTHING = range(4)


@pytest.fixture(scope="module")
def data():
    return gpubox.load(ROOT / "examples/sample")


def batch_through(data, *transforms):
    examples = Augmented(data, v2.Compose([v2.Resize(SHAPE), *transforms]))
    return next(iter(torch.utils.data.DataLoader(examples, len(data), collate_fn=collate)))


def in_pixels(data):
    boxes, labels = map(torch.from_numpy, data.batch(EVERYTHING))
    return boxes * torch.tensor(SHAPE[::-1] * 2), labels


def test_a_flipped_batch_is_gpuboxs_own(data):
    images, boxes, labels = batch_through(data, v2.RandomHorizontalFlip(1))
    expected, expected_labels = in_pixels(data)
    assert images.shape == (4, 3, *SHAPE)
    assert_close(boxes, gpubox.flip_boxes(expected, image_shape=SHAPE))
    assert_close(labels, expected_labels)


def test_boxes_that_a_crop_removes_are_padding(data):
    _, boxes, labels = batch_through(data, v2.CenterCrop((48, 32)))
    whole, _ = in_pixels(data)
    window = 0.375, 0.25, 0.625, 0.75
    expected = gpubox.crop_boxes(whole, window, min_visible=0, image_shape=SHAPE)
    is_left = expected.any(-1)
    assert 0 < is_left.sum() < (labels > 0).sum()
    assert_close(boxes[is_left], expected[is_left])

    assign = gpubox.FCOSAssigner(gpubox.anchors.points((48, 32), [4], pixels=True))
    matched = [set(image.tolist()) - {-1} for image in assign(boxes, labels).matches]
    assert matched == [set(image.nonzero().flatten().tolist()) for image in is_left]


def test_a_transform_may_change_the_box_format(data):
    _, boxes, _ = batch_through(data, v2.ConvertBoundingBoxFormat("XYWH"))
    assert_close(boxes, in_pixels(data)[0])
