"""Each recipe leaves its library's loss as it was. The models are tiny, with random weights."""

import gc
import weakref
from importlib import import_module

import pytest
import torch
from torch.testing import assert_close
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign, box_convert

import gpubox
from bench import scenes
from bench.peers.imports import import_peer

CLASSES = 5


def recipe(name):
    return import_module(f"examples.recipes.{name}")


@pytest.fixture
def used(monkeypatch):
    """The names of gpubox's that were called, as an unchanged model gives the same loss too."""
    calls = []

    def watch(name, real):
        monkeypatch.setattr(gpubox, name, lambda *a, **k: calls.append(name) or real(*a, **k))

    assigners = "TaskAlignedAssigner", "HungarianAssigner", "FCOSAssigner"
    for name in *assigners, "match_proposals", "focal_loss":
        watch(name, getattr(gpubox, name))
    return calls


def batch(height, width, smallest=0.1):
    """Three pictures, and their boxes in 0..1 and labels from 1. One has no box."""
    images = [*scenes.coco_like(4)[:2], *scenes.crowds(1, 0, 0)]
    boxes = [torch.from_numpy(own[(own[:, 2:] - own[:, :2]).min(1) > smallest]) for own in images]
    labels = [torch.randint(1, CLASSES, (len(own),)) for own in boxes]
    assert sum(map(len, boxes)) > 5
    return torch.rand(3, 3, height, width), boxes, labels


def yolo_and_batch(name, smallest):
    model = import_peer("ultralytics.nn.tasks").DetectionModel(name, nc=CLASSES, verbose=False)
    model.args = import_peer("ultralytics.cfg").get_cfg()
    pictures, boxes, labels = batch(128, 192, smallest)
    return model.train(), {
        "img": pictures,
        "batch_idx": torch.cat([torch.full_like(own, i) for i, own in enumerate(labels)]).float(),
        "cls": torch.cat(labels)[:, None] - 1.0,
        "bboxes": box_convert(torch.cat(boxes), "xyxy", "cxcywh"),
    }


@pytest.mark.needs("ultralytics")
@pytest.mark.parametrize("name", ["yolov8n.yaml", "yolo26n.yaml"])
def test_ultralytics(name, used):
    model, inputs = yolo_and_batch(name, smallest=0.1)
    outputs = model(inputs["img"])
    expected, _ = model.loss(inputs, outputs)
    recipe("ultralytics_yolo").assigner_for.cache_clear()
    recipe("ultralytics_yolo").use_gpubox(model, force=None)
    found, _ = model.loss(inputs, outputs)
    assert set(used) == {"TaskAlignedAssigner"}
    assert (expected > 0).all()
    assert_close(found, expected, rtol=1e-4, atol=0)


@pytest.mark.needs("ultralytics")
def test_ultralytics_with_tiny_boxes_forced():
    model, inputs = yolo_and_batch("yolov8n.yaml", smallest=0)
    inputs["bboxes"][:, 2:] = 0.005
    recipe("ultralytics_yolo").use_gpubox(model)
    loss, _ = model.loss(inputs)
    loss.sum().backward()
    assert (loss > 0).all()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.grad is not None)


@pytest.mark.needs("transformers")
@pytest.mark.parametrize("use_focal_loss", [True, False])
def test_rt_detr(use_focal_loss, used, monkeypatch):
    transformers, losses = map(import_peer, ["transformers", "transformers.loss.loss_rt_detr"])
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        **dict.fromkeys(
            ["d_model", "encoder_hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"], 32
        ),
        encoder_in_channels=[8, 16, 16],
        decoder_in_channels=[32] * 3,
        decoder_layers=2,
        num_queries=30,
        num_labels=CLASSES,
        use_focal_loss=use_focal_loss,
    )
    model, (pictures, boxes, labels) = transformers.RTDetrForObjectDetection(config), batch(96, 128)
    targets = [
        {"boxes": box_convert(own, "xyxy", "cxcywh"), "class_labels": classes - 1}
        for own, classes in zip(boxes, labels, strict=True)
    ]

    def loss():
        torch.manual_seed(1)  # For the denoising queries.
        return model.train()(pictures, labels=targets).loss_dict

    expected = loss()
    monkeypatch.setattr(losses, "RTDetrHungarianMatcher", losses.RTDetrHungarianMatcher)  # To undo.
    recipe("rt_detr").use_gpubox()
    assert_close(loss(), expected)
    assert set(used) == {"HungarianAssigner"}


