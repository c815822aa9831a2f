"""Focal loss. Background anchors that follow each other are one *run* of logits, however short
their rows; any other anchor is a run of its own.
"""

from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import losses
from ..._core.ranking import ranking_dtype
from ..protocol import FocalBatch, FocalRule
from ._compile import helper, inline, kernel
from ._loss_rows import AHEAD, FlatRows, flatten, plan_blocks, read, scale_of
from ._threads import draw, run_threaded
from .simd import lanes, quick
from .simd.halves import for_kernels, narrow
from .simd.lanes import WIDTH
from .simd.memory import indices_from, load, load_or, prefetch, set_bytes, store

_Batch = tuple[FlatRows, Array, Array]  # Empty quality stands for none.
_Rule = tuple[tuple[float, float], float, int]

_STAGE = 32 * WIDTH  # So many logits are worked on at once, and summed in their own precision.


def focal_loss(rule: FocalRule, batch: FocalBatch, loss: Array) -> None:
    blocks, rows = plan_blocks(*batch.logits.shape)
    sums = np.empty(blocks)
    run_threaded(_sum, blocks, 0.35 * batch.logits.size, _plain(batch), tuple(rule), rows, sums)
    with np.errstate(all="ignore"):
        loss[...] = sums.sum()


def focal_gradient(rule: FocalRule, batch: FocalBatch, upstream: Array, gradient: Array) -> None:
    blocks, rows = plan_blocks(*batch.logits.shape)
    arguments = _plain(batch), tuple(rule), rows, scale_of(upstream), for_kernels(gradient)
    run_threaded(_differentiate, blocks, 0.4 * gradient.size, *arguments)


def _plain(batch: FocalBatch) -> _Batch:
    logits, labels, quality = batch
    quality = np.empty(0, ranking_dtype(logits.dtype)) if quality is None else quality
    return flatten(logits), labels, quality


@kernel
def _sum(tickets: Array, batch: _Batch, rule: _Rule, rows: int, sums: Array) -> None:
    stage = _new_stage(batch[2])
    for block in draw(tickets, len(sums)):
        sums[block] = _sum_block(batch, rule, block * rows, (block + 1) * rows, stage)


@kernel
def _differentiate(
    tickets: Array, batch: _Batch, rule: _Rule, rows: int, scale: float, gradient: Array
) -> None:
    stage = _new_stage(batch[2])
    for block in draw(tickets, -(-len(batch[1]) // rows)):
        _write_block(batch, rule, block * rows, (block + 1) * rows, scale, gradient, stage)


@helper
def _new_stage(like: Array) -> Array:
    """Room for `_stage`, on a cache line's boundary."""
    room = np.empty(2 * _STAGE + WIDTH, like.dtype)
    first = -np.int64(room.ctypes.data) % 64 // room.itemsize
    return room[first : first + 2 * _STAGE].reshape(2, _STAGE)


@inline
def _sum_block(batch: _Batch, rule: _Rule, row: int, stop: int, stage: Array) -> float:
    (values, stride, width), labels, quality = batch[0], batch[1][:stop], batch[2]
    weights, gamma, power = rule
    background, positives = lanes.full(0.0), 0.0
    while row < len(labels):
        end, column = _end_of_run(labels, row, stride == width), labels[row] - 1
        run = values[row * stride : row * stride + (end - row) * width]
        if column >= -1:
            background = _add_background(background, run, column, gamma, power, stage)
        if column >= 0:
            logit, target = read(run, column), _target(quality, row)
            loss = losses.target_loss(quick, logit, target, weights, gamma, power)
            positives += lanes.first(loss)
        row = end
    return weights[0] * lanes.total(background) + positives


@inline
def _write_block(
    batch: _Batch, rule: _Rule, row: int, stop: int, scale: float, gradient: Array, stage: Array
) -> None:
    (values, stride, width), labels, quality = batch[0], batch[1][:stop], batch[2]
    weights, gamma, power = rule
    while row < len(labels):
        end, column = _end_of_run(labels, row, stride == width), labels[row] - 1
        slopes = gradient[row * width : end * width]
        run = values[row * stride : row * stride + len(slopes)]
        if column >= -1:
            _write_background(run, gamma, power, weights[0] * scale, slopes, stage)
        else:
            set_bytes(slopes, 0)
        if column >= 0:
            logit, target = read(run, column), _target(quality, row)
            slope = losses.target_slope(quick, logit, target, weights, gamma, power)
            slopes[column] = lanes.first(narrow(slope * scale, slopes))
        row = end


@inline
def _end_of_run(labels: Array, row: int, rows_touch: bool) -> int:
    if labels[row] != 0 or not rows_touch:
        return row + 1
    for start in range(row + 1, len(labels), WIDTH):
        others = ~(load_or(labels, start, 1) == 0)
        if lanes.bits(others):
            return start + lanes.lowest(others)
    return len(labels)


@inline
def _target(quality: Array, row: int) -> Any:
    return lanes.full(quality[row] if len(quality) else quality.dtype.type(1))


@inline
def _stage(run: Array, stage: Array) -> None:
    """The logits and their odds. The processor overlaps two short loops better than one long."""
    for start in range(0, len(run), WIDTH):
        logits = read(run, start)
        store(stage, (0, start), logits)
        store(stage, (1, start), losses.lesser_odds(quick, logits))


@inline
def _add_background(
    total: Any, run: Array, except_for: int, gamma: float, power: int, stage: Array
) -> Any:
    for first in range(0, len(run), _STAGE):
        part, partial = run[first : first + _STAGE], lanes.zeros_like(load(stage, (0, 0)))
        _stage(part, stage)
        if first <= except_for < first + _STAGE:
            stage[0, except_for - first] = stage[1, except_for - first] = 0  # It costs nothing.
        for start in range(0, len(part), WIDTH):
            logits, odds = load(stage, (0, start)), load(stage, (1, start))
            terms = losses.background_loss(quick, logits, odds, gamma, power)
            if start + WIDTH > len(part):
                terms = lanes.where(indices_from(start) < len(part), terms, 0.0)
            partial = partial + terms
        total = total + lanes.astype(partial, np.float64)
    return total


@inline
def _write_background(
    run: Array, gamma: float, power: int, scale: float, slopes: Array, stage: Array
) -> None:
    for first in range(0, len(run), _STAGE):
        part = slopes[first : first + _STAGE]
        _stage(run[first : first + _STAGE], stage)
        for start in range(0, len(part), WIDTH):
            logits, odds = load(stage, (0, start)), load(stage, (1, start))
            slope = losses.background_slope(quick, logits, odds, gamma, power)
            prefetch(part, start + AHEAD)
            store(part, start, narrow(slope * scale, part))
