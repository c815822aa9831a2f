"""Assignment: a memset and two launches, in no memory but the results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ..protocol import Batch, MatchRule
from ._plan import Plan
from ._runtime import WARP, empty, fill, kernel

_THREADS = 256
_BUSY_WARPS = 1 << 14  # About what it takes to keep a large GPU busy.
_TARGET_BLOCKS = 1 << 13  # Beyond this, a block takes several images with the same anchors.


def assign(
    plan: Plan,
    rule: MatchRule,
    variances: tuple[float, ...],
    batch: Batch,
    targets: Sequence[Array],
) -> None:
    (boxes, labels, regions, sizes), (out_labels, offsets, matches) = batch, targets
    anchors, slots, anchor_of, tiles, groups = plan
    positive_from, ignore_from, force, steps = rule
    (images, rows), count = labels.shape, len(anchors)
    region_rows = 0 if regions is None else regions.shape[1]
    claim_anchors, write_targets = _kernels(labels.dtype, _THREADS)

    fill(matches, 0xFF)  # All -1: no box has come near.
    if seekers := images * (rows + region_rows):
        # The offsets are not written before the second launch.
        best_ious = offsets if rows <= 4 * count else empty((images, rows), np.float32)
        # One warp searches with the least work, but several finish sooner on a GPU with room.
        threads = min(WARP * max(_BUSY_WARPS // seekers, 1), _THREADS)
        claim_anchors(
            (seekers,),
            (threads,),
            (
                *(anchors, slots, anchor_of, tiles, groups, count, len(tiles)),
                *(ignore_from, force, *steps, boxes, labels, rows, regions, region_rows, sizes),
                *(best_ious, matches),
            ),
        )
    blocks = -(-count // _THREADS)
    write_targets(
        (blocks, min(images, -(-_TARGET_BLOCKS // blocks))),
        (_THREADS,),
        (
            *(anchors, count, positive_from, ignore_from, force, *variances),
            *(boxes, labels, images, rows, sizes, out_labels, offsets, matches),
        ),
    )


def _kernels(label_dtype: Any, threads: int) -> tuple[Any, Any]:
    return (
        kernel("assign/claim.cu", "claim_anchors", threads, Label=label_dtype),
        kernel("assign/targets.cu", "write_targets", threads, Label=label_dtype),
    )
