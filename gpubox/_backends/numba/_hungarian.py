"""Hungarian matching. A thread holds one image's costs at a time, and hands them to SciPy."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import formulas, outputs, queries
from ..pairing import linear_sum_assignment
from ..protocol import BACKGROUND_LABEL, BACKGROUND_MATCH, Batch, QueryRule
from ._compile import compile_formulas, inline, kernel
from ._threads import run_threaded
from .simd import lanes, quick
from .simd.halves import for_kernels, widen
from .simd.lanes import WIDTH
from .simd.memory import (
    box_at,
    gather,
    in_every_lane,
    indices_from,
    load,
    load_boxes,
    load_or,
    round_up,
    set_bytes,
    store,
)

compile_formulas(queries)

_NANOSECONDS_PER_PAIR = 3
_NANOSECONDS_FOR_THE_GIL = 60_000  # What threads lose on each problem, in handing it over.
_LOG_TOTAL = 4  # The row after a query's xyxy.


def match_queries(
    rule: QueryRule, batch: Batch, predicted: Array, scores: Array, targets: Sequence[Array]
) -> bool:
    (boxes, labels, *_), matches, given = batch, targets[2], scores
    predicted, scores = for_kernels(predicted), for_kernels(scores)
    (problems, count), settings = matches.shape, tuple(rule)
    is_sound = np.ones(matches.shape, bool)
    matches.fill(BACKGROUND_MATCH)

    def work(_: Array, pending: Iterator[int]) -> None:
        costs, rows = np.empty((labels.shape[1], count)), np.empty(labels.shape[1], np.int32)
        for index in pending:
            found = _fill_costs(
                settings, boxes, labels, predicted, scores, index, costs, rows, is_sound
            )
            if found:
                linear_sum_assignment(
                    costs[:found], rows, is_sound[index], rule.groups, matches[index]
                )

    pairs = np.count_nonzero(labels) * (problems // len(labels)) * count
    nanoseconds = _NANOSECONDS_PER_PAIR * pairs - _NANOSECONDS_FOR_THE_GIL * problems
    run_threaded(work, problems, nanoseconds, iter(range(problems)))
    _write_targets(boxes, labels, predicted, tuple(targets))
    if rule.from_logits or is_sound.all():
        return False
    return bool(outputs.is_misread(given[~is_sound].astype(np.float32)).any())


@kernel
def _fill_costs(
    settings: Any,
    boxes: Array,
    labels: Array,
    predicted: Array,
    scores: Array,
    index: int,
    costs: Array,
    rows: Array,
    is_sound: Array,
) -> int:
    """Write the costs and the row of each box that counts, and give their number."""
    rule, image, (count, classes) = QueryRule(*settings), index % len(boxes), scores.shape[1:]
    own_boxes, own_labels, found = boxes[image], labels[image], 0
    for row in range(len(own_boxes)):
        rows[found] = row
        label = own_labels[row]
        found += formulas.is_valid_gt(box_at(own_boxes, row), label) & (label <= classes)
    if not found:
        return 0

    guesses = np.zeros((_LOG_TOTAL + 1, round_up(count)), np.float32)
    _read_boxes(predicted[index], guesses, is_sound[index])
    if rule.from_logits and not rule.is_focal:
        _sum_softmax(scores[index], guesses[_LOG_TOTAL], is_sound[index])
    # Boxes of one class share their class costs.
    by_class = np.empty((min(found, classes), round_up(count)), np.float32)
    slot_of, slots = np.empty(classes, np.int32), 0
    set_bytes(slot_of, -1)
    for place in range(found):
        column = own_labels[rows[place]] - 1
        if slot_of[column] < 0:
            slot_of[column], slots = slots, slots + 1
            own = scores[index, :, column]
            _class_costs(rule, own, guesses, by_class[slots - 1], is_sound[index])
        box, of_class = in_every_lane(box_at(own_boxes, rows[place])), by_class[slot_of[column]]
        for start in range(0, count, WIDTH):
            guess = load_boxes(guesses, start)
            cost = queries.pair_cost(lanes, load(of_class, start), guess, box, rule.weights)
            store(costs, (place, start), lanes.astype(cost, np.float64))
    return found


@inline
def _read(column: Array, start: int) -> Any:
    """Sixteen values of any stride as float32. Past the end, the last is repeated."""
    return widen(gather(column, lanes.minimum(indices_from(start), len(column) - 1)))


@inline
def _note_faults(is_sound: Array, start: int, passes: Any) -> None:
    for lane in lanes.each(~passes):
        is_sound[min(start + lane, len(is_sound) - 1)] = False


@inline
def _read_boxes(predicted: Array, guesses: Array, is_sound: Array) -> None:
    for start in range(0, len(predicted), WIDTH):
        for axis in range(4):
            store(guesses, (axis, start), _read(predicted[:, axis], start))
        _note_faults(is_sound, start, formulas.is_finite(load_boxes(guesses, start)))


@inline
def _sum_softmax(logits: Array, log_totals: Array, is_sound: Array) -> None:
    count, classes = logits.shape
    for query in range(count):
        peaks, totals = lanes.full(np.float32(-np.inf)), lanes.full(np.float32(0))
        for start in range(0, classes, WIDTH):
            own = _logits_from(logits, query, start, np.finfo(np.float32).min)
            if lanes.bits(~queries.is_score(own, True)):
                is_sound[query] = False
            peaks = lanes.maximum(own, peaks)
        peak = lanes.largest(peaks)
        for start in range(0, classes, WIDTH):
            totals = totals + quick.exp(_logits_from(logits, query, start, -np.inf) - peak)
        log_totals[query] = peak + math.log(lanes.total(totals))


@inline
def _logits_from(logits: Array, query: int, start: int, past_the_end: Any) -> Any:
    own = widen(load_or(logits, (query, start), 0))
    return lanes.where(indices_from(start) < logits.shape[1], own, past_the_end)


@inline
def _class_costs(
    rule: QueryRule, scores: Array, guesses: Array, costs: Array, is_sound: Array
) -> None:
    for start in range(0, len(scores), WIDTH):
        own, log_total = _read(scores, start), load(guesses, (_LOG_TOTAL, start))
        _note_faults(is_sound, start, queries.is_score(own, rule.from_logits))
        cost = queries.class_cost(quick, own, log_total, rule.is_focal, rule.from_logits)
        store(costs, start, cost)


@kernel
def _write_targets(boxes: Array, labels: Array, predicted: Array, targets: Any) -> None:
    out_labels, out_boxes, matches, quality = targets
    set_bytes(out_labels, BACKGROUND_LABEL)
    set_bytes(out_boxes, 0)
    set_bytes(quality, 0)
    for index in range(len(matches)):
        image = index % len(boxes)
        for query in range(matches.shape[1]):
            row = matches[index, query]
            if row < 0:
                continue
            box, own = box_at(boxes[image], row), in_every_lane(box_at(predicted[index], query))
            guess = widen(own[0]), widen(own[1]), widen(own[2]), widen(own[3])
            overlap = queries.pair_quality(lanes, guess, in_every_lane(box))
            out_labels[index, query] = labels[image, row]
            quality[index, query] = lanes.first(overlap)
            for axis in range(4):
                out_boxes[index, query, axis] = box[axis]
