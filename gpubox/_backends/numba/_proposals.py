"""Matching each image's own proposals: sixteen at a time meet every box, and keep the best."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import formulas, outputs
from ..protocol import BACKGROUND_LABEL, BACKGROUND_MATCH, IGNORED_LABEL, IGNORED_MATCH, Batch
from ._compile import inline, kernel
from ._match import take_if_better
from ._threads import draw, run_threaded
from .simd import lanes, maths
from .simd.lanes import WIDTH
from .simd.memory import (
    box_at,
    gather,
    gather_rows,
    indices_from,
    load_rows,
    set_bytes,
    store,
    store_rows,
)

_CHUNK = 64 * WIDTH


def match_proposals(
    proposals: Array,
    positive_from: float,
    variances: tuple[float, ...],
    batch: Batch,
    targets: Sequence[Array],
) -> bool:
    images, count = targets[0].shape
    nanoseconds = count * (images + 0.15 * np.count_nonzero(batch.labels))
    arguments = proposals, positive_from, variances, batch.boxes, batch.labels, tuple(targets)
    is_faulty = np.zeros(1, bool)
    run_threaded(_match, images * -(-count // _CHUNK), nanoseconds, *arguments, is_faulty)
    return bool(is_faulty[0])


@kernel
def _match(
    counter: Array,
    proposals: Array,
    positive_from: float,
    variances: Any,
    boxes: Array,
    labels: Array,
    targets: Any,
    is_faulty: Array,
) -> None:
    count = proposals.shape[1]
    chunks, rows = -(-count // _CHUNK), np.empty(boxes.shape[1], np.int32)
    spare = np.empty((WIDTH, 4), np.float32)
    for task in draw(counter, len(proposals) * chunks):
        image, first = task // chunks, task % chunks * _CHUNK
        own_boxes, own_labels, found = boxes[image], labels[image], 0
        for row in range(len(own_boxes)):
            rows[found] = row
            found += formulas.is_valid_gt(box_at(own_boxes, row), own_labels[row])
        offsets = targets[1][image]
        set_bytes(offsets[first : first + _CHUNK], 0)

        for start in range(first, min(first + _CHUNK, count), WIDTH):
            own = _read_rows(proposals[image], start)
            if lanes.bits(outputs.is_inverted(own)):
                is_faulty[0] = True
            best, match = _best_boxes(own, own_boxes, rows[:found])
            is_valid_box = formulas.is_valid_box(own)
            is_positive = is_valid_box & (best >= positive_from)
            label = lanes.full(np.int32(BACKGROUND_LABEL))
            if lanes.bits(is_positive):
                label = lanes.where(is_positive, gather(own_labels, match), label)
                encoded = formulas.encode(maths, gather_rows(own_boxes, match), own, variances)
                kept = formulas.choose(lanes, is_positive, encoded, (0.0, 0.0, 0.0, 0.0))
                _write_rows(offsets, start, kept, spare)
            match = lanes.where(is_positive, match, BACKGROUND_MATCH)
            store(targets[0], (image, start), lanes.where(is_valid_box, label, IGNORED_LABEL))
            store(targets[2], (image, start), lanes.where(is_valid_box, match, IGNORED_MATCH))


@inline
def _best_boxes(proposals: Any, boxes: Array, rows: Array) -> tuple[Any, Any]:
    """Each lane's highest IoU, and the lowest row with it. That is row 0 for an IoU of 0."""
    best, best_row = lanes.full(np.float32(0)), lanes.full(np.int32(0))
    for row in rows:
        best, best_row = take_if_better(best, best_row, proposals, boxes, row)
    return best, best_row


@inline
def _read_rows(boxes: Array, start: int) -> Any:
    if start + WIDTH <= len(boxes):
        return load_rows(boxes, start)
    return gather_rows(boxes, lanes.minimum(indices_from(start), len(boxes) - 1))


@inline
def _write_rows(boxes: Array, start: int, values: Any, spare: Array) -> None:
    if start + WIDTH <= len(boxes):
        store_rows(boxes, start, values)
        return
    store_rows(spare, 0, values)
    for row in range(len(boxes) - start):
        for axis in range(4):
            boxes[start + row, axis] = spare[row, axis]
