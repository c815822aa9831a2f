"""Non-maximum suppression."""

import numpy as np

from .._arrays import Array, aligned_empty, get_array_module, no_compilers
from .._core.arguments import contiguous, iou_above, rankable, require_indexable
from .._core.ranking import falling_order
from .._dispatch.faults import check_boxes
from .._dispatch.route import Route


@no_compilers
def nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    *,
    labels: Array = None,
    backend: str | None = None,
) -> Array:
    """The int64 indices of the boxes that survive suppression, by falling score.

    A box is dropped when its IoU with a better box that was kept is over `iou_threshold`. Scores
    rank as losses do in `hard_negative_mining`. With `labels`, each class is suppressed alone.

    >>> gpubox.nms([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]], [0.8, 0.9, 0.3], 0.5)
    array([1, 2])
    """
    threshold = iou_above(iou_threshold)
    route = Route(boxes, backend)
    with route.scope():
        boxes, scores = route.take(boxes, "boxes"), route.take(scores, "scores")
        labels = None if labels is None else route.take(labels, "labels")
        _check_shapes(boxes, scores=scores, labels=labels)
        if not len(boxes):
            return route.give_empty((0,), np.int64)
        boxes = contiguous(boxes, np.float32)
        ones = np.ones((1, len(boxes)), np.int32)
        check_boxes(route.host_backend, route.to_host(boxes[None])[0], ones, "boxes")

        boxes, scores = route.to_site(boxes, rankable(scores))
        order = falling_order(scores)
        xp = get_array_module(order)
        if labels is None:
            keep = route.backend.nms(boxes.take(order, 0), xp.array([0, len(order)]), threshold)
        else:
            by_class, starts = _group(route.to_site(contiguous(labels, labels.dtype))[0][order])
            keep = xp.empty(len(order), bool)
            keep[by_class] = route.backend.nms(boxes.take(order[by_class], 0), starts, threshold)
        out = aligned_empty((int(np.count_nonzero(keep)),), np.int64) if xp is np else None
        return route.give(order.compress(keep, out=out))


def _check_shapes(boxes: Array, **per_box: Array) -> None:
    if boxes.shape != (0,) and (boxes.ndim != 2 or boxes.shape[1] != 4):
        raise ValueError(f"boxes must have shape (N, 4), got {boxes.shape}")
    require_indexable(len(boxes), "boxes")
    for name, values in per_box.items():
        if values is not None and values.shape != (len(boxes),):
            raise ValueError(
                f"{name} must have shape {(len(boxes),)}, one for each box, got {values.shape}"
            )


def _group(labels: Array) -> tuple[Array, Array]:
    """The stable order that brings equal labels together, and the bounds of their runs in it."""
    xp = get_array_module(labels)
    order = xp.argsort(labels, kind="stable")
    grouped = labels[order]
    is_bound = xp.ones(len(labels) + 1, bool)
    is_bound[1:-1] = grouped[1:] != grouped[:-1]
    return order, xp.flatnonzero(is_bound)
