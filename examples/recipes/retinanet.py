"""gpubox's assigner and focal loss in torchvision's RetinaNet: `use_gpubox(model)`.

With `force="ties"` the loss is torchvision's own. By default a small box gets one centred anchor.
"""

from functools import cache, partial

import gpubox


@cache
def assigner_for(shape, force):
    anchors = gpubox.anchors.retinanet(shape, pixels=True)
    return gpubox.Assigner(anchors, inclusive=True, ignore_from=0.4, force=force)


def remember_shape(transform, _, result):
    transform.padded_shape = tuple(result[0].tensors.shape[2:])


def compute_loss(model, force, targets, outputs, anchors):
    assign = assigner_for(model.transform.padded_shape, force)
    new = assign([each["boxes"] for each in targets], [each["labels"] + 1 for each in targets])
    # torchvision divides each image's loss by its own count of positives.
    images = zip(outputs["cls_logits"], new.labels, strict=True)
    classes = sum(gpubox.focal_loss(x, y) / (y > 0).sum().clamp(min=1) for x, y in images)
    boxes = model.head.regression_head.compute_loss(targets, outputs, anchors, new.matches.long())
    return {"classification": classes / len(targets), "bbox_regression": boxes}


def use_gpubox(model, force="bipartite"):
    model.transform.register_forward_hook(remember_shape)
    model.compute_loss = partial(compute_loss, model, force)
