"""gpubox's Hungarian matcher in transformers' RT-DETR: call `use_gpubox()` once."""

import torch
from transformers.loss import loss_rt_detr

import gpubox


def matcher_for(config):
    weights = config.matcher_class_cost, config.matcher_bbox_cost, config.matcher_giou_cost
    cost = "focal" if config.use_focal_loss else "softmax"
    assign = gpubox.HungarianAssigner(weights=weights, class_cost=cost, from_logits=True)

    def match(outputs, targets):
        boxes = [gpubox.box_convert(image["boxes"], "cxcywh", "xyxy") for image in targets]
        labels = [image["class_labels"] + 1 for image in targets]
        predicted = gpubox.box_convert(outputs["pred_boxes"].detach(), "cxcywh", "xyxy")
        matches = assign(boxes, labels, predicted, outputs["logits"]).matches.long().cpu()
        return [(torch.where(rows >= 0)[0], rows[rows >= 0]) for rows in matches]

    return match


def use_gpubox():
    loss_rt_detr.RTDetrHungarianMatcher = matcher_for  # The model builds its loss in every step.
