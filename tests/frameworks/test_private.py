"""Each private name of another library that gpubox uses still does what it is used for."""

import jax
import pytest
import tensorflow as tf
import torch
from jax.extend.core import Primitive
from jax.interpreters import mlir

from gpubox._arrays import private


def test_torch_checks_an_assumption():
    private.torch_assume(True)
    with pytest.raises(RuntimeError):
        private.torch_assume(False)


def test_autograph_heeds_the_mark():
    def function(x):
        return x

    marked = tf.autograph.experimental.do_not_convert(function)
    assert vars(private.no_autograph(function)).items() <= vars(marked).items()


def test_torch_compile_heeds_the_mark():
    ours, theirs = private.constant_under_torch_compile(lambda: 1), lambda: 1
    assert vars(ours).items() <= vars(torch.compiler.assume_constant_result(theirs)).items()


def test_torch_func_is_noticed():
    is_active, seen = private.torch_func_test(), []
    torch.vmap(lambda x: seen.append(is_active()) or x)(torch.ones(1))
    assert (seen, is_active()) == ([True], False)


def test_torch_export_traces_with_fake_tensors():
    module, seen = torch.nn.Module(), []
    module.forward = lambda x: seen.append(type(x)) or x + 1
    torch.export.export(module, (torch.ones(1),))
    assert seen == [private.torch_fake_tensor_type()]


def test_tensorflows_tapes_are_noticed():
    is_taping, x = private.tensorflow_tape_test(), tf.ones(1)
    assert not is_taping()
    for recorder in tf.GradientTape(), tf.autodiff.ForwardAccumulator(x, x):
        with recorder:
            assert is_taping()


def test_tangents_are_noticed():
    x = tf.ones(1)
    with tf.autodiff.ForwardAccumulator(x, x):
        assert private.tensorflow_has_tangents([2 * x])
        assert not private.tensorflow_has_tangents([tf.zeros(1)])


def test_xla_is_noticed():
    for jit_compile in False, True:
        function = tf.function(private.tensorflow_compiles_with_xla, jit_compile=jit_compile)
        assert bool(function()) == jit_compile


def test_jax_export_is_noticed():
    identity, seen = Primitive("identity"), []
    identity.def_abstract_eval(lambda x: x)
    mlir.register_lowering(
        identity, lambda context, x: seen.append(private.jax_lowers_for_export(context)) or [x]
    )
    jax.jit(identity.bind).lower(1.0)
    jax.export.export(jax.jit(identity.bind))(1.0)
    assert seen == [False, True]
