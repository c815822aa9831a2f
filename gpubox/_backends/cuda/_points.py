"""The point rules: two to five launches for a batch, in at most 12 bytes an image and point."""

import struct
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core.rules.shared import DYNAMIC_SUMMANDS, Selection
from ..protocol import Batch, PointGrid, PointRule, Predictions
from ._runtime import WARP, by_value, ceil_div, empty, fill, kernel

_THREADS = 128
_HOOKS = "search_window", "is_candidate", "overlap", "matching_score", "quality"
# Mirrors `Job` in kernels/points/job.cuh.
_JOB = struct.Struct("17Q9i8f4x")


def assign_points(
    module: ModuleType,
    rule: PointRule,
    grid: PointGrid,
    batch: Batch,
    predictions: Predictions | None,
    targets: Sequence[Array],
) -> Array:
    (boxes, labels, regions, sizes), (_, out_boxes, matches, quality) = batch, targets
    (images, rows), count = labels.shape, len(grid.anchors)
    others, scores, objectness = predictions or (None, None, None)
    dtypes = [np.dtype(np.float32) if x is None else x.dtype for x in (others, scores, objectness)]
    is_dynamic = module.SELECTION == Selection.DYNAMIC

    # One piece of zeros: the bids, then each image's count of the pool, then the finding.
    zeros = fill(empty((images * (2 * count + 1) + 1,), np.uint32), 0)
    pool = empty((images, count), np.int32) if is_dynamic else None
    # The boxes are written last, and until then their memory says which boxes have a positive.
    is_served = out_boxes if rows <= 16 * count else empty((images, rows), bool)
    fill(matches, 0xFF)
    if is_dynamic:
        fill(quality, 0)  # Until the end, this holds each point's cost.
    arrays = *grid, boxes, labels, regions, sizes, others, scores, objectness, zeros, pool
    job = by_value(
        _JOB.pack(
            *(0 if x is None else x.data.ptr for x in (*arrays, is_served, *targets)),
            *(len(grid.levels), images, count, rows, 0 if regions is None else regions.shape[1]),
            *(2**31 - 1 if scores is None else scores.shape[-1], rule.from_logits),
            *(
                rule.top_k,
                rule.keep,
                *(*rule.settings, 0, 0, 0)[:4],
                *rule.scale[:2],
                *rule.image_shape,
            ),
        )
    )

    macros = _macros(module, labels.dtype, *dtypes)
    keeps_windows = int(len(grid.levels) <= _THREADS)

    def launch(file: str, name: str, threads_in_all: int) -> None:
        compiled = kernel(f"points/{file}", name, _THREADS, KEEPS_WINDOWS=keeps_windows, **macros)
        compiled((ceil_div(threads_in_all, _THREADS),), (_THREADS,), (job,))

    if rows:
        if is_dynamic:
            launch("choose.cu", "fill_pool", images * rows * _THREADS)
        launch("choose.cu", "claim_points", images * rows * _THREADS)
        if module.SELECTION == Selection.BEST:
            launch("choose.cu", "keep_best", images * rows * _THREADS)
        if rule.forces:
            launch("finish.cu", "resolve_points", images * count)
            launch("finish.cu", "force_points", images * rows * WARP)
    launch("finish.cu", "write_box_targets", images * count)
    return zeros[-1]


@cache
def _macros(module: Any, *dtypes: Any) -> dict[str, Any]:
    return {
        **dict(zip(("Label", "Coordinate", "Score", "Objectness"), dtypes, strict=True)),
        **{hook: getattr(module, hook) for hook in _HOOKS},
        "class_cost": getattr(module, "class_cost", _no_cost),
        "SETTINGS": ", ".join((*module.Settings._fields, "spare1", "spare2", "spare3")[:4]),
        "SELECTION": module.SELECTION.name.lower(),
        "DYNAMIC_SUMMANDS": DYNAMIC_SUMMANDS,
        "FORCED_QUALITY": module.FORCED_QUALITY,
    }


def _no_cost(xp: Any, score: Any, objectness: Any) -> float:
    return 0.0
