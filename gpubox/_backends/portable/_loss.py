"""The losses as plain arithmetic, which each framework differentiates by itself.

Each gives a sum for each image. What is left out is masked before any arithmetic, so that a NaN
there reaches no gradient.
"""

import math

from ..._arrays import Adapter, Array
from ..._core import losses
from ..protocol import FocalRule
from ._inputs import widened
from ._mine import mine


def focal_loss(
    library: Adapter, rule: FocalRule, logits: Array, labels: Array, quality: Array
) -> Array:
    xp, logits = library.xp, widened(library, logits)
    labels = _signed(library, labels)[..., None]
    classes = xp.cumulative_sum(xp.ones_like(logits[..., :1, :]), axis=-1, dtype=labels.dtype)
    is_own = labels == classes
    if quality is None:
        target = xp.astype(is_own, logits.dtype)
    else:
        quality = xp.astype(library.stop_gradient(quality), logits.dtype)
        target = xp.where(is_own, losses.soft_target(xp, quality)[..., None], 0.0)
    target = xp.where(labels > classes[..., -1:], math.nan, target)
    terms = losses.target_loss(xp, xp.where(labels >= 0, logits, 0.0), target, *rule)
    return xp.sum(xp.where(labels[..., 0] >= 0, xp.sum(terms, axis=-1), 0.0), axis=-1)


def multibox_loss(
    library: Adapter,
    ratio: float,
    at_least: int,
    alpha: float,
    logits: Array,
    offsets: Array,
    labels: Array,
    wanted: Array,
) -> Array:
    xp, labels = library.xp, _signed(library, labels)
    logits = xp.where(labels[..., None] >= 0, widened(library, logits), 0.0)
    entropy = library.cross_entropy(logits, xp.maximum(labels, 0))
    constant = library.stop_gradient(entropy)
    mined = mine(library, constant, labels, ratio, at_least)
    classes = xp.sum(xp.where(mined | xp.isnan(constant), entropy, 0.0), axis=-1)
    boxes = smooth_l1_loss(library, offsets, labels, wanted)
    real = classes.dtype if classes.dtype == xp.float64 else boxes.dtype
    return xp.astype(classes, real) + alpha * xp.astype(boxes, real)


def smooth_l1_loss(library: Adapter, offsets: Array, labels: Array, wanted: Array) -> Array:
    xp, offsets = library.xp, widened(library, offsets)
    wanted = xp.astype(library.stop_gradient(wanted), offsets.dtype)
    error = xp.where(labels[..., None] > 0, offsets - wanted, 0.0)
    return xp.sum(losses.smooth_l1(xp, error), axis=(-2, -1))


def per_positive(library: Adapter, loss: Array, labels: Array) -> Array:
    """`loss` over the batch's number of positives, or over 1 if it has none."""
    xp = library.xp
    positives = xp.sum(xp.astype(_signed(library, labels) > 0, xp.int32))
    return loss / xp.astype(xp.maximum(positives, 1), loss.dtype)


def _signed(library: Adapter, labels: Array) -> Array:
    xp = library.xp
    return labels if library.dtype_name(labels) == "int64" else xp.astype(labels, xp.int32)
