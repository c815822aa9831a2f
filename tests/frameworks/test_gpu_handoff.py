"""The order of waits and copies between CuPy and a framework.

Host memory plays the GPU's here, so this shows the order alone, and nothing of CUDA.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

from gpubox._arrays import _jax, _tensorflow, aligned, gpu
from gpubox.tf import from_tf, to_tf

VALUES = np.arange(32, dtype="f4")


class DeviceArray:
    """Enough of a CuPy array to be handed over. It notes what is done to it in `events`."""

    __module__ = "cupy"
    device = SimpleNamespace(id=0)

    def __init__(self, values, events):
        self.values, self.events = values, events
        self.data = SimpleNamespace(ptr=values.ctypes.data, device_id=0)

    def __getattr__(self, name):
        return getattr(self.values, name)

    def __dlpack__(self, **_):
        self.events.append("lend")
        return self.values.__dlpack__()

    def copy(self):
        self.events.append("CuPy copies")
        return DeviceArray(aligned(self.values.copy()), self.events)


@pytest.fixture
def events(monkeypatch):
    events = []

    def noting(event, function=lambda: None):
        def call(*arguments, **options):
            events.append(event)
            return function(*arguments, **options)

        return call

    def borrow(x):
        x = x if hasattr(x, "__dlpack__") else tf.experimental.dlpack.from_dlpack(x)
        return DeviceArray(np.asarray(x), events)

    stream = SimpleNamespace(synchronize=noting("wait for CuPy"))
    cuda = SimpleNamespace(Device=lambda _: nullcontext(), get_current_stream=lambda: stream)
    cuda.runtime = SimpleNamespace(getDevice=lambda: 0)
    cupy = SimpleNamespace(cuda=cuda, from_dlpack=noting("borrow", borrow))
    monkeypatch.setattr(gpu, "cupy", lambda: cupy)
    monkeypatch.setattr(_tensorflow, "_gpu_index", lambda _: 0)
    monkeypatch.setattr(_tensorflow, "_same_in_cuda", lambda index: index)
    monkeypatch.setattr(_tensorflow, "_wait_for_tensorflow", noting("wait for TensorFlow"))
    monkeypatch.setattr(tf.raw_ops, "DeepCopy", noting("TensorFlow copies", tf.raw_ops.DeepCopy))
    monkeypatch.setattr(_jax.Jax, "device", lambda *_: 0)
    return events


@pytest.mark.parametrize("part", [slice(None), slice(1, None), slice(None, None, 2)])
def test_tensorflow_has_its_own_copy_before_cupy_may_reuse_the_memory(events, part):
    memory = aligned(VALUES.copy())
    tensor = to_tf(DeviceArray(memory[part], events))
    memory[:] = -1
    tidying = [] if part == slice(None) else ["CuPy copies"]
    assert events == [*tidying, "wait for CuPy", "lend", "TensorFlow copies", "wait for TensorFlow"]
    np.testing.assert_array_equal(tensor, VALUES[part])


def test_a_mask_is_copied_by_an_op_that_has_a_gpu_kernel(events):
    memory = aligned(VALUES > 5)
    tensor = to_tf(DeviceArray(memory, events))
    memory[:] = False
    assert events == ["wait for CuPy", "lend", "wait for TensorFlow"]  # No `DeepCopy`.
    np.testing.assert_array_equal(tensor, VALUES > 5)


def test_int32_reaches_tensorflow_through_the_host(events, monkeypatch):
    monkeypatch.setattr(gpu, "move", lambda array, _: array.values.copy())
    assert to_tf(DeviceArray(VALUES.astype("i4"), events)).numpy().tolist() == VALUES.tolist()
    assert "lend" not in events


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cupy_has_its_own_copy_before_tensorflow_may_reuse_the_memory(events, dtype):
    array = from_tf(tf.constant(VALUES.astype(dtype)))
    assert events == ["wait for TensorFlow", "borrow", "CuPy copies", "wait for CuPy"]
    np.testing.assert_array_equal(array.values, VALUES, strict=True)


def test_jax_has_its_own_copy_before_cupy_may_reuse_the_memory(events):
    memory = aligned(VALUES.copy())
    array = _jax.LIBRARY.wrap(DeviceArray(memory, events))
    assert array.is_ready()
    memory[:] = -1
    np.testing.assert_array_equal(array, VALUES)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cupy_has_its_own_copy_before_jax_may_reuse_the_memory(events, dtype):
    array = _jax.LIBRARY.unwrap(jnp.array(VALUES, dtype))
    assert events == ["borrow", "CuPy copies", "wait for CuPy"]
    np.testing.assert_array_equal(array.values, VALUES, strict=True)


@pytest.mark.parametrize(("visible", "logical"), [([], 0), (["second"], 1), (["first"], 2)])
def test_gpus_that_tensorflow_numbers_differently_are_refused(monkeypatch, visible, logical):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: ["first", "second"])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: visible)
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda _: range(logical))
    with pytest.raises(RuntimeError, match="CUDA_VISIBLE_DEVICES"):
        _tensorflow.LIBRARY.wrap(DeviceArray(VALUES, []))
