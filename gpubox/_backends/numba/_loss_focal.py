"""Focal loss. Background anchors that follow each other are one *run* of logits, however short
their rows; any other anchor is a run of its own.
"""

from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import losses
from ..._core.ranking import ranking_dtype
from ..protocol import FocalBatch, FocalRule
from ._compile import inline, kernel
from ._loss_rows import FlatRows, flatten, plan_blocks, read, scale_of
from ._threads import draw, run_threaded
from .simd import lanes, quick
from .simd.halves import for_kernels, narrow
from .simd.lanes import WIDTH
from .simd.memory import indices_from, load_or, set_bytes, store

_SHORT_SUM = 16 * WIDTH  # So many logits are summed in their own precision.


def focal_loss(rule: FocalRule, batch: FocalBatch, loss: Array) -> None:
    blocks, rows = plan_blocks(*batch.logits.shape)
    sums = np.empty(blocks)
    run_threaded(_sum, blocks, 0.3 * batch.logits.size, *_arguments(rule, batch), rows, sums)
    with np.errstate(all="ignore"):
        loss[...] = sums.sum()


def focal_gradient(rule: FocalRule, batch: FocalBatch, upstream: Array, gradient: Array) -> None:
    blocks, rows = plan_blocks(*batch.logits.shape)
    arguments = *_arguments(rule, batch), rows, scale_of(upstream), for_kernels(gradient)
    run_threaded(_differentiate, blocks, 0.4 * gradient.size, *arguments)


def _arguments(rule: FocalRule, batch: FocalBatch) -> tuple[Any, ...]:
    logits, labels, quality = batch
    quality = np.empty(0, ranking_dtype(logits.dtype)) if quality is None else quality
    return flatten(logits), labels, quality, *rule


@kernel
def _sum(
    tickets: Array,
    logits: FlatRows,
    labels: Array,
    quality: Array,
    weights: tuple[float, float],
    gamma: float,
    power: int,
    rows: int,
    sums: Array,
) -> None:
    for block in draw(tickets, len(sums)):
        row, own_labels = block * rows, labels[: (block + 1) * rows]
        background, positives = lanes.full(0.0), 0.0
        while row < len(own_labels):
            run, end = _run_from(logits, own_labels, row)
            column = labels[row] - 1
            if column >= -1:
                background = _add_background(background, run, column, gamma, power)
            if column >= 0:
                logit, target = read(run, column), _target(quality, row)
                positives += lanes.first(
                    losses.target_loss(quick, logit, target, weights, gamma, power)
                )
            row = end
        sums[block] = weights[0] * lanes.total(background) + positives


@kernel
def _differentiate(
    tickets: Array,
    logits: FlatRows,
    labels: Array,
    quality: Array,
    weights: tuple[float, float],
    gamma: float,
    power: int,
    rows: int,
    scale: float,
    gradient: Array,
) -> None:
    width = logits[2]
    for block in draw(tickets, -(-len(labels) // rows)):
        row, own_labels = block * rows, labels[: (block + 1) * rows]
        while row < len(own_labels):
            run, end = _run_from(logits, own_labels, row)
            column, slopes = labels[row] - 1, _part(gradient, row * width, len(run))
            if column >= -1:
                _write_background(run, gamma, power, weights[0] * scale, slopes)
            else:
                set_bytes(slopes, 0)
            if column >= 0:
                logit, target = read(run, column), _target(quality, row)
                slope = losses.target_slope(quick, logit, target, weights, gamma, power)
                slopes[column] = lanes.first(narrow(slope * scale, slopes))
            row = end


@inline
def _part(values: Array, start: int, count: int) -> Array:
    return values[start : start + count]


@inline
def _run_from(logits: FlatRows, labels: Array, row: int) -> tuple[Array, int]:
    """The run that starts at a row, and the row after it."""
    values, stride, width = logits
    end = row + 1
    if labels[row] == 0 and stride == width:
        while end < len(labels):
            others = ~(load_or(labels, end, 1) == 0)
            if lanes.bits(others):
                end += lanes.lowest(others)
                break
            end += WIDTH
    return _part(values, row * stride, (end - row) * width), end


@inline
def _target(quality: Array, row: int) -> Any:
    return lanes.full(quality[row] if len(quality) else quality.dtype.type(1))


@inline
def _add_background(total: Any, run: Array, except_for: int, gamma: float, power: int) -> Any:
    for first in range(0, len(run), _SHORT_SUM):
        partial = lanes.zeros_like(read(run, first))
        for start in range(first, min(first + _SHORT_SUM, len(run)), WIDTH):
            terms = losses.background_loss(quick, read(run, start), gamma, power)
            columns = indices_from(start)
            counts = (columns < len(run)) & ~(columns == except_for)
            partial = lanes.where(counts, partial + terms, partial)
        total = total + lanes.astype(partial, np.float64)
    return total


@inline
def _write_background(run: Array, gamma: float, power: int, scale: float, slopes: Array) -> None:
    for start in range(0, len(run), WIDTH):
        slope = losses.background_slope(quick, read(run, start), gamma, power)
        store(slopes, start, narrow(slope * scale, slopes))
