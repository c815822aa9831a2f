"""gpubox beside the real torchvision."""

from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection._utils import BoxCoder, Matcher, SSDMatcher
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.retinanet import _default_anchorgen

import gpubox
from tests.support.strategies import smooth_boxes

SSD_RULE = {"inclusive": True, "force": "last", "variances": (0.1, 0.1, 0.2, 0.2)}
RETINANET_RULE = {"inclusive": True, "ignore_from": 0.4, "force": "ties"}
SSD_ANCHORS = gpubox.anchors.ssd300("torchvision", pixels=True)
tensor = torch.from_numpy


@cache
def model(name):
    with torch.device("meta"):  # The weights are never used.
        return getattr(detection, name)(weights_backbone=None, num_classes=21)


def generate(generator, image_shape, grids):
    images = ImageList(torch.empty(1, 3, *image_shape), [image_shape])
    return generator(images, [torch.empty(1, 1, *grid) for grid in grids])[0].numpy()


@pytest.mark.parametrize(
    ("name", "side", "ours"),
    [
        ("ssd300_vgg16", 300, SSD_ANCHORS),
        ("ssdlite320_mobilenet_v3_large", 320, gpubox.anchors.ssdlite320(pixels=True)),
    ],
)
def test_ssd_anchors_bit_for_bit(name, side, ours):
    network = model(name)
    features = network.backbone.eval()(torch.empty(1, 3, side, side, device="meta"))
    assert ours.grids == tuple(level.shape[2:] for level in features.values())
    assert list(ours.per_cell) == network.anchor_generator.num_anchors_per_location()
    assert_array_equal(ours, generate(network.anchor_generator, (side, side), ours.grids))


@pytest.mark.parametrize("shape", [(800, 800), (800, 1344), (512, 640), (333, 501), (97, 65)])
def test_retinanet_anchors_bit_for_bit(shape):
    ours = gpubox.anchors.retinanet(shape, pixels=True)
    features = model("retinanet_resnet50_fpn").backbone(torch.empty(2, 3, *shape, device="meta"))
    assert ours.grids == tuple(level.shape[2:] for level in features.values())
    assert_array_equal(ours, generate(_default_anchorgen(), shape, ours.grids))


@pytest.mark.parametrize(
    ("anchors", "rule", "matcher"),
    [
        (SSD_ANCHORS, SSD_RULE, SSDMatcher(0.5)),
        (
            gpubox.anchors.retinanet((300, 300), pixels=True),
            RETINANET_RULE,
            Matcher(0.5, 0.4, True),
        ),
    ],
    ids=["ssd", "retinanet"],
)
def test_matchers_exactly_and_the_box_coder(backend, images, anchors, rule, matcher):
    boxes = [image * 300 for image in images[0]]
    assign = gpubox.Assigner(anchors, backend=backend, **rule)
    coder = BoxCoder([1 / variance for variance in assign.variances])
    targets = assign(boxes)
    for own, offsets, matches in zip(boxes, targets.offsets, targets.matches, strict=True):
        assert_array_equal(matches, matcher(ops.box_iou(tensor(own), tensor(anchors.boxes))))
        positive = matches >= 0
        matched = own[matches[positive]]
        expected = coder.encode_single(tensor(matched), tensor(anchors[positive]))
        assert_allclose(offsets[positive], expected, atol=5e-5)
        assert_allclose(assign.decode(offsets)[positive], matched, atol=1e-3)


def test_decoding_with_its_cap():
    offsets = np.random.default_rng(0).normal(0, 12, SSD_ANCHORS.shape).astype("f4")
    expected = BoxCoder((10, 10, 5, 5)).decode_single(tensor(offsets), tensor(SSD_ANCHORS.boxes))
    found = gpubox.decode_boxes(offsets, SSD_ANCHORS, SSD_RULE["variances"])
    assert_allclose(found, expected, rtol=1e-5, atol=1e-3)


