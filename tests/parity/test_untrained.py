"""Real networks from random weights pass the checks, also as they diverge; their slips do not."""

import pytest
import torch
from torchvision.ops import box_convert

import gpubox
from bench.peers.imports import import_peer

SHAPE, CLASSES = (256, 320), 5
BOXES = torch.tensor([[[0.1, 0.1, 0.4, 0.5]], [[0.5, 0.2, 0.9, 0.9]]])
pytestmark = pytest.mark.filterwarnings("error:scores all seem")


def diverging(model, head):
    """The model as it was made, and after each of a few steps that are ever more too large."""
    yield model.train()
    for size in 0.01, 0.1, 1, 10, 1e3, 1e6, 1e38:
        with torch.no_grad():
            for weights in head.parameters():
                weights += size * torch.randn_like(weights) * weights.requires_grad
        yield model


@pytest.mark.needs("ultralytics")
@pytest.mark.parametrize("name", ["yolov8n.yaml", "yolo26n.yaml"])
@torch.no_grad()
def test_yolo(name):
    model = import_peer("ultralytics.nn.tasks").DetectionModel(name, nc=CLASSES, verbose=False)
    head, points = model.model[-1], gpubox.anchors.points(SHAPE, pixels=True)
    cells = box_convert(torch.tensor(points.boxes), "xyxy", "cxcywh")
    assign = gpubox.TaskAlignedAssigner(points, from_logits=True)
    boxes = gpubox.denormalize_bboxes(BOXES, SHAPE)
    for step, _ in enumerate(diverging(model, head)):
        outputs = model(torch.rand(2, 3, *SHAPE))
        outputs = outputs.get("one2many", outputs)
        distances, logits = head.dfl(outputs["boxes"]).mT, outputs["scores"].mT
        steps = distances * cells[:, 2:3] * torch.tensor([-1, -1, 1, 1])
        predicted = cells[:, :2].repeat(1, 2) + steps
        for dtype in torch.float32, torch.float16, torch.bfloat16:
            assert (
                assign(boxes, None, predicted.to(dtype), logits.to(dtype)).quality.isfinite().all()
            )
        found = gpubox.detect(predicted, logits.sigmoid(), background=False, clip=SHAPE)
        assert found.boxes.isfinite().all()
        slips = distances, predicted / cells[:, 2:3], box_convert(predicted, "xyxy", "cxcywh")
        for slip in () if step else slips:
            with pytest.raises(ValueError, match="predicted boxes seem"):
                assign(boxes, None, slip, logits)


@pytest.mark.needs("yolox")
@torch.no_grad()
def test_yolox():
    head = import_peer("yolox.models.yolo_head").YoloxHead(CLASSES, width=0.0625)
    head.initialize_biases(0.01)
    points = gpubox.anchors.points(SHAPE, pixels=True)
    assign = gpubox.SimOTAAssigner(points)
    for _ in diverging(head, head):
        sizes = [(2, 2 * stride, SHAPE[0] // stride, SHAPE[1] // stride) for stride in (8, 16, 32)]
        outputs = head.eval()(list(map(torch.randn, sizes)))
        predicted = box_convert(outputs[..., :4], "cxcywh", "xyxy")
        boxes = gpubox.denormalize_bboxes(BOXES, SHAPE)
        assert (
            assign(boxes, None, predicted, outputs[..., 5:], outputs[..., 4])
            .quality.isfinite()
            .all()
        )


@pytest.mark.needs("transformers")
@pytest.mark.parametrize("family", ["Detr", "DeformableDetr", "RTDetr", "DFine"])
@torch.no_grad()
def test_detr(family):
    transformers = import_peer("transformers")
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    sizes = dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 32)
    if family in ("RTDetr", "DFine"):
        sizes |= {"encoder_hidden_dim": 32, "encoder_in_channels": [8, 16, 16]}
        sizes |= {"decoder_in_channels": [32] * 3}
    config = getattr(transformers, f"{family}Config")(
        backbone_config=backbone,
        encoder_layers=1,
        decoder_layers=2,
        num_queries=100,
        num_labels=CLASSES,
        **sizes,
    )
    model = getattr(transformers, f"{family}ForObjectDetection")(config)
    cost = "softmax" if family == "Detr" else "focal"
    assign = gpubox.HungarianAssigner(class_cost=cost, from_logits=True)
    for step, _ in enumerate(diverging(model, model)):
        outputs = model(torch.rand(2, 3, *SHAPE))
        predicted = box_convert(outputs.pred_boxes, "cxcywh", "xyxy")
        assert assign(BOXES, None, predicted, outputs.logits).quality.isfinite().all()
        if not step and family in ("RTDetr", "DFine"):  # The others start as one box, of no format.
            with pytest.raises(ValueError, match="cx, cy, w, h"):
                assign(BOXES, None, outputs.pred_boxes, outputs.logits)
