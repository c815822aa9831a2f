"""gpubox's assigner in torchvision's FCOS: `use_gpubox(model)`."""

from functools import partial

import gpubox


def compute_loss(model, targets, outputs, anchors, _):
    squares = gpubox.box_convert(anchors[0], "xyxy", "cxcywh")
    points = gpubox.Anchors.from_points(squares[:, :2], squares[:, 2])
    # The head works out its own centerness, which is NaN at a forced point outside its box.
    assign = gpubox.FCOSAssigner(points, radius=model.center_sampling_radius, force=None)
    boxes, labels = (
        [image["boxes"] for image in targets],
        [image["labels"] + 1 for image in targets],
    )
    return model.head.compute_loss(targets, outputs, anchors, assign(boxes, labels).matches.long())


def use_gpubox(model):
    model.compute_loss = partial(compute_loss, model)
