"""The point rules as their own libraries run them."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ..scenes import sigmoid
from .convert import to_torch, without_padding
from .imports import import_peer


class Peer(NamedTuple):
    convert: Callable  # From a scene to the arguments of `call`.
    call: Callable
    read: Callable  # From the scene and the call's result to NumPy (B, A) matches and quality.

    def run(self, scene):
        return self.read(scene, self.call(*self.convert(scene)))


def each_image(scene, device):
    """Lists of each image's boxes, and of its classes counted from 0."""
    boxes, labels = without_padding(scene.boxes, scene.labels)
    return to_torch(*boxes, device=device), to_torch(*(own - 1 for own in labels), device=device)


def to_centres(boxes):
    from torchvision.ops import box_convert

    return box_convert(boxes, "xyxy", "cxcywh")


def matched_boxes(scene, matches):
    """(B, A, 4), with row 0 for the background."""
    return np.take_along_axis(scene.boxes, matches.clip(0)[..., None], axis=1)


def _with_centerness(layout, scene, matches):
    """Both libraries leave this to their loss, so it is no part of their time."""
    matches, (centres, _) = np.stack([own.cpu().numpy() for own in matches]), layout.points()
    boxes = matched_boxes(scene, matches).astype("f8")
    before, after = centres - boxes[..., :2], boxes[..., 2:] - centres
    with np.errstate(all="ignore"):
        balance = (np.minimum(before, after) / np.maximum(before, after)).prod(axis=-1)
    return matches, np.sqrt(np.where(matches >= 0, balance, 0))


def ultralytics_task_aligned(layout, classes, top_k=10, keep=None, device="cpu"):
    assigner = import_peer("ultralytics.utils.tal").TaskAlignedAssigner(
        top_k, classes, alpha=0.5, beta=6.0, stride=list(layout.strides), topk2=keep
    )

    def convert(scene):
        labels = scene.labels[..., None].astype("f4")
        truth = (labels - 1).clip(0), scene.boxes, labels.clip(0, 1)
        predictions = sigmoid(scene.logits), scene.predicted, layout.points()[0]
        return to_torch(*predictions, *truth, device=device)

    def read(_, result):
        _, _, targets, is_positive, rows = result
        return rows.where(is_positive.bool(), -1).cpu().numpy(), targets.sum(-1).cpu().numpy()

    return Peer(convert, assigner, read)


def yolox_simota(layout, classes, device="cpu"):
    """It takes logits, and applies the sigmoid to its pool only."""
    head = import_peer("yolox.models.yolo_head").YoloxHead(classes, width=1 / 64)
    centres, strides = layout.points()
    cells = to_torch(strides[None], *(centres.T[:, None] / strides - 0.5), device=device)

    def convert(scene):
        boxes, labels = each_image(scene, device)
        outputs = scene.predicted, scene.logits, scene.objectness[..., None]
        predicted, logits, objectness = to_torch(*outputs, device=device)
        return list(map(to_centres, boxes)), labels, to_centres(predicted), logits, objectness

    def call(boxes, labels, predicted, *logits):
        return {
            i: head.get_assignments(i, len(own), own, labels[i], predicted[i], *cells, *logits)
            for i, own in enumerate(boxes)
            if len(own)
        }

    def read(scene, result):
        matches, quality = np.full(scene.objectness.shape, -1), np.zeros(scene.objectness.shape)
        for image, (_, is_positive, ious, rows, _) in result.items():
            chosen = is_positive.cpu().numpy()
            matches[image, chosen], quality[image, chosen] = rows.cpu(), ious.cpu()
        return matches, quality

    return Peer(convert, call, read)


def mmdet_atss(layout, _classes=None, device="cpu"):
    assigner = import_peer("mmdet.models.task_modules").ATSSAssigner(topk=9)
    instances = import_peer("mmengine.structures").InstanceData
    anchors, counts = instances(priors=to_torch(layout.anchors(), device=device)[0]), layout.counts

    def convert(scene):
        pairs = zip(*each_image(scene, device), strict=True)
        return [instances(bboxes=boxes, labels=labels) for boxes, labels in pairs]

    def call(*images):
        return [assigner.assign(anchors, counts, image) for image in images]

    def read(scene, result):
        return _with_centerness(layout, scene, [image.gt_inds - 1 for image in result])

    return Peer(convert, call, read)


def torchvision_fcos(layout, _classes=None, device="cpu"):
    from torchvision.models.detection import FCOS

    head = SimpleNamespace(compute_loss=lambda targets, outputs, anchors, matches: matches)
    model = SimpleNamespace(center_sampling_radius=1.5, head=head)
    anchors, counts = to_torch(layout.anchors(), device=device), layout.counts

    def convert(scene):
        return [{"boxes": boxes} for boxes in each_image(scene, device)[0]]

    def call(*images):
        return FCOS.compute_loss(model, images, None, anchors * len(images), counts)

    return Peer(convert, call, lambda scene, result: _with_centerness(layout, scene, result))
