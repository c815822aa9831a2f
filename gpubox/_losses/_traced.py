"""The losses in a framework's own ops, for tracers that cannot call a kernel and for Keras.

Each gives a sum for each image. What is left out is masked before any arithmetic, so that a NaN
there reaches no gradient.
"""

import math

from .._arrays import Array, Framework
from .._backends.protocol import FocalRule
from .._core import losses
from ._traced_mining import traced_mining


def traced_focal(
    framework: Framework, rule: FocalRule, logits: Array, labels: Array, quality: Array
) -> Array:
    xp, logits = framework.xp, _widened(framework, logits)
    labels = _signed(framework, labels)[..., None]
    classes = xp.cumulative_sum(xp.ones_like(logits[..., :1, :]), axis=-1, dtype=labels.dtype)
    is_own = labels == classes
    if quality is None:
        target = xp.astype(is_own, logits.dtype)
    else:
        quality = xp.astype(framework.stop_gradient(quality), logits.dtype)
        target = xp.where(is_own, losses.soft_target(xp, quality)[..., None], 0.0)
    target = xp.where(labels > classes[..., -1:], math.nan, target)
    terms = losses.target_loss(xp, xp.where(labels >= 0, logits, 0.0), target, *rule)
    return xp.sum(xp.where(labels[..., 0] >= 0, xp.sum(terms, axis=-1), 0.0), axis=-1)


def traced_multibox(
    framework: Framework,
    ratio: float,
    at_least: int,
    alpha: float,
    logits: Array,
    offsets: Array,
    labels: Array,
    wanted: Array,
) -> Array:
    xp, labels = framework.xp, _signed(framework, labels)
    logits = xp.where(labels[..., None] >= 0, _widened(framework, logits), 0.0)
    entropy = framework.cross_entropy(logits, xp.maximum(labels, 0))
    constant = framework.stop_gradient(entropy)
    mined = framework.stage(traced_mining, constant, labels, ratio=ratio, at_least=at_least)
    classes = xp.sum(xp.where(mined | xp.isnan(constant), entropy, 0.0), axis=-1)
    boxes = traced_smooth_l1(framework, offsets, labels, wanted)
    real = classes.dtype if framework.is_float64(classes) else boxes.dtype
    return xp.astype(classes, real) + alpha * xp.astype(boxes, real)


def traced_smooth_l1(framework: Framework, offsets: Array, labels: Array, wanted: Array) -> Array:
    xp, offsets = framework.xp, _widened(framework, offsets)
    wanted = xp.astype(framework.stop_gradient(wanted), offsets.dtype)
    error = xp.where(labels[..., None] > 0, offsets - wanted, 0.0)
    return xp.sum(losses.smooth_l1(xp, error), axis=(-2, -1))


def per_positive(framework: Framework, loss: Array, labels: Array) -> Array:
    """`loss` over the batch's number of positives, or over 1 if it has none."""
    xp = framework.xp
    positives = xp.sum(xp.astype(_signed(framework, labels) > 0, xp.int32))
    return loss / xp.astype(xp.maximum(positives, 1), loss.dtype)


def _widened(framework: Framework, outputs: Array) -> Array:
    xp = framework.xp
    return outputs if framework.is_float64(outputs) else xp.astype(outputs, xp.float32)


def _signed(framework: Framework, labels: Array) -> Array:
    xp = framework.xp
    return labels if framework.dtype_name(labels) == "int64" else xp.astype(labels, xp.int32)
