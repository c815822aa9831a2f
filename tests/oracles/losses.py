"""The losses and their gradients, straight from their definitions, in float64."""

import numpy as np

import gpubox
from tests.oracles import core as oracle


def multibox(logits, offsets, targets, num_negatives_per_positive=3, min_negatives=0, alpha=1):
    """(loss, gradient of logits, gradient of offsets), one anchor at a time."""
    logits, offsets = logits.astype("f8"), offsets.astype("f8")
    total, of_logits, of_offsets = 0, np.zeros(logits.shape), np.zeros(offsets.shape)
    for image, labels in enumerate(targets.labels):
        log_chances = logits[image] - np.logaddexp.reduce(logits[image], axis=1, keepdims=True)
        entropy = [-row[label] for row, label in zip(log_chances, labels, strict=True)]
        mined = oracle.mine(entropy, labels, num_negatives_per_positive, min_negatives)
        for anchor in np.flatnonzero(mined):
            total += entropy[anchor]
            of_logits[image, anchor] = np.exp(log_chances[anchor])
            of_logits[image, anchor, labels[anchor]] -= 1
            if labels[anchor] > 0:
                errors = offsets[image, anchor] - targets.offsets[image, anchor]
                total += alpha * sum(e * e / 2 if abs(e) < 1 else abs(e) - 0.5 for e in errors)
                of_offsets[image, anchor] = alpha * errors.clip(-1, 1)
    positives = max((targets.labels > 0).sum(), 1)
    return total / positives, of_logits / positives, of_offsets / positives


def focal(logits, labels, alpha=0.25, gamma=2, quality=None):
    """(loss, gradient), with one-hot targets. The gradient is a complex step's, and no formula."""
    target = 1.0 * (labels[..., None] == np.arange(1, logits.shape[-1] + 1))
    target = target if quality is None else target * quality[..., None]
    step = 1e-60
    x = logits.astype("f8") + 1j * step
    yes, no = 1 / (1 + np.exp(-x)), 1 / (1 + np.exp(x))
    entropy = target * _log1p(np.exp(-x)) + (1 - target) * _log1p(np.exp(x))
    gap = yes * (1 - target) - no * target
    size = np.where(gap.real < 0, -gap, gap)
    weight = 1 if alpha is None else alpha * target + (1 - alpha) * (1 - target)
    terms = np.where(labels[..., None] < 0, 0, weight * entropy * size**gamma)
    return terms.real.sum(), terms.imag / step


def _log1p(z):
    return np.log1p(z.real) + 1j * z.imag / (1 + z.real)


def scene(shape=(3, 70, 6), dtype="f4", seed=0, spread=2.0):
    """(logits, offsets, targets, quality), with labels for `shape[-1] - 1` classes, or for one.

    Some anchors are ignored, and the last of several images has no boxes.
    """
    rng, anchors = np.random.default_rng(seed), shape[:-1]
    kinds = rng.choice([-1, 0, 1], anchors, p=[0.07, 0.85, 0.08])
    labels = np.where(kinds > 0, rng.integers(1, max(shape[-1], 2), anchors), kinds).astype("i4")
    if len(labels) > 1:
        labels[-1] = 0
    wanted = (rng.normal(size=(*anchors, 4)) * (labels > 0)[..., None]).astype("f4")
    return (
        rng.normal(0, spread, shape).astype(dtype),
        rng.normal(size=(*anchors, 4)).astype(dtype),
        gpubox.Targets(labels, wanted, labels - 1),
        rng.random(anchors, "f4"),
    )
