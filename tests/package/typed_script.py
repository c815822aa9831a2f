"""A user's script, for mypy alone. The lines marked as wrong must be errors, and no others."""

from typing import Any, assert_type

import jax
import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

import gpubox
from gpubox import BoxTargets, Detections, Targets

Plain = NDArray[Any]
points = gpubox.anchors.points((64, 64))
assign = gpubox.Assigner(points, force="ties", backend=gpubox.available_backends()[0])
aligned = gpubox.TaskAlignedAssigner(points, top_k=7, force=None, backend="portable")


def tensors(x: Tensor, weight: nn.Parameter, flag: bool) -> Targets:
    targets = assert_type(assign(x), Targets[Tensor])
    assert_type(targets.labels, Tensor)
    labels, _, _ = assign([x, x], [x, x])
    assert_type(labels, Tensor)
    assert_type(assign.decode(weight), Tensor)
    assert_type(assign.detect(x, x, iou_threshold=0.5, background="last"), Detections[Tensor])
    assert_type(aligned(x, None, x, x), BoxTargets[Tensor])
    assert_type(gpubox.SimOTAAssigner(points)(x, x, x, x).quality, Tensor)
    assert_type(gpubox.FCOSAssigner(points)(x).boxes, Tensor)
    assert_type(gpubox.HungarianAssigner()(x, x, x, x).matches, Tensor)
    assert_type(gpubox.match_proposals([x], [x]), Targets[Tensor])
    assert_type(gpubox.ssd_bboxes_encode(x, points), tuple[Tensor, Tensor, Tensor])
    assert_type(gpubox.box_iou(gpubox.box_convert(x, "xywh", "xyxy"), points, kind="giou"), Tensor)
    assert_type(gpubox.crop_boxes(gpubox.flip_boxes(x), [0, 0, 1, 1]), Tensor)
    assert_type(gpubox.nms(x, x, 0.5), Tensor)
    assert_type(gpubox.hard_negative_mining(x, targets.labels), Tensor)
    assert_type(gpubox.sample_balanced(targets.labels, seed=0), Tensor)
    assert_type(gpubox.multibox_loss(x, x, targets, min_negatives=1), Tensor)
    assert_type(gpubox.focal_loss(x, x, gamma=0), Tensor)
    assert_type(gpubox.focal_loss(x, x, return_gradient=flag), Any)
    assert_type(gpubox.keras.pack(targets), Tensor)
    return targets


def other_arrays(x: NDArray[np.int64], traced: jax.Array, untyped: Any) -> None:
    targets = assert_type(assign(x), Targets[Plain])
    assert_type(assign([x, x]).offsets, Plain)
    assert_type(assign([[[0, 0, 1, 1], [0, 0.5, 1, 1]], []]), Targets[Plain])
    assert_type(gpubox.box_iou(points, x), Plain)
    assert_type(gpubox.letterbox_window((100, 200), (64, 64)), Plain)
    assert_type(gpubox.focal_loss(x, x), np.floating[Any])
    assert_type(gpubox.focal_loss(x, x, return_gradient=True), tuple[Any, Plain])
    assert_type(gpubox.multibox_loss(x, x, targets, return_gradient=True), tuple[Any, Plain, Plain])
    assert_type(gpubox.detect(traced, traced).counts, jax.Array)
    assert_type(assign(untyped), Targets[Any])


def attributes_and_lazy_names() -> None:
    assert_type(assign.threshold, float)
    assert_type(aligned.top_k, int)
    assert_type(aligned.points.boxes, NDArray[np.float32])
    assert_type(gpubox.load("data"), gpubox.Dataset)
    assert_type(gpubox.voc.load("data"), gpubox.Dataset)
    assert_type(gpubox.tf.FocalLoss(gamma=1, name="focal"), gpubox.keras.FocalLoss)


def typos(x: Tensor) -> None:
    gpubox.box_iuo(x, x)  # wrong
    gpubox.keras.pakc(assign(x))  # wrong
    gpubox.tf.to_ft(x)  # wrong
    gpubox.load("data", format="cocoa")  # wrong
    gpubox.Assigner(x, backend="gpu")  # wrong
    gpubox.Assigner(x, force="bipartit")  # wrong
    gpubox.Assigner(x, treshold=0.5)  # wrong
    gpubox.ATSSAssigner(points, force="bipartite")  # wrong
    gpubox.HungarianAssigner(class_cost="sigmoid")  # wrong
    print(aligned.topkk)  # wrong
    print(assign(x).lables)  # wrong
    assign(x).labels.astype(int)  # wrong
    assign([[0, 0, 1, 1]]).labels.cuda()  # wrong
    assign.detect(x, x, iou_treshold=0.5)  # wrong
    assign.detect(x, x, backend="numpy")  # wrong
    gpubox.detect(x, x, iou_treshold=0.5)  # wrong
    gpubox.detect(x, x, background="first")  # wrong
    gpubox.box_iou(x, x, kind="gio")  # wrong
    gpubox.box_convert(x, "xyxy", "cxcy")  # wrong
    gpubox.anchors.ssd300("cocoa")  # wrong
    gpubox.keras.FocalLoss(gama=1)  # wrong
    gpubox.focal_loss(x, x, gama=1)  # wrong
    gpubox.focal_loss(x, x, return_gradient=True).backward()  # wrong
    gpubox.multibox_loss(x, x, aligned(x, x, x, x))  # wrong
    gpubox.box_iou(x, x, backend="gpu")  # wrong
    gpubox.detect(x, x, backend="gpu")  # wrong
    gpubox.nms(x, x, 0.5, backend="gpu")  # wrong
    gpubox.match_proposals(x, x, backend="gpu")  # wrong
    gpubox.hard_negative_mining(x, x, backend="gpu")  # wrong
    gpubox.sample_balanced(x, seed=0, backend="gpu")  # wrong
    gpubox.focal_loss(x, x, backend="gpu")  # wrong
    gpubox.multibox_loss(x, x, assign(x), backend="gpu")  # wrong
