"""A network's outputs to detections."""

from types import SimpleNamespace

import numpy as np

from ..workloads import VARIANCES
from .convert import to_torch


def torchvision_detect(anchors, image_shape, device="cpu"):
    """SSD's own post-processing. It takes logits, so its time includes a softmax."""
    from torchvision.models.detection._utils import BoxCoder
    from torchvision.models.detection.ssd import SSD

    (anchors,) = to_torch(anchors, device=device)
    model = SimpleNamespace(
        box_coder=BoxCoder([1 / variance for variance in VARIANCES]),
        score_thresh=0.01,
        nms_thresh=0.45,
        topk_candidates=400,
        detections_per_img=200,
    )

    def call(offsets, logits):
        heads, images = {"bbox_regression": offsets, "cls_logits": logits}, len(offsets)
        return SSD.postprocess_detections(model, heads, [anchors] * images, [image_shape] * images)

    return lambda offsets, scores: to_torch(offsets, np.log(scores), device=device), call
