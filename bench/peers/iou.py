"""The IoU matrix."""

from .convert import to_torch


def overlaps(xp, a, b):
    """The IoU of two boxes, each given as four arrays that broadcast."""
    width, height = (xp.minimum(a[i + 2], b[i + 2]) - xp.maximum(a[i], b[i]) for i in (0, 1))
    shared = xp.at_least_0(width) * xp.at_least_0(height)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def dense_iou(xp, a, b):
    return overlaps(xp, [a[..., i, None] for i in range(4)], [b[:, i] for i in range(4)])


def torchvision_iou(kind):
    from torchvision import ops

    functions = {
        "iou": ops.box_iou,
        "giou": ops.generalized_box_iou,
        "diou": ops.distance_box_iou,
        "ciou": ops.complete_box_iou,
        # torchvision has no such kind; this is its intersection over its area.
        "iof": lambda a, b: ops.boxes._box_inter_union(a, b)[0] / ops.box_area(a)[:, None],
    }
    return to_torch, functions[kind]
