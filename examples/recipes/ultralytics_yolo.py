"""gpubox's task-aligned assigner in an ultralytics `DetectionModel`: `use_gpubox(model)`.

With `force=None` the loss is ultralytics' own; by default no box is left without a positive.
"""

from functools import cache, partial

import gpubox


@cache
def assigner_for(shape, strides, **settings):
    return gpubox.TaskAlignedAssigner(
        gpubox.anchors.points(shape, strides, pixels=True), **settings
    )


def assign(old, force, scores, predicted, points, classes, boxes, is_real):
    width, height = (points[-1] + old.stride[-1] / 2).int().tolist()
    assigner = assigner_for(
        (height, width), tuple(map(int, old.stride)), top_k=old.topk, keep=old.topk2, force=force
    )
    new = assigner(boxes, ((classes + 1) * is_real)[..., 0].long(), predicted, scores)
    columns, rows = (new.labels.long() - 1).clamp(min=0), new.matches.long().clamp(min=0)
    soft = new.quality.new_zeros(scores.shape).scatter_(
        2, columns[..., None], new.quality[..., None]
    )
    return columns, new.boxes, soft, new.labels > 0, rows


def use_gpubox(model, force="nearest"):
    model.criterion = whole = model.init_criterion()
    for loss in (whole.one2many, whole.one2one) if hasattr(whole, "one2one") else (whole,):
        loss.assigner = partial(assign, loss.assigner, force)
