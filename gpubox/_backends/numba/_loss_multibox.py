"""SSD's loss: one pass over the logits, and a gradient that is zeros but for the mined rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import losses
from ..._core.ranking import ranking_dtype
from ..protocol import Mined, MultiboxBatch
from ._compile import inline, kernel
from ._loss_rows import STAGE, FlatRows, flatten, new_stage, plan_blocks, read, scale_of
from ._threads import draw, run_threaded
from .simd import lanes, quick
from .simd.halves import for_kernels, narrow, widen
from .simd.lanes import WIDTH
from .simd.memory import gather, indices_from, load, load_or, overwrite, set_bytes, store

_SHORT_ROW = 12
_SURE_BELOW = 1e37  # A sum of exponentials under this holds none that `quick.exp` has capped.


def cross_entropy(logits: Array, labels: Array) -> Array:
    blocks, rows = plan_blocks(*logits.shape)
    entropy = np.empty(len(labels), ranking_dtype(logits.dtype))
    nanoseconds = 0.2 * logits.size + 2 * len(labels)
    run_threaded(_cross_entropy, blocks, nanoseconds, flatten(logits), labels, rows, entropy)
    return entropy


def multibox_loss(
    batch: MultiboxBatch, alpha: float, entropy: Array, mined: Mined, loss: Array
) -> None:
    keep, divisor = mined
    arguments = flatten(batch.offsets), batch.labels, batch.wanted, alpha
    _sum(*arguments, entropy, keep, loss.reshape(1), divisor)


def multibox_gradient(
    batch: MultiboxBatch, alpha: float, mined: Mined, upstream: Array, gradients: Sequence[Array]
) -> None:
    keep, divisor = mined
    blocks, rows = plan_blocks(*batch.logits.shape)
    run_threaded(
        _differentiate,
        blocks,
        0.1 * (gradients[0].size + gradients[1].size),
        *(flatten(batch.logits), flatten(batch.offsets), batch.labels, batch.wanted),
        *(alpha, keep.view(np.uint8), scale_of(upstream) / float(divisor[0]), rows),
        *map(for_kernels, gradients),
    )


@kernel
def _cross_entropy(
    counter: Array, logits: FlatRows, labels: Array, rows: int, entropy: Array
) -> None:
    """Shifting a row by its label's logit spares a pass for its peak, unless that overflows."""
    step, stage = max(STAGE // logits[2], 1), new_stage(entropy, logits[2])[0]
    for block in draw(counter, -(-len(labels) // rows)):
        first, end = block * rows, min((block + 1) * rows, len(labels))
        for row in range(_sum_short_rows(logits, labels, first, end, entropy), end, step):
            _sum_long_rows(logits, labels, row, entropy[row : min(row + step, end)], stage)
        for start in range(first, end, WIDTH):
            sums, counts = load_or(entropy, start, 1), load_or(labels, start, -1) >= 0
            store(entropy, start, lanes.where(counts, quick.log(sums), 0.0))
            for lane in lanes.each(counts & ~(sums < _SURE_BELOW)):
                row = start + lane
                peak = _peak(logits, row)
                rest = lanes.first(quick.log(lanes.full(_exponential_sum(logits, row, peak))))
                entropy[row] = (peak - _own_logit(logits, row, labels[row])) + rest


@inline
def _sum_short_rows(logits: FlatRows, labels: Array, row: int, end: int, sums: Array) -> int:
    """Rows that would leave most lanes idle take a lane each. Gives the first that is left."""
    values, stride, width = logits
    places = lanes.astype(indices_from(0), np.int64) * stride
    while width <= _SHORT_ROW and row + WIDTH <= end:
        columns = lanes.astype(lanes.maximum(load(labels, row), 0), np.int64)
        own = widen(gather(values[row * stride :], places + columns))
        total = lanes.zeros_like(own)
        for column in range(width):
            total = total + quick.exp(widen(gather(values[row * stride + column :], places)) - own)
        store(sums, row, total)
        row += WIDTH
    return row


@inline
def _sum_long_rows(logits: FlatRows, labels: Array, first: int, sums: Array, stage: Array) -> None:
    """End to end in a stage, the shifted rows leave no lane idle in `exp`."""
    values, stride, width = logits
    for row in range(len(sums)):
        own = _own_logit(logits, first + row, max(labels[first + row], 0))
        for start in range(0, width, WIDTH):
            shifted = read(values, (first + row) * stride + start) - own
            overwrite(stage, row * width + start, shifted)
    for start in range(0, len(sums) * width, WIDTH):
        overwrite(stage, start, quick.exp(load(stage, start)))
    last = (width - 1) // WIDTH * WIDTH
    for row in range(len(sums)):
        total = lanes.where(indices_from(last) < width, load(stage, row * width + last), 0.0)
        for start in range(0, last, WIDTH):
            total = total + load(stage, row * width + start)
        sums[row] = lanes.total(total)


@inline
def _own_logit(logits: FlatRows, row: int, label: int) -> float:
    return lanes.first(read(logits[0], row * logits[1] + label))


@inline
def _exponential_sum(logits: FlatRows, row: int, shift: float) -> float:
    values, stride, width = logits
    total = lanes.zeros_like(lanes.full(shift))
    for start in range(0, width, WIDTH):
        terms = quick.exp(read(values, row * stride + start) - shift)
        total = lanes.where(indices_from(start) < width, total + terms, total)
    return lanes.total(total)


@inline
def _peak(logits: FlatRows, row: int) -> float:
    """The greatest logit that is not NaN."""
    values, stride, width = logits
    peaks = lanes.zeros_like(read(values, 0)) - np.inf
    for start in range(0, width, WIDTH):
        greater = lanes.maximum(read(values, row * stride + start), peaks)
        peaks = lanes.where(indices_from(start) < width, greater, peaks)
    return lanes.largest(peaks)


@inline
def _errors(offsets: FlatRows, wanted: Array, row: int) -> Any:
    """A positive's four, and zeros."""
    predicted = lanes.astype(read(offsets[0], row * offsets[1]), np.float64)
    errors = predicted - lanes.astype(read(wanted, 4 * row), np.float64)
    return lanes.where(indices_from(0) < 4, errors, 0.0)


@kernel
def _sum(
    offsets: FlatRows,
    labels: Array,
    wanted: Array,
    alpha: float,
    entropy: Array,
    keep: Array,
    loss: Array,
    divisor: Array,
) -> None:
    classes, boxes, positives = lanes.full(0.0), lanes.full(0.0), 0
    mask = keep.view(np.uint8)
    for start in range(0, len(labels), WIDTH):
        own = load_or(entropy, start, 0)
        kept = ~((load_or(mask, start, 0) == 0) & (own == own))
        store(keep, start, kept)
        classes = classes + lanes.astype(lanes.where(kept, own, 0.0), np.float64)
        for lane in lanes.each(load_or(labels, start, 0) > 0):
            boxes = boxes + losses.smooth_l1(lanes, _errors(offsets, wanted, start + lane))
            positives += 1
    divisor[0] = max(positives, 1)
    loss[0] = (lanes.total(classes) + alpha * lanes.total(boxes)) / divisor[0]


@kernel
def _differentiate(
    counter: Array,
    logits: FlatRows,
    offsets: FlatRows,
    labels: Array,
    wanted: Array,
    alpha: float,
    keep: Array,
    scale: float,
    rows: int,
    of_logits: Array,
    of_offsets: Array,
) -> None:
    width = logits[2]
    for block in draw(counter, -(-len(labels) // rows)):
        first, end = block * rows, min((block + 1) * rows, len(labels))
        set_bytes(of_logits[first * width : end * width], 0)
        set_bytes(of_offsets[first * 4 : end * 4], 0)
        for start in range(first, end, WIDTH):
            for lane in lanes.each(load_or(keep, start, 0) > 0):
                row = start + lane
                _write_softmax_gradients(logits, row, labels[row], scale, of_logits)
                if labels[row] > 0:
                    _write_offset_gradients(
                        _errors(offsets, wanted, row), row, alpha * scale, of_offsets
                    )


@inline
def _write_softmax_gradients(
    logits: FlatRows, row: int, label: int, scale: float, gradient: Array
) -> None:
    values, stride, width = logits
    peak, gradients = _peak(logits, row), gradient[row * width : (row + 1) * width]
    total = _exponential_sum(logits, row, peak)
    for start in range(0, width, WIDTH):
        chances = quick.exp(read(values, row * stride + start) - peak) / total
        gaps = lanes.where(indices_from(start) == label, chances - 1.0, chances)
        store(gradients, start, narrow(gaps * scale, gradients))


@inline
def _write_offset_gradients(errors: Any, row: int, scale: float, gradient: Array) -> None:
    gradients = losses.smooth_l1_gradient(lanes, errors) * scale
    store(gradient[: 4 * row + 4], 4 * row, narrow(gradients, gradient))
