"""The losses and their gradients beside torchvision's and ultralytics' own."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.retinanet import RetinaNetClassificationHead
from torchvision.models.detection.ssd import SSD
from torchvision.ops import sigmoid_focal_loss

import gpubox
from bench.peers.imports import import_peer
from tests.support.strategies import smooth_boxes

ANCHORS = torch.tensor(gpubox.anchors.ssd_mobilenet300().boxes)


@pytest.fixture
def truth():
    """Boxes and labels of three images, the last of which has none."""
    torch.manual_seed(0)
    rng, counts = np.random.default_rng(0), (5, 2, 0)
    boxes = [torch.tensor(smooth_boxes(rng, count, 0.1, 0.6)).float() for count in counts]
    return boxes, [torch.randint(1, 8, (count,)) for count in counts]


def assert_same_with_gradients(found, expected, *outputs):
    assert_close(found, expected, rtol=1e-5, atol=0)
    gradients = (torch.autograd.grad(loss, outputs) for loss in (found, expected))
    assert_close(*gradients, rtol=1e-4, atol=1e-7)


def test_ssd(truth, backend):
    targets = gpubox.Assigner(ANCHORS, variances=(0.1, 0.1, 0.2, 0.2))(*truth)
    logits, offsets = (torch.randn(3, len(ANCHORS), n, requires_grad=True) for n in (8, 4))
    parts = SSD.compute_loss(
        SimpleNamespace(box_coder=BoxCoder((10, 10, 5, 5)), neg_to_pos_ratio=3),
        [{"boxes": boxes, "labels": labels} for boxes, labels in zip(*truth, strict=True)],
        {"cls_logits": logits, "bbox_regression": offsets},
        [ANCHORS] * 3,
        list(targets.matches.long()),
    )
    found = gpubox.multibox_loss(logits, offsets, targets, backend=backend)
    assert_same_with_gradients(found, sum(parts.values()), logits, offsets)


def test_retinanet(truth, backend):
    targets = gpubox.Assigner(ANCHORS, ignore_from=0.4, force="ties")(*truth)
    assert (targets.labels < 0).any()
    logits = torch.randn(3, len(ANCHORS), 7, requires_grad=True)
    expected = RetinaNetClassificationHead(8, 1, 7).compute_loss(
        [{"labels": labels - 1} for labels in truth[1]],
        {"cls_logits": logits},
        list(targets.matches.long()),
    )
    # torchvision divides each image by its own positives.
    found = sum(
        gpubox.focal_loss(own, labels, backend=backend) / (labels > 0).sum().clamp(min=1)
        for own, labels in zip(logits, targets.labels, strict=True)
    )
    assert_same_with_gradients(found / 3, expected, logits)


def test_alpha_weighs_a_soft_target_as_in_torchvision(backend):
    torch.manual_seed(0)
    logits, labels = torch.randn(90, 3, requires_grad=True), torch.randint(4, (90,))
    quality = torch.rand(90)
    dense = torch.nn.functional.one_hot(labels)[:, 1:] * quality[:, None]
    found = gpubox.focal_loss(logits, labels, gamma=0, quality=quality, backend=backend)
    assert_same_with_gradients(found, sigmoid_focal_loss(logits, dense, 0.25, 0, "sum"), logits)


@pytest.mark.needs("ultralytics")
def test_the_class_loss_of_ultralytics(truth, backend):
    model = import_peer("ultralytics.nn.tasks").DetectionModel("yolov8n.yaml", nc=7, verbose=False)
    model.args = import_peer("ultralytics.cfg").get_cfg()
    criterion, assigned = model.init_criterion(), []
    criterion.assigner.register_forward_hook(lambda _, __, results: assigned.extend(results))
    boxes, labels = truth
    batch = {
        "batch_idx": torch.cat([torch.full_like(own, i) for i, own in enumerate(labels)]).float(),
        "cls": torch.cat(labels)[:, None] - 1.0,
        "bboxes": gpubox.box_convert(torch.cat(boxes), "xyxy", "cxcywh"),
    }
    outputs = model.train()(torch.rand(3, 3, 128, 128))
    expected = criterion.get_assigned_targets_and_loss(outputs, batch)[1][1]

    classes, _, soft, is_positive, _ = assigned
    quality = soft.sum(-1)
    assert quality.any()
    found = gpubox.focal_loss(
        outputs["scores"].mT,
        (classes.long() + 1) * is_positive,
        alpha=None,
        gamma=0,
        quality=quality,
        backend=backend,
    )
    found = found * model.args.cls / quality.sum().clamp(min=1)
    assert_same_with_gradients(found, expected, outputs["scores"])
