"""`detect` in a framework's own ops, as a saved model runs it."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import gpubox

from .. import peers
from ..workloads import VARIANCES, network_outputs

ANCHORS = np.asarray(gpubox.anchors.ssd300())
SETTINGS = {"variances": VARIANCES, "clip": (1.0, 1.0)}
PEER = "combined_non_max_suppression"


def ours(offsets, scores):
    return gpubox.detect(offsets, scores, ANCHORS, backend="portable", **SETTINGS).scores


def combined_nms(offsets, scores):
    """XLA cannot compile it, so it always runs in a plain graph."""
    boxes = gpubox.decode_boxes(offsets, ANCHORS, VARIANCES)[:, :, None]
    found = tf.image.combined_non_max_suppression(boxes, scores[..., 1:], 200, 200, 0.45, 0.01)
    return found.nmsed_scores


def in_tensorflow(function, **options):
    return peers.to_tensorflow, tf.function(function, autograph=False, **options)


def in_jax(function):
    compiled = jax.jit(function)
    return peers.to_jax, lambda *outputs: compiled(*outputs).block_until_ready()


COMPILERS = {
    "TensorFlow's XLA": lambda: in_tensorflow(ours, jit_compile=True),
    "tf.function": lambda: in_tensorflow(ours),
    "jax.jit": lambda: in_jax(ours),
}


@pytest.mark.parametrize("contender", ["gpubox", PEER])
@pytest.mark.parametrize("trained", [True, False])
@pytest.mark.parametrize("columns", [21, 91])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_detect(measure, compiler, columns, trained, contender):
    rng = np.random.default_rng(columns)
    inputs = [network_outputs(rng, ANCHORS, 8, columns, trained) for _ in range(2)]
    convert, call = in_tensorflow(combined_nms) if contender == PEER else COMPILERS[compiler]()
    tensors = [convert(*outputs) for outputs in inputs]
    # The peer clips only after it has suppressed.
    settings = SETTINGS | ({"clip": None} if contender == PEER else {})
    assert_array_equal(call(*tensors[0]), gpubox.detect(*inputs[0], ANCHORS, **settings).scores)
    scores = "trained" if trained else "near-uniform"
    measure(
        f"detect in {compiler}, 8 x 8732 x {columns}, {scores} scores", contender, call, tensors
    )