class Pyramid(torch.nn.Module):
    out_channels = 32

    def __init__(self, *strides):
        super().__init__()
        self.strides, self.mix = strides, torch.nn.Conv2d(3, self.out_channels, 1)

    def forward(self, pictures):
        pool = torch.nn.functional.avg_pool2d
        return {str(s): self.mix(pool(pictures, s, ceil_mode=True)) for s in self.strides}


def torchvision_loss(model, pictures, boxes, labels):
    scale = torch.tensor(pictures.shape[:1:-1]).repeat(2)
    targets = [{"boxes": b * scale, "labels": n} for b, n in zip(boxes, labels, strict=True)]
    torch.manual_seed(1)
    return model.train()(list(pictures), targets)


# At the second size torchvision spaces the coarse points by less than their strides, as it does at
# its usual 800 x 1344.
@pytest.mark.parametrize("shape", [(256, 384), (800, 1056)], ids=str)
def test_fcos(shape, used):
    sizes = {"min_size": shape[0], "max_size": shape[1]}
    model, inputs = detection.FCOS(Pyramid(8, 16, 32, 64, 128), CLASSES, **sizes), batch(*shape)
    expected = torchvision_loss(model, *inputs)
    recipe("fcos").use_gpubox(model)
    assert_close(torchvision_loss(model, *inputs), expected)
    assert used == ["FCOSAssigner"]


@pytest.mark.parametrize("shape", [(256, 384), (224, 352)], ids=str)
def test_retinanet(shape, used):
    sizes = {"min_size": shape[0], "max_size": shape[1]}
    model = detection.RetinaNet(Pyramid(8, 16, 32, 64, 128), CLASSES, **sizes)
    inputs, weights = batch(*shape, smallest=0.02), model.backbone.mix.weight

    def loss_and_gradient():
        loss = torchvision_loss(model, *inputs)
        return loss, torch.autograd.grad(sum(loss.values()), weights)

    expected = loss_and_gradient()
    recipe("retinanet").use_gpubox(model, force="ties")
    assert_close(loss_and_gradient(), expected)
    assert used == ["focal_loss"] * 3


def faster_rcnn(**sampling):
    return detection.FasterRCNN(
        Pyramid(8),
        CLASSES,
        min_size=128,
        max_size=192,
        rpn_anchor_generator=AnchorGenerator([(16, 32, 64)], [(0.5, 1, 2)]),
        rpn_post_nms_top_n_train=300,
        box_roi_pool=MultiScaleRoIAlign(["8"], 2, 1),
        **sampling,
    )


def test_faster_rcnn_has_the_same_loss_when_all_are_sampled(used):
    model = faster_rcnn(rpn_batch_size_per_image=8000, box_batch_size_per_image=4000)
    batches = [batch(128, 192), batch(192, 128), batch(128, 192)]
    expected = [torchvision_loss(model, *inputs) for inputs in batches]
    recipe("faster_rcnn").use_gpubox(model)
    recipe("rpn").use_gpubox(model)
    model.rpn.box_similarity = None  # The RPN's own matching would now fail.
    assert_close([torchvision_loss(model, *inputs) for inputs in batches], expected)
    assert used == ["match_proposals"] * 3
    assert len(model.eval()(list(batches[0][0]))) == 3


def test_the_rpn_recipe_keeps_no_model_alive():
    model = faster_rcnn()
    recipe("rpn").use_gpubox(model)
    torchvision_loss(model, *batch(128, 192))
    rpn = weakref.ref(model.rpn)
    del model
    gc.collect()
    assert rpn() is None


def test_faster_rcnn_samples_as_many_anchors():
    model = faster_rcnn(rpn_batch_size_per_image=12)
    labels = [torch.tensor([1.0] * n + [-1.0] * 5 + [0.0] * (20 - n)) for n in (0, 3, 9, 18)]

    def counts():
        return [[int(mask.sum()) for mask in masks] for masks in model.rpn.fg_bg_sampler(labels)]

    expected = counts()
    recipe("rpn").use_gpubox(model)
    assert counts() == expected == [[0, 3, 6, 6], [12, 9, 6, 2]]


def test_faster_rcnn_samples_as_many_proposals():
    model, inputs, counts = faster_rcnn(box_batch_size_per_image=12), batch(128, 192), []

    def count():
        select = model.roi_heads.select_training_samples

        def counting(*arguments):
            samples = select(*arguments)
            counts.append([(int((own > 0).sum()), int((own == 0).sum())) for own in samples[2]])
            return samples

        model.roi_heads.select_training_samples = counting
        torchvision_loss(model, *inputs)

    count()
    recipe("faster_rcnn").use_gpubox(model)
    count()
    assert counts[0] == counts[1]
    assert counts[0] == [(3, 9), (3, 9), (0, 12)]
