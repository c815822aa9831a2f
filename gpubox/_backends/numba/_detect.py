"""Detection in one walk down an image's scores, all classes at once.

Suppression within a class depends only on better boxes, so the walk gives the same survivors as
class-by-class work, already in their final order. It stops at `max_detections`, and what lies
below is never sorted or decoded. Scores are fetched in rounds, each several times the last.
"""

from heapq import heapify, heappop
from typing import Any

import numpy as np

from ..._arrays import Array, aligned_empty
from ..._core import formulas
from ..protocol import DetectRule
from . import lanes
from ._compile import helper, inline, kernel
from ._memory import box_at, in_every_lane, load, load_boxes, load_or, round_up, store
from ._select import KEY_OF_SIZE, find_cut
from ._threads import draw, run_threaded
from ._tree import Plan
from .lanes import WIDTH

_BLOCK = 32 * WIDTH  # Scores that are summed up by sixteen peaks.


def detect(
    plan: Plan, rule: DetectRule, offsets: Array, scores: Array
) -> tuple[Array, Array, Array, Array]:
    shape = len(scores), rule.max_detections
    found = (
        aligned_empty((*shape, 4), np.float32),
        aligned_empty(shape, scores.dtype),
        aligned_empty(shape, np.int32),
        aligned_empty(shape[:1], np.int32),
    )
    for part in found:
        part.fill(0)
    key_type = KEY_OF_SIZE[scores.itemsize]
    nanoseconds = 0.2 * scores.size + 30_000 * len(scores)
    run_threaded(
        _detect,
        len(scores),
        nanoseconds,
        plan.columns,
        tuple(rule),
        offsets,
        scores,
        key_type,
        found,
    )
    return found


@kernel
def _detect(
    tickets: Array,
    anchors: Array,
    settings: Any,
    offsets: Array,
    scores: Array,
    zero: Any,
    out: Any,
) -> None:
    rule = DetectRule(*settings)
    peaks = np.empty((scores[0].size // _BLOCK + 2) * WIDTH, type(zero))
    for image in draw(tickets, len(scores)):
        found = out[0][image], out[1][image], out[2][image]
        out[3][image] = _detect_image(anchors, rule, offsets[image], scores[image], peaks, found)


@helper
def _detect_image(
    anchors: Array, rule: DetectRule, offsets: Array, scores: Array, peaks: Array, found: Any
) -> int:
    kept = np.zeros((4, round_up(rule.max_detections)), np.float32)
    room = np.full(scores.shape[1], rule.top_k)  # How many more scores each class may bring.
    room[: rule.first_class] = 0
    count, wanted, floor = 0, 2 * rule.max_detections, np.inf
    while floor > rule.score_above and room.max() > 0:
        ceiling, open_columns = floor, _open_columns(room)
        floor = max(_floor_for(wanted, scores, open_columns, ceiling, peaks), rule.score_above)
        waiting = _collect(scores, open_columns, floor, ceiling)
        while waiting:
            negated, column, anchor = heappop(waiting)
            if room[column] == 0:
                continue
            room[column] -= 1
            box = _decode(offsets, anchors, anchor, rule)
            label = column - rule.first_class + 1
            if _is_suppressed(box, label, kept, found[2], count, rule.iou_above):
                continue
            for axis in range(4):
                found[0][count, axis] = kept[axis, count] = lanes.first(box[axis])
            found[1][count], found[2][count] = -negated, label
            count += 1
            if count == rule.max_detections:
                return count
        wanted *= 4
    return count


@helper
def _open_columns(room: Array) -> Array:
    """1 for each column with room, repeated so that it can be read beside any block of scores."""
    repeated = np.empty(len(room) + _BLOCK, np.int8)
    for index in range(len(repeated)):
        repeated[index] = room[index] > 0 if index < len(room) else repeated[index - len(room)]
    return repeated


@inline
def _open_scores(flat: Array, start: int, open_columns: Array, column: int, ceiling: float) -> Any:
    """Sixteen scores, with 0 for those that are used up, NaN or in a closed column."""
    own = load_or(flat, start, 0)
    return lanes.where((load(open_columns, column) > 0) & (own > 0) & (own <= ceiling), own, 0)


@helper
def _floor_for(
    wanted: int, scores: Array, open_columns: Array, ceiling: float, peaks: Array
) -> Any:
    """A score that at least `wanted` open ones are above, and seldom many more; or 0."""
    flat, count = scores.ravel(), 0
    for block in range(0, len(flat), _BLOCK):
        peak, shift = lanes.full(flat.dtype.type(0)), block % scores.shape[1] - block
        for start in range(block, min(block + _BLOCK, len(flat)), WIDTH):
            peak = lanes.maximum(
                peak, _open_scores(flat, start, open_columns, start + shift, ceiling)
            )
        store(peaks, count, lanes.as_integers(peak))  # Positive floats order as their bits do.
        count += WIDTH
    peaks[0] = max(find_cut(peaks, count, wanted)[0] - 1, 0) if wanted < count else 0
    return peaks.view(flat.dtype)[0]


@helper
def _collect(scores: Array, open_columns: Array, floor: float, ceiling: float) -> Any:
    """A heap of (-score, column, anchor) for the open scores above `floor`."""
    flat, columns = scores.ravel(), scores.shape[1]
    waiting = [(flat[0], 0, 0)]
    waiting.pop()  # It only told Numba the list's type.
    for block in range(0, len(flat), _BLOCK):
        shift = block % columns - block
        for start in range(block, min(block + _BLOCK, len(flat)), WIDTH):
            own = _open_scores(flat, start, open_columns, start + shift, ceiling)
            for lane in lanes.each(own > floor):
                anchor, column = divmod(start + lane, columns)
                waiting.append((-flat[start + lane], column, anchor))
    heapify(waiting)
    return waiting


@inline
def _decode(offsets: Array, anchors: Array, anchor: int, rule: DetectRule) -> Any:
    own, corners = in_every_lane(box_at(offsets, anchor)), in_every_lane(box_at(anchors.T, anchor))
    return formulas.clip(lanes, formulas.decode(lanes, own, corners, rule.variances), rule.window)


@inline
def _is_suppressed(
    box: Any, label: int, kept: Array, labels: Array, count: int, iou_above: float
) -> bool:
    for start in range(0, count, WIDTH):
        overlaps = formulas.iou(lanes, load_boxes(kept, start), box) > iou_above
        if lanes.bits(overlaps & (load_or(labels, start, 0) == label)):
            return True
    return False
