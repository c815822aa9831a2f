"""The losses and their gradients, a block of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import losses
from ..._core.ranking import rankable, ranking_dtype
from ..protocol import FocalBatch, FocalRule, Mined, MultiboxBatch

_BLOCK = 1 << 14  # Logits, whose temporaries then stay in the cache.

_quietly = np.errstate(all="ignore")  # NaN and infinity show in the results.


def _blocks(count: int, width: int) -> Iterator[slice]:
    step = max(_BLOCK // width, 1)
    return (slice(start, start + step) for start in range(0, count, step))


@_quietly
def focal_loss(rule: FocalRule, batch: FocalBatch, loss: Array) -> None:
    blocks = _focal_blocks(rule, batch, losses.background_loss, losses.target_loss)
    loss[...] = sum(terms.sum(dtype=np.float64) for _, terms in blocks)


@_quietly
def focal_gradient(rule: FocalRule, batch: FocalBatch, upstream: Array, gradient: Array) -> None:
    gradient = gradient.reshape(batch.logits.shape)
    for rows, gradients in _focal_blocks(
        rule, batch, losses.background_gradient, losses.target_gradient
    ):
        if upstream is not None:
            np.multiply(gradients, upstream, out=gradients, where=batch.labels[rows, None] >= 0)
        gradient[rows] = gradients


def _focal_blocks(
    rule: FocalRule, batch: FocalBatch, at_background: Callable[..., Any], at_target: Any
) -> Iterator[tuple[slice, Array]]:
    for rows in _blocks(*batch.logits.shape):
        logits, labels = rankable(batch.logits[rows]), batch.labels[rows]
        odds = losses.lesser_odds(np, logits)
        values = at_background(np, logits, odds, rule.gamma, rule.power) * rule.weights[0]
        values[labels < 0] = 0
        positives = np.flatnonzero(labels > 0)
        own = positives, labels[positives] - 1
        quality = 1 if batch.quality is None else batch.quality[rows][positives]
        values[own] = at_target(np, logits[own], np.asarray(quality, logits.dtype), *rule)
        yield rows, values


def _below_the_peak(logits: Array) -> Array:
    logits = rankable(logits)
    return logits - logits.max(axis=1, keepdims=True)


@_quietly
def cross_entropy(logits: Array, labels: Array) -> Array:
    entropy = np.empty(len(labels), ranking_dtype(logits.dtype))
    for rows in _blocks(*logits.shape):
        shifted = _below_the_peak(logits[rows])
        own = shifted[np.arange(len(shifted)), labels[rows].clip(0)]
        entropy[rows] = np.where(labels[rows] < 0, 0, np.log(np.exp(shifted).sum(axis=1)) - own)
    return entropy


def _errors(batch: MultiboxBatch) -> tuple[Array, Array]:
    """The positives, and how far their offsets are from the targets."""
    positives = np.flatnonzero(batch.labels > 0)
    wanted = batch.wanted.reshape(-1, 4)[positives]
    return positives, batch.offsets[positives].astype(np.float64) - wanted


@_quietly
def multibox_loss(
    batch: MultiboxBatch, alpha: float, entropy: Array, mined: Mined, loss: Array
) -> None:
    keep, divisor = mined
    keep |= np.isnan(entropy)
    positives, errors = _errors(batch)
    total = entropy[keep].sum(dtype=np.float64) + alpha * losses.smooth_l1(np, errors).sum()
    divisor[...] = max(len(positives), 1)
    loss[...] = total / divisor[0]


@_quietly
def multibox_gradient(
    batch: MultiboxBatch, alpha: float, mined: Mined, upstream: Array, gradients: Sequence[Array]
) -> None:
    keep, divisor = mined
    scale, width = (1 if upstream is None else upstream) / divisor, batch.logits.shape[1]
    of_logits, of_offsets = gradients[0].reshape(-1, width), gradients[1].reshape(-1, 4)
    of_logits[...] = of_offsets[...] = 0
    kept = np.flatnonzero(keep)
    for block in _blocks(len(kept), width):
        rows = kept[block]
        chances = np.exp(_below_the_peak(batch.logits[rows]))
        chances /= chances.sum(axis=1, keepdims=True)
        chances[np.arange(len(rows)), batch.labels[rows]] -= 1
        of_logits[rows] = chances * scale
    positives, errors = _errors(batch)
    of_offsets[positives] = losses.smooth_l1_gradient(np, errors) * (alpha * scale)
