"""Each loss as a piece of work: its inputs, gpubox's call, and the peers'. For CPU and GPU rows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import gpubox

from .peers import losses as peers


class Work(NamedTuple):
    inputs: tuple
    outputs: int  # So many of the first inputs get a gradient.
    ours: Callable
    dense: Callable
    eager: Callable | None = None  # In torch, where the dense form is not its quickest.

    def eager_loss(self):
        return self.eager or partial(self.dense, peers.torch_operations())


def _logits_and_labels(rng, shape, classes, mean):
    """About 0.5% of the anchors are positives."""
    share = 0.005 * rng.gamma(2, 0.5, (shape[0], 1))
    positive = rng.random(shape[:2]) < share
    positive[:, 0] = True
    labels = positive * rng.integers(1, classes + 1, shape[:2], np.int32)
    return rng.standard_normal(shape, np.float32) + np.float32(mean), labels


def multibox(shape):
    def ours(logits, offsets, labels, wanted, **options):
        targets = gpubox.Targets(labels, wanted, None)
        return gpubox.multibox_loss(logits, offsets, targets, **options)

    rng = np.random.default_rng(0)
    logits, labels = _logits_and_labels(rng, shape, shape[-1] - 1, 0)
    offsets, wanted = rng.standard_normal((2, *shape[:2], 4), np.float32)
    dense = partial(peers.dense_multibox, most=3 * int((labels > 0).sum(1).max()))
    return Work((logits, offsets, labels, wanted), 2, ours, dense, peers.eager_multibox)


def focal(shape):
    rng = np.random.default_rng(1)
    logits, labels = _logits_and_labels(rng, shape, shape[-1], -4)
    labels[rng.random(labels.shape) < 0.005] = -1
    return Work((logits, labels), 1, gpubox.focal_loss, peers.dense_focal)


def soft_target(shape):
    def ours(logits, labels, quality, **options):
        return gpubox.focal_loss(logits, labels, alpha=None, gamma=0, quality=quality, **options)

    rng = np.random.default_rng(2)
    logits, labels = _logits_and_labels(rng, shape, shape[-1], -4)
    return Work((logits, labels, rng.random(labels.shape, np.float32)), 1, ours, peers.dense_soft)
