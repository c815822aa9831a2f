"""Detection in one walk down an image's scores, all classes at once.

Suppression within a class depends only on better boxes, so the walk gives the same survivors as
class-by-class work, already in their final order, and can stop at `max_detections`. One pass checks
the scores and finds the peak of each *tile*, which is one class of sixteen anchors. A tournament of
the peaks then hands out one score after another, so what lies below is never sorted or decoded.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import formulas, outputs
from ..._core.ranking import rankable
from ..protocol import DetectRule
from ._compile import helper, inline, kernel
from ._nms import FEW_KEPT
from ._threads import draw, run_threaded
from .simd import lanes, maths
from .simd.lanes import WIDTH
from .simd.memory import (
    box_at,
    gather,
    in_every_lane,
    in_first_lane,
    indices_from,
    load,
    load_boxes,
    load_or,
    prefetch,
    round_up,
    set_bytes,
    store,
)
from .tree import kept as trees
from .tree import tournament

_PREFETCH_LEAD = 512
_NO_ANCHORS = np.empty((0, 4), np.float32)
_NO_ANCHORS.flags.writeable = False  # As anchors are, so that one compilation serves both.


def detect(
    anchors: Array, rule: DetectRule, boxes: Array, scores: Array, found: Sequence[Array]
) -> bool:
    anchors, is_faulty = _NO_ANCHORS if anchors is None else anchors, np.zeros(1, bool)
    run_threaded(
        _kernel_for(keeps_many=min(found[0].shape[1], scores[0].size) > FEW_KEPT),
        len(scores),
        0.2 * scores.size + 30_000 * len(scores),
        *(anchors, tuple(rule), boxes, rankable(scores), tuple(found), is_faulty),
    )
    return bool(is_faulty[0])


@cache
def _kernel_for(keeps_many: bool) -> Callable[..., None]:
    def walk_images(
        counter: Array,
        anchors: Array,
        settings: Any,
        boxes: Array,
        scores: Array,
        found: Any,
        is_faulty: Array,
    ) -> None:
        rule, most = DetectRule(*settings), min(found[0].shape[1], scores[0].size)
        classes, tiles = rule.classes, round_up(scores.shape[1]) // WIDTH
        starts = tournament.level_starts(classes * tiles)
        peaks = np.empty(starts[-1], scores.dtype)
        next_lane = np.empty(classes * tiles, np.int8)  # Where a tile's peak is to be looked for.
        for image in draw(counter, len(scores)):
            own_boxes, own_scores = boxes[image], scores[image]
            out_boxes, out_scores, out_labels = found[0][image], found[1][image], found[2][image]
            _clear(out_boxes, out_scores, out_labels, peaks, next_lane)
            if not _find_peaks(rule, own_scores, peaks):
                is_faulty[0] = True
            tournament.play(peaks, starts)

            room, count = np.full(classes, rule.top_k), 0  # How many more scores a class may bring.
            if keeps_many:
                forest = trees.new_forest(most, classes)
            else:
                kept = np.zeros((4, round_up(most)), np.float32)
            while count < most:
                index, score = tournament.winner(peaks, starts)
                if score == 0:
                    break
                column, tile = divmod(index, tiles)
                if not room[column]:
                    tournament.replace(peaks, starts, index, 0)
                    continue
                room[column] -= 1
                column_scores = own_scores[:, rule.first_class + column]
                anchor, peak = _take(rule, column_scores, tile, score, next_lane[index:])
                tournament.replace(peaks, starts, index, peak)

                predicted = in_every_lane(box_at(own_boxes, anchor))
                box = _decode(rule, predicted, anchors, anchor)
                if not lanes.bits(outputs.is_detectable(predicted, box, lanes.full(score))):
                    continue
                box = formulas.clip(lanes, box, rule.window)
                if keeps_many:
                    if trees.is_suppressed(forest, column, box, rule.iou_above):
                        continue
                    trees.keep(forest, column, in_first_lane(box))
                elif not _keep_among_few(kept, out_labels, count, box, column + 1, rule.iou_above):
                    continue
                for axis in range(4):
                    out_boxes[count, axis] = lanes.first(box[axis])
                out_scores[count], out_labels[count] = score, column + 1
                count += 1
            found[3][image] = count

    walk_images.__qualname__ += f"_{keeps_many}"
    return kernel(walk_images)


@inline
def _clear(boxes: Array, scores: Array, labels: Array, peaks: Array, next_lane: Array) -> None:
    set_bytes(boxes, 0)
    set_bytes(scores, 0)
    set_bytes(labels, 0)
    set_bytes(peaks, 0)
    set_bytes(next_lane, 0)


@helper
def _find_peaks(rule: DetectRule, scores: Array, peaks: Array) -> bool:
    """Write the peaks that pass the threshold, class by class. Tell if the scores are sound."""
    (anchors, columns), flat = scores.shape, scores.ravel()
    tiles, is_sound = round_up(anchors) // WIDTH, True
    by_tile = np.empty((WIDTH, round_up(columns)), scores.dtype)  # Turned sixteen tiles at a time.
    for first_tile in range(0, tiles, WIDTH):
        for tile in range(first_tile, min(first_tile + WIDTH, tiles)):
            start, stop = tile * WIDTH * columns, min((tile + 1) * WIDTH, anchors) * columns
            is_sound &= _peaks_of_tile(flat, start, stop, columns, by_tile[tile - first_tile])
            if rule.sums_rows:
                is_sound &= _are_whole(flat, start, stop, columns)
        for column in range(rule.classes):
            own = gather(by_tile[:, rule.first_class + column], indices_from(0))
            passed = lanes.where(own > rule.score_above, own, 0)
            store(peaks[column * tiles : (column + 1) * tiles], first_tile, passed)
    return is_sound


@inline
def _peaks_of_tile(flat: Array, start: int, stop: int, columns: int, peaks: Array) -> bool:
    sound, ahead = indices_from(0) >= 0, stop + _PREFETCH_LEAD
    # Lanes past a row's end read the next row, which does no harm to the check.
    for first in range(0, columns, WIDTH):
        peak = lanes.full(flat.dtype.type(0))
        for row in range(start, stop, columns):
            own = load_or(flat, row + first, 0)
            peak, sound = lanes.maximum(own, peak), sound & ~outputs.is_misread(own)
            prefetch(flat, ahead)  # The processor does not foresee a walk down columns.
            ahead += WIDTH
        store(peaks, first, peak)
    return lanes.count(sound) == WIDTH


@inline
def _are_whole(flat: Array, start: int, stop: int, columns: int) -> bool:
    last, are_whole = (columns - 1) // WIDTH * WIDTH, True
    for row in range(start, stop, columns):
        parts = lanes.where(indices_from(0) < columns - last, load_or(flat, row + last, 0), 0)
        for first in range(0, last, WIDTH):
            parts = parts + load(flat, row + first)
        are_whole &= not outputs.is_misread_sum(lanes.total(parts))
    return are_whole


@inline
def _take(
    rule: DetectRule, scores: Array, tile: int, peak: Any, next_lane: Array
) -> tuple[int, Any]:
    """The first anchor left in a tile that has its peak, and the tile's peak without it."""
    lane = indices_from(0)
    anchors = lane + tile * WIDTH
    own = gather(scores, lanes.minimum(anchors, len(scores) - 1))
    own = lanes.where((anchors < len(scores)) & (own > rule.score_above), own, 0)
    # Without the last lane, scores that another thread overwrites could lead outside the tile.
    is_last = lane == min(WIDTH, len(scores) - tile * WIDTH) - 1
    taken = lanes.lowest(((own == peak) & (lane >= next_lane[0])) | is_last)
    left = lanes.largest(lanes.where((own < peak) | ((own == peak) & (lane > taken)), own, 0))
    next_lane[0] = taken + 1 if left == peak else 0
    return tile * WIDTH + taken, left


@inline
def _decode(rule: DetectRule, box: Any, anchors: Array, anchor: int) -> Any:
    if len(anchors):
        box = formulas.decode(maths, box, in_every_lane(box_at(anchors, anchor)), rule.variances)
    return box


@inline
def _keep_among_few(
    kept: Array, labels: Array, count: int, box: Any, label: int, iou_above: float
) -> bool:
    """Add a box to the kept ones, unless one of its class suppresses it."""
    for start in range(0, count, WIDTH):
        overlaps = formulas.iou(lanes, load_boxes(kept, start), box) > iou_above
        if lanes.bits(overlaps & (load_or(labels, start, 0) == label)):
            return False
    for axis in range(4):
        kept[axis, count] = lanes.first(box[axis])
    return True
