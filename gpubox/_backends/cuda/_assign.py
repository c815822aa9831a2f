"""Assignment: a memset and two launches, in no memory but the outputs."""

from functools import lru_cache

import numpy as np

from ..._arrays import Array
from ..protocol import Force, MatchRule
from ._plan import Plan
from ._runtime import WARP, by_value, ceil_div, cupy, filled, kernel

_THREADS = 256
_BUSY_WARPS = 1 << 14  # About what it takes to keep a large GPU busy.
_TARGET_BLOCKS = 1 << 13  # Beyond this, a block takes several images with the same anchors.


def assign(
    plan: Plan, rule: MatchRule, boxes: Array, labels: Array, regions: Array = None
) -> tuple[Array, Array, Array]:
    images, rows = labels.shape
    anchors, tiles, groups = plan
    count, settings = len(anchors), _pack(rule)

    matches = filled((images, count), np.int32, 0xFF)  # All -1: no anchor is claimed.
    if rows and rule.force != Force.NONE:
        kernel("claim.cu", "claim_anchors", _THREADS)(
            (images * rows,),
            (_threads_per_box(images * rows),),
            (anchors, tiles, groups, count, settings, boxes, labels, rows, matches),
        )

    out_labels = cupy.empty((images, count), np.int32)
    offsets = cupy.empty((images, count, 4), np.float32)
    blocks = ceil_div(count, _THREADS)
    batch = boxes, labels, images, rows, regions, 0 if regions is None else regions.shape[1]
    kernel("targets.cu", "write_targets", _THREADS)(
        (blocks, min(images, ceil_div(_TARGET_BLOCKS, blocks))),
        (_THREADS,),
        (anchors, tiles, count, settings, *batch, out_labels, offsets, matches),
    )
    return out_labels, offsets, matches


def _threads_per_box(boxes: int) -> int:
    """One warp searches with the least work, but several finish sooner on a GPU with room."""
    return min(WARP * max(_BUSY_WARPS // boxes, 1), _THREADS)


@lru_cache(maxsize=32)
def _pack(rule: MatchRule) -> Array:
    return by_value("4f2fi", *rule.variances, rule.positive_from, rule.ignore_from, rule.force)
