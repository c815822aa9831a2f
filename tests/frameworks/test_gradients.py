"""Box arithmetic carries gradients, however they are taken."""

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from torch.autograd import forward_ad

import gpubox
from tests.frameworks.calls import (
    ARITHMETIC,
    BOXES,
    CALLS,
    FRAMEWORKS,
    NEED_VALUES,
    OTHERS,
    TensorFlow,
    Torch,
    assert_same,
)

each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


def differences(function, x):
    """The gradient of the sum by central differences, in float64."""
    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-7
    rises = [function(x + step).sum() - function(x - step).sum() for step in steps]
    return np.reshape(rises, x.shape) / 2e-7


def overlap(boxes):
    return gpubox.box_iou(OTHERS, boxes, kind="giou")


SMOOTH = BOXES[1]
EXPECTED = differences(overlap, SMOOTH).astype("f4")


@pytest.mark.parametrize("name", ARITHMETIC)
def test_gradients_are_right_and_finite_at_padding(name):
    function, data, *others = ARITHMETIC[name]
    expected = differences(lambda x: function(x, *others), data)
    smooth = (data[..., 0] != data[..., 2]) | (data is not BOXES)
    for framework in FRAMEWORKS:
        found = np.asarray(framework.gradient(lambda x: function(x, *others), data))
        assert np.isfinite(found).all()
        np.testing.assert_allclose(found[smooth], expected[smooth], rtol=1e-3, atol=1e-3)


@each_framework
@pytest.mark.parametrize("kind", ["iou", "giou", "diou", "ciou", "iof"])
def test_a_box_against_itself_has_a_finite_gradient(framework, kind):
    assert np.isfinite(
        np.asarray(framework.gradient(lambda x: gpubox.box_iou(x, x, kind=kind), BOXES))
    ).all()


@each_framework
def test_a_later_argument_keeps_its_gradient(framework):
    assert_same(framework.gradient(overlap, SMOOTH), EXPECTED, framework.kind, 1e-4)


@each_framework
def test_tensors_in_a_list_keep_their_gradients(framework):
    found = framework.gradient(lambda x: overlap([x[0], list(x[1]), *x[2:]]), SMOOTH)
    assert_same(found, EXPECTED, framework.kind, 1e-4)


@pytest.mark.parametrize("make", [tf.Variable, keras.Variable])
@pytest.mark.parametrize("compile_", [lambda f: f, tf.function, tf.function(jit_compile=True)])
def test_variables(make, compile_):
    variable = make(SMOOTH)
    with tf.GradientTape() as tape:
        result = compile_(lambda: overlap(variable))()
    assert_same(tape.gradient(result, variable), EXPECTED, tf.Tensor, 1e-4)


def test_a_tensor_that_a_graph_captures():
    found = TensorFlow.gradient(lambda x: tf.function(lambda: overlap(x))(), SMOOTH)
    assert_same(found, EXPECTED, tf.Tensor, 1e-4)


def test_forward_mode():
    x = tf.constant(SMOOTH)
    with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
        result = overlap(x)
    gradients = [accumulator.jvp(result), jax.jvp(overlap, [SMOOTH], [SMOOTH])[1]]
    x = torch.tensor(SMOOTH)
    with forward_ad.dual_level():
        gradients.append(forward_ad.unpack_dual(overlap(forward_ad.make_dual(x, x))).tangent)
    for gradient in gradients:
        assert np.asarray(gradient).sum() == pytest.approx((EXPECTED * SMOOTH).sum(), abs=1e-3)


def test_torch_func():
    found = torch.func.grad(lambda x: overlap(x).sum())(torch.tensor(SMOOTH))
    assert_same(found, EXPECTED, torch.Tensor, 1e-4)


def test_two_libraries_gradients_are_refused():
    with pytest.raises(TypeError, match="b is a PyTorch tensor among TensorFlow tensors"):
        TensorFlow.gradient(
            lambda x: gpubox.box_iou(x, torch.tensor(OTHERS, requires_grad=True)), BOXES
        )


@pytest.mark.parametrize("name", NEED_VALUES)
def test_calls_without_a_gradient_take_tensors_that_record_one(name):
    function, data, *others = NEED_VALUES[name]
    expected = function(data, *others)
    assert_same(function(Torch.tensor(data).requires_grad_(), *others), expected, torch.Tensor)
    with tf.GradientTape():
        assert_same(function(tf.Variable(data) * 1, *others), expected, tf.Tensor)


@pytest.mark.parametrize(
    "gradient",
    [
        *(framework.gradient for framework in FRAMEWORKS),
        lambda f, x: jax.grad(lambda x: f(x).sum())(x),
        lambda f, x: torch.func.grad(lambda x: f(x).sum())(torch.tensor(x)),
        lambda f, x: TensorFlow.gradient(tf.function(f, jit_compile=True), x),
    ],
)
def test_a_mined_loss_has_the_mask_as_its_gradient(gradient):
    mine, losses, labels = CALLS["mining"]

    def mined(x):
        mask = mine(x, labels)
        return x * (tf.cast(mask, x.dtype) if tf.is_tensor(mask) else mask)

    np.testing.assert_array_equal(gradient(mined, losses), mine(losses, labels))
