"""`to_tf` and `from_tf` on the host."""

import gc

import numpy as np
import pytest
import tensorflow as tf
import torch

import gpubox
from gpubox.tf import from_tf, to_tf
from tests.frameworks.calls import BOXES, CALLS, FRAMEWORKS, TARGETS, assert_same, assign, parts
from tests.support.processes import run_python


@pytest.mark.parametrize("name", CALLS)
def test_results_reach_tensorflow_and_come_back_without_a_copy(name):
    function, *arrays = CALLS[name]
    for _ in range(8):  # One in four is aligned by luck.
        for part in parts(function(*arrays)):
            assert part.ctypes.data % 64 == 0
            assert from_tf(to_tf(part)).ctypes.data == part.ctypes.data


@pytest.mark.parametrize("name", ["assign", "detect"])
def test_named_tuples_stay_named(name):
    function, *arrays = CALLS[name]
    result = function(*arrays)
    assert type(to_tf(result)) is type(from_tf(to_tf(result))) is type(result)
    assert_same(to_tf(result), result, tf.Tensor)


def test_the_three_results_of_ssd_bboxes_encode_cross_together():
    result = gpubox.ssd_bboxes_encode([[0.1, 0.1, 0.5, 0.6, 3]], assign.anchors)
    assert_same(to_tf(result), result, tf.Tensor)
    assert_same(from_tf(to_tf(result)), result, np.ndarray)


def test_each_side_outlives_its_source():
    expected = gpubox.flip_boxes(BOXES)
    tensor, array = to_tf(gpubox.flip_boxes(BOXES)), from_tf(tf.constant(expected) + 0)
    gc.collect()
    reusers = [(np.ones_like(expected), tf.ones(expected.shape) + 1) for _ in range(100)]
    assert_same(tensor + 0, expected, tf.Tensor)
    assert_same(array, expected, np.ndarray)
    del reusers


def test_neither_side_writes_to_the_other():
    source = assign(BOXES).offsets
    tf.Variable(to_tf(source)).assign_add(tf.ones(source.shape))
    tf.function(lambda x: x + 1)(to_tf(source))
    np.testing.assert_array_equal(source, assign(BOXES).offsets)

    variable = tf.Variable([1.0, 2.0])
    view = from_tf(variable)
    variable.assign_add([1.0, 1.0])
    assert view.tolist() == [1, 2]
    assert not view.flags.writeable


def test_awkward_arrays_arrive_right():
    # TensorFlow aborts at the first op on a misaligned buffer.
    run_python("""
        import numpy as np, tensorflow as tf
        from gpubox.tf import from_tf, to_tf

        base = np.arange(96, dtype="f4")
        arrays = [base[start : start + 64] for start in range(16)]
        arrays += [base[::2], base[::-1], base.reshape(8, 12).T, np.broadcast_to(base, (2, 96))]
        arrays += [np.frombuffer(base.tobytes(), "f4"), np.frombuffer(bytearray(65), "f4", 16, 1)]
        arrays += [base[:0], base.reshape(8, 12)[:, :0], base[3], base > 5, (base > 5)[1:]]
        arrays += [base.astype(t)[1:] for t in ("f2", "bfloat16", "f8", "u1", "i4", "i8", ">f4")]
        for array in arrays:
            tensor = to_tf(array)
            assert (tensor.shape, tensor.dtype.name) == (array.shape, array.dtype.name)
            assert np.array_equal(tf.cast(tensor, tf.float64) + 1, array.astype("f8") + 1)
            assert np.array_equal(from_tf(tensor), array)
    """)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_other_frameworks(framework):
    assert_same(to_tf(framework.tensor(BOXES)), BOXES, tf.Tensor)


def test_refusals():
    with pytest.raises(TypeError, match="Detach it first"):
        to_tf(torch.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="arrays of numbers"):
        to_tf(["a"])
    with pytest.raises(TypeError, match="takes a TensorFlow tensor, got ndarray"):
        from_tf(TARGETS)
    with pytest.raises(TypeError, match="needs values"):
        tf.function(from_tf)(tf.ones(2))


def test_a_missing_tensorflow_is_explained():
    output = run_python("""
        import sys, gpubox
        sys.modules["tensorflow"] = None
        try:
            gpubox.tf
        except ImportError as error:
            print(error)
    """)
    assert "install gpubox with the extra `tf`" in output
