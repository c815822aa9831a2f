"""Focal loss. A *stage* of rows is taken as one flat stretch of background, however short the
rows are, and the few positive and ignored anchors in it are then put right.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import losses
from ..._core.ranking import ranking_dtype
from ..protocol import FocalBatch, FocalRule
from ._compile import inline, kernel
from ._loss_rows import AHEAD, STAGE, FlatRows, flatten, new_stage, plan_blocks, read, scale_of
from ._threads import draw, run_threaded
from .simd import lanes, quick
from .simd.halves import for_kernels, narrow
from .simd.lanes import WIDTH
from .simd.memory import load, load_or, overwrite, prefetch, set_bytes, store

_Batch = tuple[FlatRows, Array, Array]  # Empty quality stands for none.
_Rule = tuple[tuple[float, float], float, int]


def focal_loss(rule: FocalRule, batch: FocalBatch, loss: Array) -> None:
    blocks, rows = plan_blocks(*batch.logits.shape)
    sums = np.empty(blocks)
    arguments = _plain(batch), (rule.weights, rule.gamma), rows, sums
    run_threaded(_sum_for(rule.power), blocks, 0.35 * batch.logits.size, *arguments)
    with np.errstate(all="ignore"):
        loss[...] = sums.sum()


def focal_gradient(rule: FocalRule, batch: FocalBatch, upstream: Array, gradient: Array) -> None:
    blocks, rows = plan_blocks(*batch.logits.shape)
    settings = rule.weights, rule.gamma
    arguments = _plain(batch), settings, rows, scale_of(upstream), for_kernels(gradient)
    run_threaded(_gradient_for(rule.power), blocks, 0.4 * gradient.size, *arguments)


def _plain(batch: FocalBatch) -> _Batch:
    logits, labels, quality = batch
    quality = np.empty(0, ranking_dtype(logits.dtype)) if quality is None else quality
    return flatten(logits), labels, quality


@cache
def _sum_for(power: int) -> Callable[..., None]:
    """With a constant power, the loops hold only their own formula."""

    def sum_blocks(counter: Array, batch: _Batch, settings: Any, rows: int, sums: Array) -> None:
        rule = settings[0], settings[1], power
        step, stage = _rows_in_a_stage(batch[0]), new_stage(batch[2], batch[0][2])
        for block in draw(counter, len(sums)):
            labels, total = batch[1][: (block + 1) * rows], 0.0
            for row in range(block * rows, len(labels), step):
                total += _sum_stage(batch, rule, row, labels[row : row + step], stage)
            sums[block] = total

    sum_blocks.__qualname__ += f"_{power}"
    return kernel(sum_blocks)


@cache
def _gradient_for(power: int) -> Callable[..., None]:
    def write_blocks(
        counter: Array, batch: _Batch, settings: Any, rows: int, scale: float, gradient: Array
    ) -> None:
        rule = settings[0], settings[1], power
        step, stage = _rows_in_a_stage(batch[0]), new_stage(batch[2], batch[0][2])
        for block in draw(counter, -(-len(batch[1]) // rows)):
            labels, width = batch[1][: (block + 1) * rows], batch[0][2]
            for row in range(block * rows, len(labels), step):
                gradients = gradient[row * width : len(labels) * width]
                _write_stage(batch, rule, row, labels[row : row + step], scale, gradients, stage)

    write_blocks.__qualname__ += f"_{power}"
    return kernel(write_blocks)


@inline
def _rows_in_a_stage(logits: FlatRows) -> int:
    _, stride, width = logits
    return max(STAGE // width, 1) if stride == width else 1


@inline
def _fill(logits: FlatRows, row: int, size: int, stage: Array) -> None:
    """Stage `size` logits and their odds, and after them a vector that costs nothing."""
    values, stride, _ = logits
    for start in range(0, size, WIDTH):
        own = read(values, row * stride + start)
        overwrite(stage, (0, start), own)
        overwrite(stage, (1, start), losses.lesser_odds(quick, own))
    _strike_out(stage, size, WIDTH)


@inline
def _are_ignored(labels: Array) -> bool:
    for label in labels:  # noqa: SIM110 - a kernel takes no generator
        if label >= 0:
            return False
    return True


@inline
def _target(quality: Array, row: int) -> Any:
    return lanes.full(quality[row] if len(quality) else quality.dtype.type(1))


@inline
def _sum_stage(batch: _Batch, rule: _Rule, row: int, labels: Array, stage: Array) -> float:
    (weights, gamma, power), width = rule, batch[0][2]
    size, positives = len(labels) * width, 0.0
    if _are_ignored(labels):
        return 0.0
    _fill(batch[0], row, size, stage)
    for start in range(0, len(labels), WIDTH):
        for lane in lanes.each(~(load_or(labels, start, 0) == 0)):
            first, label = (start + lane) * width, labels[start + lane]
            if label < 0:
                _strike_out(stage, first, width)
                continue
            logit = lanes.full(stage[0, first + label - 1])
            target = _target(batch[2], row + start + lane)
            loss = losses.target_loss(quick, logit, target, weights, gamma, power)
            positives += lanes.first(loss)
            _strike_out(stage, first + label - 1, 1)

    background = lanes.full(0.0)
    for first in range(0, size, STAGE):  # No more are summed in their own precision.
        partial = lanes.zeros_like(load(stage, (0, 0)))
        for start in range(first, min(first + STAGE, size), WIDTH):
            logits, odds = load(stage, (0, start)), load(stage, (1, start))
            partial = partial + losses.background_loss(quick, logits, odds, gamma, power)
        background = background + lanes.astype(partial, np.float64)
    return weights[0] * lanes.total(background) + positives


@inline
def _strike_out(stage: Array, first: int, count: int) -> None:
    """Make logits cost nothing."""
    for place in range(first, first + count):
        stage[0, place], stage[1, place] = -np.inf, 0


@inline
def _write_stage(
    batch: _Batch,
    rule: _Rule,
    row: int,
    labels: Array,
    scale: float,
    gradients: Array,
    stage: Array,
) -> None:
    """The last vector may reach into the `gradients` of the next stage, which are written later."""
    (weights, gamma, power), width = rule, batch[0][2]
    size = len(labels) * width
    if _are_ignored(labels):
        set_bytes(gradients[:size], 0)
        return
    _fill(batch[0], row, size, stage)
    for start in range(0, size, WIDTH):
        logits, odds = load(stage, (0, start)), load(stage, (1, start))
        gradient = losses.background_gradient(quick, logits, odds, gamma, power)
        prefetch(gradients, start + AHEAD)
        store(gradients, start, narrow(gradient * (weights[0] * scale), gradients))

    for start in range(0, len(labels), WIDTH):
        for lane in lanes.each(~(load_or(labels, start, 0) == 0)):
            first, label = (start + lane) * width, labels[start + lane]
            if label < 0:
                set_bytes(gradients[first : first + width], 0)
                continue
            logit = lanes.full(stage[0, first + label - 1])
            target = _target(batch[2], row + start + lane)
            gradient = losses.target_gradient(quick, logit, target, weights, gamma, power)
            gradients[first + label - 1] = lanes.first(narrow(gradient * scale, gradients))
