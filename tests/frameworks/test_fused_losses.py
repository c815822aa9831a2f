"""`multibox_loss` and `focal_loss` under each framework's autodiff and compilers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose
from torch.autograd import forward_ad

import gpubox
from gpubox._arrays import to_numpy
from gpubox._arrays._torch import LIBRARY as TORCH
from gpubox._losses import _focal, _multibox
from tests.oracles.losses import focal, multibox, scene
from tests.support.processes import run_python

LOGITS, OFFSETS, TARGETS, QUALITY = scene((3, 40, 5))
LOGITS[0, :4] = 0  # Where `abs` and `max` have no derivative.
DIRECTION = scene((3, 40, 5), seed=1)[0]


class Loss(NamedTuple):
    """Functions of logits, offsets and labels."""

    ours: Callable
    reference: Callable


def focal_pair(**options):
    return Loss(
        lambda logits, _, labels: gpubox.focal_loss(logits, labels, **options),
        lambda logits, _, labels: focal(logits, labels, **options),
    )


def multibox_pair(**options):
    def call(function, logits, offsets, labels):
        return function(logits, offsets, gpubox.Targets(labels, TARGETS.offsets, None), **options)

    return Loss(lambda *x: call(gpubox.multibox_loss, *x), partial(call, multibox))


LOSSES = {
    "multibox": multibox_pair(alpha=0.5, min_negatives=2),
    "focal": focal_pair(),
    "soft focal": focal_pair(gamma=1.5, quality=QUALITY),
    "yolo": focal_pair(alpha=None, gamma=0, quality=QUALITY),
}
each_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
both_kinds = pytest.mark.parametrize("loss", [*LOSSES.values()][:2], ids=[*LOSSES][:2])


def in_torch(prepare):
    def run(function, arrays, scale):
        logits, offsets, labels = (TORCH.wrap(x.copy()) for x in arrays)
        outputs = logits.requires_grad_(), offsets.requires_grad_()
        value = prepare(function, (*outputs, labels))(*outputs, labels)
        return value, *torch.autograd.grad(value * scale, outputs, allow_unused=True)

    return run


def compiled(function, _=None, **options):
    torch.compiler.reset()
    return torch.compile(function, **{"fullgraph": True, "backend": "aot_eager", **options})


def exported(function, example):
    class Module(torch.nn.Module):
        def forward(self, *tensors):
            return function(*tensors)

    return torch.export.export(Module(), example).module()


def in_torch_func(function, arrays, scale):
    logits, offsets, labels = (TORCH.wrap(x.copy()) for x in arrays)
    value, pull = torch.func.vjp(lambda *x: function(*x, labels), logits, offsets)
    return value, *pull(torch.full_like(value, scale))


def in_jax(outer, inner=lambda function: function):
    def run(function, arrays, scale):
        def both(logits, offsets, labels):
            value, pull = jax.vjp(lambda *x: inner(function)(*x, labels), logits, offsets)
            return value, *pull(jnp.full_like(value, scale))

        return outer(both)(*map(jnp.asarray, arrays))

    return run


def mapped(function):
    return lambda *x: jax.tree.map(
        lambda y: y[1], jax.vmap(function)(*(jnp.stack([0 * y, y]) for y in x))
    )


def in_tensorflow(prepare):
    def run(function, arrays, scale):
        def both(logits, offsets, labels):
            with tf.GradientTape() as tape:
                tape.watch([logits, offsets])
                value = function(logits, offsets, labels)
                scaled = value * scale
            return value, *tape.gradient(scaled, [logits, offsets])

        return prepare(both)(*map(tf.constant, arrays))

    return run


def unchanged(function, *_):
    return function


UNKNOWN_SIZES = [tf.TensorSpec([None] * 3)] * 2 + [tf.TensorSpec([None] * 2, tf.int32)]
ON_KERNELS = {
    "torch": in_torch(unchanged),
    "torch, autocast": in_torch(lambda function, _: torch.autocast("cpu")(function)),
    "torch.compile": in_torch(compiled),
    "torch.export": in_torch(exported),
    "jax.grad": in_jax(unchanged),
    "jax.jit": in_jax(jax.jit),
    "grad of jit": in_jax(unchanged, jax.jit),
    "jax.checkpoint": in_jax(jax.jit, jax.checkpoint),
    "vmap of grad": in_jax(mapped),
    "tape": in_tensorflow(unchanged),
}
TRACED = {
    "torch.func": in_torch_func,
    "tf.function": in_tensorflow(tf.function),
    "XLA": in_tensorflow(tf.function(jit_compile=True)),
}
OTHERS = {
    "grad of vmap": in_jax(jax.jit, mapped),
    "unknown sizes": in_tensorflow(tf.function(input_signature=UNKNOWN_SIZES)),
}
MODES = ON_KERNELS | TRACED | OTHERS


def check(mode, loss, logits=LOGITS, offsets=OFFSETS, labels=TARGETS.labels, scale=3.0, rtol=2e-5):
    value, *gradients = MODES[mode](loss.ours, (logits, offsets, labels), scale)
    expected, *wanted = loss.reference(logits, offsets, labels)
    assert (to_numpy(value).dtype, value.shape) == (np.float32, ())
    assert to_numpy(value) == pytest.approx(expected, rel=2e-6)
    for gradient, part in zip(map(to_numpy, gradients), wanted, strict=False):
        assert gradient.dtype == logits.dtype
        assert_allclose(gradient.astype("f8"), scale * part, rtol, 1e-6)


@each_loss
@pytest.mark.parametrize("mode", MODES)
def test_value_and_gradient(mode, loss, monkeypatch):
    if mode in ON_KERNELS:
        for operation in _focal.FocalLoss, _multibox.MultiboxLoss:
            monkeypatch.setattr(operation, "portable", lambda *_: pytest.fail("not the kernels"))
    check(mode, loss)


@both_kinds
@pytest.mark.parametrize("mode", ["torch", "torch.compile", "jax.grad", "jax.jit", "tape", "XLA"])
@pytest.mark.parametrize(("dtype", "rtol"), [("f2", 1e-3), (bfloat16, 8e-3)])
def test_half_precision(mode, loss, dtype, rtol):
    check(mode, loss, LOGITS.astype(dtype), OFFSETS.astype(dtype), rtol=rtol)


@pytest.mark.parametrize("mode", ["torch", "jax.jit", "tape"])
def test_loss_scaling_saves_gradients_that_would_underflow(mode):
    logits = np.full(LOGITS.shape, -7, "f2")
    assert np.float16(focal(logits, TARGETS.labels)[1].max()) == 0
    check(mode, LOSSES["focal"], logits, OFFSETS.astype("f2"), scale=2.0**15, rtol=1e-3)


def test_a_grad_scaler_sees_an_overflow(backend):
    weight = torch.nn.Parameter(torch.eye(5))
    optimizer, scaler = torch.optim.SGD([weight], 1e-3), torch.amp.GradScaler("cpu", 2.0**20)
    with torch.autocast("cpu", torch.float16):
        loss = gpubox.focal_loss(torch.tensor(LOGITS) @ weight, TARGETS.labels, backend=backend)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert torch.equal(weight, torch.eye(5))
    assert scaler.get_scale() == 2.0**19


@both_kinds
@pytest.mark.parametrize("mode", TRACED)
def test_the_traced_form_at_the_edges(mode, loss):
    check(mode, loss, labels=TARGETS.labels * 0)
    check(mode, loss, np.sign(LOGITS) * 100 + DIRECTION)

    run = partial(MODES[mode], loss.ours, scale=1.0)
    logits, offsets = LOGITS.copy(), OFFSETS.copy()
    logits[TARGETS.labels < 0], offsets[TARGETS.labels <= 0] = np.nan, np.nan
    found, clean = (run((*x, TARGETS.labels)) for x in ((logits, offsets), (LOGITS, OFFSETS)))
    np.testing.assert_equal([*map(to_numpy, found[:2])], [*map(to_numpy, clean[:2])])
    logits[-1, -1, -1] = np.nan
    assert np.isnan(to_numpy(run((logits, offsets, TARGETS.labels))[0]))


@both_kinds
@pytest.mark.parametrize("mode", ["torch.func", "XLA"])
def test_a_label_without_a_column_is_nan_in_the_traced_form(mode, loss):
    labels = np.where(TARGETS.labels == 1, 6, TARGETS.labels)
    assert np.isnan(to_numpy(MODES[mode](loss.ours, (LOGITS, OFFSETS, labels), 1.0)[0]))


@both_kinds
def test_a_second_backward_pass(loss):
    logits = torch.tensor(LOGITS, requires_grad=True)
    value = loss.ours(logits, OFFSETS, TARGETS.labels)
    value.backward(retain_graph=True)
    (2 * value).backward()
    assert_allclose(logits.grad, 3 * loss.reference(LOGITS, OFFSETS, TARGETS.labels)[1], 2e-5, 1e-6)


@both_kinds
def test_compiled_autograd_after_an_eager_forward_pass(loss):
    logits = torch.tensor(LOGITS, requires_grad=True)
    value = loss.ours(logits, OFFSETS, TARGETS.labels)
    with torch._dynamo.config.patch(compiled_autograd=True):
        compiled(lambda: value.backward(), fullgraph=False)()
    assert_allclose(logits.grad, loss.reference(LOGITS, OFFSETS, TARGETS.labels)[1], 2e-5, 1e-6)


def test_logits_that_changed_before_the_backward_pass_are_refused():
    logits = torch.tensor(LOGITS, requires_grad=True) * 1
    value = gpubox.focal_loss(logits, TARGETS.labels)
    logits.sigmoid_()
    with pytest.raises(RuntimeError, match="inplace"):
        value.backward()


def torch_twice(function):
    logits = torch.tensor(LOGITS, requires_grad=True)
    (gradient,) = torch.autograd.grad(function(logits), logits, create_graph=True)
    return torch.autograd.grad(gradient, logits, torch.tensor(DIRECTION))[0]


def tensorflow_twice(function):
    logits = tf.Variable(LOGITS)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            value = function(logits)
        gradient = inner.gradient(value, logits)
    return outer.gradient(gradient, logits, tf.constant(DIRECTION))


SECOND_DERIVATIVES = {
    "torch": torch_twice,
    "tensorflow": tensorflow_twice,
    "jvp of grad": lambda f: jax.jvp(jax.grad(f), (LOGITS,), (DIRECTION,))[1],
    "grad of grad": lambda f: jax.grad(lambda x: jnp.vdot(jax.grad(f)(x), DIRECTION))(LOGITS),
    "grad of jvp": lambda f: jax.jit(jax.grad(lambda x: jax.jvp(f, (x,), (DIRECTION,))[1]))(LOGITS),
}


@pytest.mark.parametrize("name", ["multibox", "focal", "yolo"])
@pytest.mark.parametrize("way", SECOND_DERIVATIVES)
def test_a_second_derivative_is_right(way, name):
    """Of the loss's square, so that the upstream gradient depends on the logits too."""
    ours, reference = LOSSES[name]

    def gradient_of_square(logits):
        value, gradient, *_ = reference(logits, OFFSETS, TARGETS.labels)
        return 2 * value * gradient

    step = 1e-6 * DIRECTION.astype("f8")
    expected = (gradient_of_square(LOGITS + step) - gradient_of_square(LOGITS - step)) / 2e-6
    found = SECOND_DERIVATIVES[way](lambda x: ours(x, OFFSETS, TARGETS.labels) ** 2)
    assert_allclose(found, expected, 1e-4, 1e-5 * abs(expected).max())


