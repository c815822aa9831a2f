"""Fitting the shapes of anchors to a dataset."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array, to_numpy
from .._core.arguments import height_and_width, number, whole_number
from .._core.formulas import UNIT_LIMIT
from ._anchors import Anchors
from ._builders import covering_grids, from_shapes
from ._levels import MAX_SHAPES, Level
from ._search import best_shapes


def fit(
    boxes: Any,
    image_shape: Sequence[int],
    strides: Sequence[float] = (8, 16, 32),
    per_cell: int | Sequence[int] = 3,
    *,
    threshold: float = 0.5,
    seed: int = 0,
    pixels: bool = False,
    letterbox: bool = False,
) -> Anchors:
    """The anchors under which most boxes have an IoU over `threshold`.

    Unlike k-means on the sizes, it counts where the boxes lie between the cells: a small box needs
    a fine level, and often an anchor larger than itself.

    >>> boxes = [[0.25, 0.25, 0.5, 0.75], [0.5, 0.5, 0.625, 0.625]]
    >>> anchors = gpubox.anchors.fit(boxes, (64, 64), strides=(4, 8), per_cell=1)
    >>> gpubox.box_iou(boxes, anchors).max(axis=1) > 0.5
    array([ True,  True])

    Args:
        boxes: A `Dataset`, or (N, 4) normalized xyxy. Rows without area are passed over.
        image_shape, strides, pixels: As for `from_shapes`.
        per_cell: How many shapes a level has: one number, or one for each level.
        seed: The same seed gives the same anchors.
        letterbox: Fit a dataset's images letterboxed into `image_shape`, not stretched to it.
    """
    shapes = fit_shapes(boxes, image_shape, strides, per_cell, threshold, seed, letterbox)
    return from_shapes(image_shape, strides, shapes, pixels=pixels)


def fit_shapes(
    boxes: Any,
    image_shape: Sequence[int],
    strides: Sequence[float],
    per_cell: int | Sequence[int],
    threshold: float,
    seed: int,
    letterbox: bool,
) -> list[list[tuple[float, float]]]:
    """The `shapes` of `fit`'s anchors, by rising area and short enough to type."""
    height, width = size = height_and_width(image_shape)
    grids = covering_grids(size, strides)
    given: Any = [per_cell] * len(grids) if np.ndim(per_cell) == 0 else per_cell
    counts = [whole_number(count, "per_cell", 1) for count in given]
    if len(counts) != len(grids):
        raise ValueError(f"per_cell must be one number, or one for each of {len(grids)} strides")
    if sum(counts) > MAX_SHAPES:
        raise ValueError(f"{sum(counts):,} shapes are too many to fit: the limit is {MAX_SHAPES}")
    if not 0 < (threshold := number(threshold, "threshold")) < 1:
        raise ValueError(f"threshold must be above 0 and below 1, got {threshold}")

    steps = [(stride / width, stride / height) for stride in strides]
    levels = [
        Level((columns, rows), (x / 2, y / 2), (x, y), count)
        for (rows, columns), (x, y), count in zip(grids, steps, counts, strict=True)
    ]
    valid = _valid_boxes(boxes, image_shape if letterbox else None)
    found = best_shapes(valid, levels, threshold, whole_number(seed, "seed", 0))
    return [
        sorted(
            ((float(f"{w:.3g}"), float(f"{h:.3g}")) for w, h in own * (width, height)),
            key=math.prod,
        )
        for own in found
    ]


def _valid_boxes(source: Any, letterbox: Sequence[int] | None) -> Array:
    if hasattr(source, "all_boxes"):  # A dataset, whose layer lies above this one.
        source = source.all_boxes(letterbox=letterbox)
    elif letterbox is not None:
        raise ValueError("letterbox needs a Dataset, which knows the shapes of its images")
    boxes = to_numpy(source, "boxes")
    if boxes.ndim < 2 or boxes.shape[-1] != 4:
        raise ValueError(f"boxes must be a Dataset or (N, 4) xyxy, got shape {boxes.shape}")
    boxes = boxes.reshape(-1, 4).astype(np.float32)
    sides = boxes[:, 2:] - boxes[:, :2]
    if not np.isfinite(boxes).all() or (sides < 0).any():
        raise ValueError("boxes must be finite xyxy, with x1 <= x2 and y1 <= y2")
    if np.abs(boxes).max(initial=0) > UNIT_LIMIT:
        raise ValueError(
            "the boxes seem to be in pixels, but must be normalized: use normalize_bboxes"
        )
    boxes = boxes[sides[:, 0] * sides[:, 1] > 1e-30]
    if not len(boxes):
        raise ValueError("there are no boxes to fit anchors to")
    return boxes
