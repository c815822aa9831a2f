"""gpubox's task-aligned assigner in an ultralytics `DetectionModel`: `use_gpubox(model)`.

With `force=None` the loss is ultralytics' own; by default no box is left without a positive.
"""

from functools import cache, partial

import gpubox


@cache
def assigner_for(shape, strides, **settings):
    points = gpubox.anchors.points(shape, strides, pixels=True)
    return gpubox.TaskAlignedAssigner(points, **settings)


def assign(old, force, scores, predicted, points, classes, boxes, is_valid_box):
    shape = tuple((points[-1] + old.stride[-1] / 2).int().tolist()[::-1])
    settings = {"top_k": old.topk, "keep": old.topk2, "force": force}
    assigner = assigner_for(shape, tuple(map(int, old.stride)), **settings)
    new = assigner(boxes, ((classes + 1) * is_valid_box)[..., 0].long(), predicted, scores)
    columns, quality = (new.labels.long() - 1).clamp(min=0), new.quality[..., None]
    soft = quality.new_zeros(scores.shape).scatter_(2, columns[..., None], quality)
    return columns, new.boxes, soft, new.labels > 0, new.matches.long().clamp(min=0)


def use_gpubox(model, force="nearest"):
    model.criterion = whole = model.init_criterion()
    for loss in (whole.one2many, whole.one2one) if hasattr(whole, "one2one") else (whole,):
        loss.assigner = partial(assign, loss.assigner, force)