def torch_forward(function):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.tensor(LOGITS), torch.tensor(DIRECTION))
        return forward_ad.unpack_dual(function(dual)).tangent


def tensorflow_forward(function):
    logits = tf.constant(LOGITS)
    with tf.autodiff.ForwardAccumulator(logits, tf.constant(DIRECTION)) as accumulator:
        value = function(logits)
    return accumulator.jvp(value)


TANGENTS = {
    "torch": torch_forward,
    "tensorflow": tensorflow_forward,
    "jax": lambda f: jax.jvp(f, (LOGITS,), (DIRECTION,))[1],
    "jacfwd": lambda f: np.vdot(jax.jit(jax.jacfwd(f))(LOGITS), DIRECTION),
}


@both_kinds
@pytest.mark.parametrize("way", TANGENTS)
def test_directional_derivatives(way, loss):
    expected = np.vdot(loss.reference(LOGITS, OFFSETS, TARGETS.labels)[1], DIRECTION)
    found = TANGENTS[way](lambda x: loss.ours(x, OFFSETS, TARGETS.labels))
    assert float(found) == pytest.approx(expected, rel=1e-4)


def test_torch_func_under_torch_compile():
    def both(logits, offsets, targets):
        return gpubox.multibox_loss(logits, offsets, targets) + gpubox.focal_loss(
            logits, targets[0]
        )

    tensors = *map(torch.tensor, (LOGITS, OFFSETS)), gpubox.Targets(*map(torch.tensor, TARGETS))
    found = compiled(torch.func.grad(both), backend="eager")(*tensors)
    expected = multibox(LOGITS, OFFSETS, TARGETS)[1] + focal(LOGITS, TARGETS.labels)[1]
    assert_allclose(found, expected, 2e-5, 1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_float64_passes_gradcheck(name):
    outputs = [torch.tensor(x, dtype=torch.float64).requires_grad_() for x in (DIRECTION, OFFSETS)]
    ours = LOSSES[name].ours
    assert torch.autograd.gradcheck(lambda *x: ours(*x, TARGETS.labels), outputs, fast_mode=True)


@pytest.mark.parametrize("mode", ["torch", "torch.func", "torch.compile", "jax.jit", "tape", "XLA"])
def test_targets_get_no_gradient(mode):
    def function(logits, offsets, labels):
        targets = gpubox.Targets(labels, offsets, None)
        soft = gpubox.focal_loss(logits, labels, quality=1 / (1 + offsets[..., 0] ** 2))
        return soft + gpubox.multibox_loss(logits, OFFSETS, targets)

    gradient = MODES[mode](function, (LOGITS, OFFSETS, TARGETS.labels), 1.0)[2]
    assert gradient is None or not to_numpy(gradient).any()


@both_kinds
def test_the_custom_op_passes_opcheck(loss):
    calls = []
    outputs = [torch.tensor(x, requires_grad=True) for x in (LOGITS, OFFSETS)]
    program = exported(loss.ours, (*outputs, torch.tensor(TARGETS.labels)))

    class Spy(torch.fx.Interpreter):
        def call_function(self, target, arguments, options):
            if target is torch.ops.gpubox.call.default:
                calls.append(arguments)
            return super().call_function(target, arguments, options)

    Spy(program).run(*outputs, torch.tensor(TARGETS.labels))
    (arguments,) = calls
    assert set(torch.library.opcheck(torch.ops.gpubox.call, arguments).values()) == {"SUCCESS"}


def test_a_head_in_one_tensor_under_inductor_with_changing_sizes():
    def step(outputs, labels, wanted):
        targets = gpubox.Targets(labels, wanted, None)
        logits, offsets = outputs[:, 4:].mT, outputs[:, :4].mT
        return gpubox.multibox_loss(logits, offsets, targets) + gpubox.focal_loss(logits, labels)

    fused = compiled(step, backend="inductor", dynamic=True)
    for shape in (3, 40, 5), (2, 31, 5):
        logits, offsets, targets, _ = scene(shape)
        outputs = torch.tensor(np.concatenate([offsets, logits], -1)).mT.contiguous()
        with torch.compiler.set_stance("default" if shape[0] == 3 else "fail_on_recompile"):
            fused(outputs.requires_grad_(), *map(torch.tensor, targets[:2])).backward()
        _, of_logits, of_offsets = multibox(logits, offsets, targets)
        expected = np.concatenate([of_offsets, of_logits + focal(logits, targets.labels)[1]], -1)
        assert_allclose(outputs.grad.mT, expected, 2e-5, 1e-6)


def test_a_batch_that_is_split_over_jax_devices():
    run_python(
        """
        import jax, numpy as np, gpubox
        from tests.oracles.losses import focal, multibox, scene

        logits, offsets, targets, _ = arrays = scene((4, 40, 5))
        mesh = jax.sharding.Mesh(np.array(jax.devices()), "images")
        split = jax.device_put(arrays[:3], jax.NamedSharding(mesh, jax.P("images")))

        def both(logits, offsets, targets):
            classes = gpubox.focal_loss(logits, targets.labels)
            return classes + gpubox.multibox_loss(logits, offsets, targets)

        expected = focal(logits, targets.labels)[1] + multibox(logits, offsets, targets)[1]
        np.testing.assert_allclose(jax.jit(jax.grad(both))(*split), expected, 2e-5, 1e-6)
        """,
        JAX_NUM_CPU_DEVICES="2",
    )


@pytest.mark.parametrize("recording", range(3))
def test_lists_of_tensors_keep_gradients_and_integer_labels(recording):
    logits, labels = list(map(torch.tensor, LOGITS)), list(map(torch.tensor, TARGETS.labels))
    gpubox.focal_loss(logits, labels)
    logits[recording].requires_grad_()
    gpubox.focal_loss(logits, labels).backward()
    expected = gpubox.focal_loss(LOGITS, TARGETS.labels, return_gradient=True)[1]
    assert_allclose(logits[recording].grad, expected[recording], rtol=1e-6)
