"""Assignment: a memset and two launches, which keep their notes in the results."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core.formulas import Box
from ..protocol import Batch, MatchRule
from ._plan import Plan
from ._runtime import WARP, by_value, ceil_div, empty, fill, kernel

_THREADS = 256
_BUSY_WARPS = 1 << 14  # About what it takes to keep a large GPU busy.
_TARGET_BLOCKS = 1 << 13  # Beyond this, a block takes several images with the same anchors.
_SETUP = struct.Struct("4f5Q3i4f12x")  # Mirrors `Setup` in kernels/assign/setup.cuh.


def assign(
    plan: Plan, rule: MatchRule, variances: Box, batch: Batch, targets: Sequence[Array]
) -> None:
    (boxes, labels, regions, sizes), (out_labels, offsets, matches) = batch, targets
    (images, rows), count = labels.shape, len(plan.anchors)
    region_rows = 0 if regions is None else regions.shape[1]
    key = rule, variances, labels.dtype
    setup, claim_anchors, write_targets = plan.launches.get(key) or _prepare_launches(plan, *key)

    fill(matches, 0xFF)  # All -1: no box has come near.
    if seekers := images * (rows + region_rows):
        # The offsets are not written before the second launch.
        best_ious = offsets if rows <= 4 * count else empty((images, rows), np.float32)
        # One warp searches with the least work, but several finish sooner on a GPU with room.
        threads = min(WARP * (_BUSY_WARPS // seekers or 1), _THREADS)
        arguments = setup, boxes, labels, rows, regions, region_rows, sizes, best_ious, matches
        claim_anchors((seekers,), (threads,), arguments)
    blocks = ceil_div(count, _THREADS)
    write_targets(
        (blocks, min(images, ceil_div(_TARGET_BLOCKS, blocks))),
        (_THREADS,),
        (setup, boxes, labels, images, rows, sizes, out_labels, offsets, matches),
    )


def _prepare_launches(plan: Plan, rule: MatchRule, variances: Box, label: Any) -> tuple[Any, ...]:
    packed = _SETUP.pack(
        *variances,
        *(array.data.ptr for array in plan[:5]),
        *(len(plan.anchors), len(plan.tiles), rule.force),
        *(rule.positive_from, rule.ignore_from, *rule.steps),
    )
    launches = plan.launches[rule, variances, label] = (
        by_value(packed),
        kernel("assign/claim.cu", "claim_anchors", _THREADS, Label=label),
        kernel("assign/targets.cu", "write_targets", _THREADS, Label=label),
    )
    return launches