def test_the_ssd_loss(backend, images):
    boxes = [tensor(image * 300) for image in images[0][:6]]
    labels = [tensor(image).long() for image in images[1][:6]]
    torch.manual_seed(0)
    offsets, logits = torch.randn(6, 8732, 4), torch.randn(6, 8732, 21)
    network, anchors = model("ssd300_vgg16"), tensor(SSD_ANCHORS.boxes)
    expected = network.compute_loss(
        [{"boxes": b, "labels": label} for b, label in zip(boxes, labels, strict=True)],
        {"bbox_regression": offsets, "cls_logits": logits},
        [anchors] * 6,
        [network.proposal_matcher(ops.box_iou(image, anchors)) for image in boxes],
    )

    targets = gpubox.Assigner(SSD_ANCHORS, backend=backend, **SSD_RULE)(boxes, labels)
    functions, positive = torch.nn.functional, targets.labels > 0
    losses = functions.cross_entropy(logits.mT, targets.labels.long(), reduction="none")
    keep = gpubox.hard_negative_mining(losses, targets.labels, backend=backend)
    regression = functions.smooth_l1_loss(
        offsets[positive], targets.offsets[positive], reduction="sum"
    )
    assert_allclose(losses[keep].sum() / positive.sum(), expected["classification"], rtol=1e-5)
    assert_allclose(regression / positive.sum(), expected["bbox_regression"], rtol=1e-5)


def test_iou_kinds(backend, images):
    a, b = np.concatenate(images[0])[:60] * 300, SSD_ANCHORS[::9]
    assert_array_equal(gpubox.box_iou(a, b, backend=backend), ops.box_iou(tensor(a), tensor(b)))
    for kind, peer in {
        "giou": ops.generalized_box_iou,
        "diou": ops.distance_box_iou,
        "ciou": ops.complete_box_iou,
    }.items():
        found = gpubox.box_iou(a, b, kind=kind, backend=backend)
        assert_allclose(found, peer(tensor(a), tensor(b)), atol=1e-5)


@pytest.mark.parametrize("in_fmt", ["xyxy", "xywh", "cxcywh"])
@pytest.mark.parametrize("out_fmt", ["xyxy", "xywh", "cxcywh"])
def test_box_convert(in_fmt, out_fmt):
    boxes = smooth_boxes(np.random.default_rng(0), 50)
    expected = ops.box_convert(tensor(boxes), in_fmt, out_fmt)
    assert_allclose(gpubox.box_convert(boxes, in_fmt, out_fmt), expected, atol=1e-6)


@pytest.mark.parametrize("threshold", [0.3, 0.5])
def test_nms(backend, images, threshold):
    boxes, labels = np.concatenate(images[0]), np.concatenate(images[1])
    scores = np.random.default_rng(0).random(len(boxes), "f4")
    expected = ops.nms(tensor(boxes), tensor(scores), threshold)
    assert_array_equal(gpubox.nms(boxes, scores, threshold, backend=backend), expected)
    # `batched_nms` may shift each class's coordinates, which rounds them; this form does not.
    expected = ops.boxes._batched_nms_vanilla(*map(tensor, (boxes, scores, labels)), threshold)
    assert_array_equal(
        gpubox.nms(boxes, scores, threshold, labels=labels, backend=backend), expected
    )


@pytest.mark.parametrize("confidence", [0, 6])
def test_ssd_post_processing(backend, images, confidence):
    assign = gpubox.Assigner(SSD_ANCHORS, backend=backend, **SSD_RULE)
    targets = assign(tensor(images[0][0] * 300)[None], images[1][0][None])
    torch.manual_seed(1)
    offsets = targets.offsets + 0.5 * torch.randn(1, 8732, 4)
    truth = torch.nn.functional.one_hot(targets.labels.long(), 21)
    logits = confidence * truth + torch.randn(1, 8732, 21)
    (expected,) = model("ssd300_vgg16").postprocess_detections(
        {"bbox_regression": offsets, "cls_logits": logits},
        [tensor(SSD_ANCHORS.boxes)],
        [(300, 300)],
    )

    found = assign.detect(offsets[0], logits.softmax(-1)[0], clip=(300, 300), top_k=400)
    assert found.counts == len(expected["scores"]) == 200
    assert_array_equal(found.scores, expected["scores"])
    assert_array_equal(found.labels, expected["labels"])
    assert_allclose(found.boxes, expected["boxes"], atol=1e-3)
