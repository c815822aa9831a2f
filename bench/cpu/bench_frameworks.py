"""What the frameworks add: eager conversion, a tf.data pipeline, and mining in a graph."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import gpubox

from .. import peers, workloads
from ..workloads import VARIANCES

ANCHORS = gpubox.anchors.ssd300()
FRAMEWORKS = {"torch": peers.to_torch, "TensorFlow": peers.to_tensorflow, "JAX": peers.to_jax}


def eager_call(name):
    """A function and its NumPy inputs, for 32 images and 8732 anchors."""
    assign = gpubox.Assigner(ANCHORS, variances=VARIANCES)
    batches = workloads.batches(32, 7)
    if name == "assign":
        return assign, batches
    if name == "ssd_bboxes_encode":
        rows = [(np.dstack([boxes, labels.astype("f4")]),) for boxes, labels in batches]
        return partial(gpubox.ssd_bboxes_encode, anchors=ANCHORS), rows
    if name == "mining":
        return gpubox.hard_negative_mining, workloads.loss_batches(32, len(ANCHORS))
    if name == "box_iou":
        return gpubox.box_iou, [(workloads.boxes(np.random.default_rng(0), 32), ANCHORS.boxes)]
    offsets, scores = workloads.network_outputs(np.random.default_rng(0), ANCHORS, 32, 21, True)
    return (
        (assign.decode, [(offsets,)]) if name == "decode" else (assign.detect, [(offsets, scores)])
    )


@pytest.mark.parametrize("contender", ["gpubox", "NumPy call"])
@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(
    "name", ["assign", "ssd_bboxes_encode", "mining", "box_iou", "decode", "detect"]
)
def test_eager_tensors(measure, name, framework, contender):
    function, inputs = eager_call(name)
    tensors = [FRAMEWORKS[framework](*arguments) for arguments in inputs]
    jax.tree.map(assert_array_equal, function(*tensors[0]), function(*inputs[0]))
    row = f"{name} on eager {framework} tensors, 32 x 8732"
    measure(row, contender, function, tensors if contender == "gpubox" else inputs)


@pytest.mark.parametrize("contender", ["gpubox", "TF XLA", "TF XLA loop"])
@pytest.mark.parametrize(
    ("boxes_an_image", "sizes"), [(3, workloads.LARGE_OBJECTS), (7, workloads.MIXED_OBJECTS)]
)
def test_tf_data(measure, boxes_an_image, sizes, contender):
    batches = workloads.batches(32, boxes_an_image, sizes)
    assign = gpubox.Assigner(ANCHORS, inclusive=True, force="last", variances=VARIANCES)
    if contender == "gpubox":
        function = lambda boxes, labels: assign(boxes, labels)[:2]  # noqa: E731
    else:
        _, function = peers.ASSIGN[contender](ANCHORS)
    images = tuple(np.concatenate(column) for column in zip(*batches, strict=True))
    dataset = tf.data.Dataset.from_tensor_slices(images).repeat().batch(32, drop_remainder=True)
    pipeline = iter(dataset.map(function, num_parallel_calls=tf.data.AUTOTUNE))

    labels, _ = next(pipeline)
    assert np.mean(labels != assign(*batches[0]).labels) < 1e-3  # XLA rounds IoU in its own way.

    def draw():
        # Many at a time, so that what was computed ahead between two rounds hardly counts.
        for _ in range(40):
            next(pipeline)

    row = f"tf.data, 40 batches of 32 x 8732, {boxes_an_image} boxes an image"
    measure(row, contender, draw, [()])


def tensorflow_double_argsort(losses, labels):
    positive = labels > 0
    order = tf.argsort(tf.where(positive, -np.inf, losses), direction="DESCENDING")
    quotas = 3 * tf.reduce_sum(tf.cast(positive, tf.int32), -1, keepdims=True)
    return positive | (tf.argsort(order) < quotas)


def jax_double_argsort(losses, labels):
    positive = labels > 0
    order = jnp.where(positive, jnp.inf, -losses).argsort()
    return positive | (order.argsort() < 3 * positive.sum(-1, keepdims=True))


def jit_and_wait(function):
    compiled = jax.jit(function)
    return lambda *arguments: compiled(*arguments).block_until_ready()


COMPILERS = {
    "tf.function": (tf.function, peers.to_tensorflow, tensorflow_double_argsort),
    "tf.function with XLA": (
        tf.function(jit_compile=True),
        peers.to_tensorflow,
        tensorflow_double_argsort,
    ),
    "jax.jit": (jit_and_wait, peers.to_jax, jax_double_argsort),
}


@pytest.mark.parametrize("contender", ["gpubox", "double argsort"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_traced_mining(measure, compiler, contender):
    compile_, convert, peer = COMPILERS[compiler]
    function = gpubox.hard_negative_mining if contender == "gpubox" else peer
    call = compile_(lambda losses, labels: function(losses, labels))
    inputs = workloads.loss_batches(32, len(ANCHORS))
    tensors = [convert(*arguments) for arguments in inputs]
    assert_array_equal(call(*tensors[0]), gpubox.hard_negative_mining(*inputs[0]))
    measure(f"mining in {compiler}, 32 x 8732", contender, call, tensors)


@pytest.mark.parametrize("contender", ["gpubox", "dense jax.jit"])
@pytest.mark.parametrize("boxes_an_image", [3, 12])
def test_assign_in_jit(measure, boxes_an_image, contender):
    assign = gpubox.Assigner(ANCHORS, inclusive=True, force="last", variances=VARIANCES)
    compiled = jax.jit(lambda boxes, labels: assign(boxes, labels))
    call = lambda *batch: jax.block_until_ready(compiled(*batch))  # noqa: E731
    if contender != "gpubox":
        _, call = peers.ASSIGN["jax.jit"](ANCHORS)
    batches = workloads.batches(32, boxes_an_image)
    tensors = [peers.to_jax(*batch) for batch in batches]
    assert np.mean(call(*tensors[0])[0] != assign(*batches[0]).labels) < 1e-3
    measure(f"assign in jax.jit, 32 x 8732, {boxes_an_image} boxes each", contender, call, tensors)
