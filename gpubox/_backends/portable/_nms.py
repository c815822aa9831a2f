"""Greedy suppression, a block of candidates at a time."""

from collections.abc import Callable
from typing import TypeAlias

from ..._arrays import Adapter, Array
from ._inputs import padded, widened
from ._iou import iou
from ._select import falling_order

BLOCK = 128

LookUp: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""From (B, K) indices of candidates, their (B, K, 4) boxes and (B, K) classes."""


def nms(
    library: Adapter, boxes: Array, scores: Array, labels: Array, iou_above: float
) -> tuple[Array, Array]:
    """(N,) int32 indices, the survivors' best first and then zeros, and how many survive.

    `boxes` is (N, 4), `scores` (N,), and `labels` (N,) or None.
    """
    return library.jit(_nms, boxes, scores, labels, iou_above=iou_above)


def _nms(
    library: Adapter, boxes: Array, scores: Array, labels: Array, iou_above: float
) -> tuple[Array, Array]:
    xp = library.xp
    boxes = xp.astype(library.stop_gradient(boxes), xp.float32)[None]
    order = falling_order(library, widened(library, library.stop_gradient(scores))[None])
    labels = xp.zeros_like(order) if labels is None else library.stop_gradient(labels)[None]
    # Room for a whole last block. The order counts from 1 here, so that 0 marks its end.
    boxes, labels, order = (padded(library, x, BLOCK) for x in (boxes, labels, order + 1))

    def look_up(indices: Array) -> tuple[Array, Array]:
        return library.take(boxes, indices), library.take(labels, indices)

    def next_block(ranks: Array, kept: Array, count: Array) -> tuple[Array, ...]:
        block = library.take(order, ranks) - 1
        found = keep_survivors(
            library, look_up, iou_above, xp.maximum(block, 0), block >= 0, kept, count
        )
        return ranks + BLOCK, *found

    def more(ranks: Array, *_: Array) -> Array:
        return library.take(order, ranks[:, :1]) > 0

    none = xp.zeros_like(order)
    start = library.arange(BLOCK, boxes)[None], none, none[:, :1]
    _, kept, count = library.loop(more, next_block, start)
    return kept[0, :-BLOCK], count[0, 0]


def keep_survivors(
    library: Adapter,
    look_up: LookUp,
    iou_above: float,
    block: Array,
    is_candidate: Array,
    kept: Array,
    count: Array,
) -> tuple[Array, Array]:
    """(B, D) `kept` indices and their (B, 1) `count`, with a block's survivors as far as they fit.

    The (B, BLOCK) `block` comes best first, and ranks below all that is kept.
    """
    xp, (boxes, classes) = library.xp, look_up(block)
    ranks, room = library.arange(BLOCK, block), xp.zeros_like(count) + library.shape(kept)[1]

    def overlapped_by(other_boxes: Array, other_classes: Array) -> Array:
        overlaps = iou(library, other_boxes, boxes, "iou") > iou_above
        return overlaps & (other_classes[:, :, None] == classes[:, None, :])

    def against_kept(rows: Array, is_left: Array) -> tuple[Array, Array]:
        overlaps = overlapped_by(*look_up(library.take(kept, xp.minimum(rows, room - 1))))
        is_suppressed = xp.any(overlaps & (rows < count)[:, :, None], axis=1)
        return rows + BLOCK, is_left & ~is_suppressed

    start = xp.zeros_like(block) + ranks, is_candidate
    _, is_left = library.loop(lambda rows, _: rows < count, against_kept, start)

    # Only survivors suppress. Each round gets at least one more right, and a few usually get all.
    overlaps = xp.astype(overlapped_by(boxes, classes) & (ranks[:, None] < ranks), xp.float32)

    def revise(survives: Array, _: Array) -> tuple[Array, Array]:
        suppressors = xp.astype(survives, xp.float32)[:, None, :] @ overlaps
        revised = is_left & (suppressors[:, 0] == 0)
        return revised, revised ^ survives

    survives, _ = library.loop(lambda _, has_changed: has_changed, revise, (is_left, is_left))
    counts = count + xp.cumulative_sum(survives, axis=1, dtype=xp.int32)
    kept = library.scatter(kept, counts - 1, block, survives & (counts <= room))
    return kept, xp.minimum(counts[:, -1:], room)
