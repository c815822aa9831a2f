"""The skeleton that runs any rule on each image of a batch."""

from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from ...._arrays import Array
from ...._core import formulas
from ...._core.rules import shared
from ...._core.rules.shared import Selection
from ...protocol import BACKGROUND_LABEL, BACKGROUND_MATCH, Batch, PointGrid, PointRule, Predictions
from .._compile import compile_formulas, inline, inline_by_type, kernel
from .._threads import draw, run_threaded
from ..simd import lanes
from ..simd.halves import for_kernels
from ..simd.lanes import WIDTH
from ..simd.memory import box_at, in_every_lane, in_first_lane, set_bytes
from . import _targets as targets_of
from ._claims import CLAIM, Claims, fill_pool
from ._pairs import Image

_NO_SCORES = _NO_OBJECTNESS = np.empty((1, 0), np.float32)
_NO_LIMITS = np.full((1, 2), np.inf, np.float32)


def assign_points(
    module: ModuleType,
    rule: PointRule,
    grid: PointGrid,
    batch: Batch,
    predictions: Predictions | None,
    targets: Sequence[Array],
) -> bool:
    boxes, labels, regions, sizes = batch
    if predictions:
        others, scores = for_kernels(predictions.boxes), for_kernels(predictions.scores)
        objectness = _NO_OBJECTNESS if predictions.objectness is None else predictions.objectness
        outputs = others, scores.reshape(len(scores), -1), for_kernels(objectness)
        classes, scale = scores.shape[-1], rule.scale
    else:
        outputs = grid.anchors[None], _NO_SCORES, _NO_OBJECTNESS
        classes, scale = formulas.LABEL_LIMIT, (1.0, 1.0, 1.0, 1.0)
    if regions is None and sizes is not None:  # None spares compiling the code for both.
        regions = boxes[:, :0].copy()
    sizes = _NO_LIMITS if sizes is None else sizes
    nanoseconds_a_box = 2000 if predictions else 400
    is_faulty = np.zeros(1, bool)
    run_threaded(
        _kernel_for(module),
        len(boxes),
        0.3 * targets[0].size + nanoseconds_a_box * np.count_nonzero(labels),
        (
            (tuple(rule.settings), *rule[1:]),
            tuple(grid),
            (boxes, labels, sizes),
            (*outputs, classes, scale),
        ),
        *(regions, tuple(targets), is_faulty),
    )
    return bool(is_faulty[0])


@inline
def _in_pixels(boxes: Array, row: int, scale: Any) -> Any:
    return in_first_lane(shared.to_pixels(lanes, in_every_lane(box_at(boxes, row)), scale))


@cache
def _kernel_for(rule: Any) -> Callable[..., None]:
    compile_formulas(rule)

    def assign_images(
        counter: Array, job: Any, regions: Array | None, targets: Any, is_faulty: Array
    ) -> None:
        points, rows = targets[0].shape[1], job[2][0].shape[1]
        for_points = np.empty((10, points + 3 * WIDTH), np.float32)
        for_boxes = np.empty((rows, 4), np.float32), np.empty((4, rows), np.float32)
        scratch = for_points, for_boxes, np.empty(points + 2, np.int64)
        _assign_images(rule, counter, job, regions, targets, is_faulty, scratch)

    assign_images.__qualname__ += f"_{rule.__name__}"
    return kernel(assign_images)


