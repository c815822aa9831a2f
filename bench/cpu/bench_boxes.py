"""Plain box arithmetic, and building anchors."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpubox

from .. import peers
from ..contenders import FLOOR, OURS, enter
from ..workloads import VARIANCES, boxes


def torchvision_functions():
    import torch
    from torchvision import ops
    from torchvision.models.detection._utils import BoxCoder
    from torchvision.transforms.v2 import functional
    from torchvision.tv_tensors import BoundingBoxFormat

    coder, corners = BoxCoder([1 / variance for variance in VARIANCES]), BoundingBoxFormat.XYXY
    sides = torch.tensor([500.0, 375, 500, 375])

    def crop(boxes):
        inside, _ = functional.crop_bounding_boxes(boxes * 8, corners, 1, 2, 6, 4)
        inside = inside / torch.tensor([4.0, 6, 4, 6])
        return inside * (ops.box_area(inside) * (24 / 64) >= 0.25 * ops.box_area(boxes))[:, None]

    return {
        "box_convert": lambda boxes: ops.box_convert(boxes, "xywh", "xyxy"),
        "convert_bboxes_to_center_size": lambda boxes: ops.box_convert(boxes, "xyxy", "cxcywh"),
        "normalize_bboxes": lambda boxes: boxes / sides,
        "flip_boxes": lambda boxes: functional.horizontal_flip_bounding_boxes(
            boxes, corners, (1, 1)
        ),
        "crop_boxes": crop,
        "encode_boxes": coder.encode_single,
        "decode_boxes": coder.decode_single,
        "aligned giou": lambda a, b: 1 - ops.generalized_box_iou_loss(a, b, eps=0),
    }


# Each function, and how many arrays of boxes it takes.
FUNCTIONS = {
    "box_convert": (partial(gpubox.box_convert, in_fmt="xywh", out_fmt="xyxy"), 1),
    "convert_bboxes_to_center_size": (gpubox.convert_bboxes_to_center_size, 1),
    "normalize_bboxes": (partial(gpubox.normalize_bboxes, image_shape=(375, 500)), 1),
    "flip_boxes": (gpubox.flip_boxes, 1),
    "crop_boxes": (partial(gpubox.crop_boxes, window=(0.25, 0.125, 0.75, 0.875)), 1),
    "encode_boxes": (partial(gpubox.encode_boxes, variances=VARIANCES), 2),
    "decode_boxes": (partial(gpubox.decode_boxes, variances=VARIANCES), 2),
    "aligned giou": (partial(gpubox.box_iou, kind="giou", aligned=True), 2),
}


@pytest.mark.parametrize("contender", [*OURS, FLOOR, "torchvision"])
@pytest.mark.parametrize("count", [5, 24_564, 280_000])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_arithmetic(measure, name, count, contender):
    function, operands = FUNCTIONS[name]
    rng = np.random.default_rng(count)
    inputs = [tuple(boxes(rng, count) for _ in range(operands))]
    rivals = {"torchvision": lambda: (peers.to_torch, torchvision_functions()[name])}
    call, converted = enter(contender, function, inputs, rivals)
    if contender != FLOOR:
        exact = function(*(array.astype(np.float64) for array in inputs[0]))
        close = np.isclose(call(*converted[0]), exact, rtol=1e-3, atol=1e-3)
        assert close.mean() > 0.9999  # Rounding can decide whether a cropped box is kept.
    measure(f"{name}, {count:,} boxes", contender, call, converted)


@pytest.mark.parametrize("contender", ["gpubox", "torchvision"])
@pytest.mark.parametrize("preset", ["ssd300", "ssdlite320", "retinanet"])
def test_anchors(measure, preset, contender):
    import torch
    from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
    from torchvision.models.detection.image_list import ImageList
    from torchvision.models.detection.retinanet import _default_anchorgen

    if preset == "ssd300":
        shape, ours = (300, 300), partial(gpubox.anchors.ssd300, "torchvision", pixels=True)
        generator = DefaultBoxGenerator(
            [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
            scales=[0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05],
            steps=[8, 16, 32, 64, 100, 300],
        )
    elif preset == "ssdlite320":
        shape, ours = (320, 320), partial(gpubox.anchors.ssdlite320, pixels=True)
        generator = DefaultBoxGenerator([[2, 3]] * 6, min_ratio=0.2, max_ratio=0.95)
    else:
        shape, generator = (800, 1344), _default_anchorgen()
        ours = partial(gpubox.anchors.retinanet, shape, pixels=True)
    features = [torch.empty(1, 1, *grid) for grid in ours().grids]
    theirs = partial(generator, ImageList(torch.empty(1, 3, *shape), [shape]), features)
    assert_allclose(ours(), theirs()[0])
    measure(f"anchors.{preset}", contender, ours if contender == "gpubox" else theirs, [()])