@inline
def _assign_images(
    rule: Any,
    counter: Array,
    job: Any,
    regions: Array | None,
    targets: Any,
    is_faulty: Array,
    scratch: Any,
) -> None:
    options, (levels, points, anchors), (boxes, labels, sizes), outputs = job
    how, (others, scores, objectness, classes, other_scale) = PointRule(*options), outputs
    floats, (pixels, maxima), wide = scratch
    integers, per_row = floats[6:].view(np.int32), maxima[2:].view(np.int32)
    columns, last, counts, bids = per_row[0], per_row[1], wide[:2], wide[2:]
    per_box = targets_of.PerBox(maxima[0], maxima[1], last)
    settings = rule.Settings(*how.settings)
    set_bytes(bids, 0)

    for index in draw(counter, len(boxes)):
        out = targets[0][index], targets[1][index], targets[2][index], targets[3][index]
        given, matches = (boxes[index], labels[index]), out[2]
        height = sizes[index % len(sizes), 0] * np.float32(how.scale[1])
        width = sizes[index % len(sizes), 1] * np.float32(how.scale[0])
        image = Image(
            levels, points, others[index % len(others)], other_scale,
            scores[index % len(scores)], classes, objectness[index % len(objectness)],
            how.from_logits, settings, (height, width), pixels, columns,
            floats[4], integers[0], floats[5], integers[1], is_faulty,
        )  # fmt: skip
        claims = Claims(matches, bids, integers[2], integers[3], floats, counts)
        set_bytes(out[0], BACKGROUND_LABEL)
        set_bytes(out[1], 0)
        set_bytes(matches, BACKGROUND_MATCH)
        set_bytes(out[3], 0)
        counts[0] = 0
        for row in range(len(columns)):
            label = given[1][row]
            is_valid_gt = formulas.is_valid_gt(box_at(given[0], row), label) and label <= classes
            columns[row], last[row] = label - 1 if is_valid_gt else -1, -1
            maxima[0, row], maxima[1, row] = 0, -np.inf
            if is_valid_gt:
                box = _in_pixels(given[0], row, how.scale)
                pixels[row, 0], pixels[row, 1], pixels[row, 2], pixels[row, 3] = box

        count = _match(rule, image, claims, per_box, how.top_k, how.keep)
        for are_forced in range(1 + how.forces):
            if are_forced:
                seen = min(height, how.image_shape[0]), min(width, how.image_shape[1])
                count = _force(rule, image, claims, last, seen, len(anchors) - count)
            targets_of.write_positives(rule, image, per_box, count, are_forced > 0, given, out)
        if regions is not None:
            targets_of.ignore_beyond(image, out[0], matches)
            for row in range(regions.shape[1]):
                if formulas.is_valid_box(box_at(regions[index], row)):
                    region = _in_pixels(regions[index], row, how.scale)
                    targets_of.ignore_region(image, anchors, region, out[0], matches)


@inline_by_type
def _match(module: Any, *_: Any) -> Callable[..., int]:
    """Match points with boxes as the rule's `Selection` says, and list those points."""
    selection = module.pymod.SELECTION
    claim = CLAIM[selection]
    has_pool, is_relative = selection == Selection.DYNAMIC, selection == Selection.BEST

    def match(rule: Any, image: Image, claims: Claims, per_box: Any, top_k: int, keep: int) -> int:
        if has_pool:
            set_bytes(image.point_cost, 0)
            fill_pool(rule, image, claims)
        for row in range(len(image.columns)):
            if image.columns[row] >= 0:
                claim(rule, image, claims, row, top_k)
        count = targets_of.resolve(image, claims)
        if has_pool or is_relative:  # Their boxes also bid for points that nobody claims.
            set_bytes(claims.bids, 0)
        if is_relative:
            count = targets_of.keep_best(rule, image, claims, per_box, count, keep)
            set_bytes(per_box.last, -1)
        return count

    return match


@inline
def _force(rule: Any, image: Image, claims: Claims, last: Array, seen: Any, free: int) -> int:
    """Match each box that has no positive with a point, in row order, and list those points."""
    count = 0
    for row in range(len(last)):
        is_left_out = image.columns[row] >= 0 and last[row] < 0
        if is_left_out and count < free and shared.is_in_view(box_at(image.boxes, row), *seen):
            point = targets_of.nearest_free(rule, image, claims.matches, row)
            if point >= 0:
                claims.matches[point], claims.claimed[count] = row, point
                count += 1
    for place in range(count):
        image.listed[place] = claims.claimed[place]
    return count
