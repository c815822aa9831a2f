"""Every public function on each framework's eager tensors."""

import itertools

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch

import gpubox
from tests.frameworks.calls import (
    ANCHORS,
    BOXES,
    CALLS,
    FRAMEWORKS,
    LABELS,
    OTHERS,
    TensorFlow,
    Torch,
    assert_same,
    assign,
)

each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
each_call = pytest.mark.parametrize("name", CALLS)
IMAGES = [BOXES[0, :2], BOXES[1], BOXES[2, :0]]
IMAGE_LABELS = [LABELS[0, :2], LABELS[1], LABELS[2, :0]]


@each_framework
@each_call
def test_results_are_numpys_in_the_callers_library(framework, name):
    function, *arrays = CALLS[name]
    for dtype in "float32", "float64":
        typed = [x.astype(dtype) if x.dtype.kind == "f" else x for x in arrays]
        with jax.enable_x64(dtype == "float64"):
            assert_same(function(*map(framework.tensor, typed)), function(*typed), framework.kind)


@each_framework
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_widened(framework, dtype):
    for function, data, *others in CALLS.values():
        rounded = data.astype(dtype).astype("f4")
        found = function(framework.tensor(rounded, dtype), *others)
        assert_same(found, function(rounded, *others), framework.kind)


@each_framework
@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integers(framework, dtype):
    boxes, labels = np.array([[0, 0, 9, 9], [4, 2, 200, 30]], dtype), np.array([3, 0], dtype)
    for function, *arrays in (
        (gpubox.box_iou, boxes, boxes),
        (gpubox.encode_boxes, boxes, boxes[::-1].copy()),
        (gpubox.Assigner(boxes), boxes, labels + 1),
        (gpubox.hard_negative_mining, boxes[:, 0], labels),
        (lambda x, y: gpubox.nms(x, y, 0, labels=y), boxes, labels),
    ):
        with jax.enable_x64(dtype == "int64"):
            assert_same(function(*map(framework.tensor, arrays)), function(*arrays), framework.kind)


@each_call
def test_the_data_argument_decides_among_mixed_libraries(name):
    function, data, *others = CALLS[name]
    expected = function(data, *others)
    for first, second in itertools.permutations(FRAMEWORKS, 2):
        assert_same(function(first.tensor(data), *map(second.tensor, others)), expected, first.kind)
        assert_same(function(data, *map(second.tensor, others)), expected, np.ndarray)


@each_framework
def test_another_librarys_float64_does_not_widen_the_result(framework):
    for function in gpubox.box_iou, gpubox.encode_boxes:
        found = function(framework.tensor(BOXES), OTHERS.astype("f8"))
        assert_same(found, function(BOXES, OTHERS), framework.kind)


@each_framework
def test_lists_of_tensors(framework):
    images, labels = ([framework.tensor(x) for x in xs] for xs in (IMAGES, IMAGE_LABELS))
    assert_same(assign(images, labels), assign(IMAGES, IMAGE_LABELS), framework.kind)
    rows = [framework.tensor(row) for row in BOXES[1]]
    assert_same(assign(rows), assign(BOXES[1]), framework.kind)
    assert_same(gpubox.flip_boxes(rows), gpubox.flip_boxes(BOXES[1]), framework.kind)
    assert_same(gpubox.box_iou(rows, ANCHORS), gpubox.box_iou(BOXES[1], ANCHORS), framework.kind)


@each_framework
def test_anchors_of_any_library(framework):
    assert_same(gpubox.Assigner(framework.tensor(ANCHORS)).anchors, ANCHORS, np.ndarray)
    assert gpubox.get_array_module(framework.tensor(ANCHORS)) is np


@each_framework
def test_results_without_elements_or_axes(framework):
    for function, *arrays in (
        (assign, BOXES[:0]),
        (assign, BOXES[:, :0]),
        (gpubox.box_iou, BOXES[0, :0], ANCHORS),
        (gpubox.flip_boxes, BOXES[:, :0]),
        (gpubox.hard_negative_mining, BOXES[:0], BOXES[:0]),
        (lambda x, y: gpubox.nms(x, y, 0.5), BOXES[0, :0], LABELS[0, :0]),
        (lambda a, b: gpubox.box_iou(a, b, aligned=True), BOXES[0, 0], OTHERS[0, 0]),
    ):
        assert_same(function(*map(framework.tensor, arrays)), function(*arrays), framework.kind)


@each_framework
@each_call
def test_complex_numbers_are_refused(framework, name):
    function, data, *others = CALLS[name]
    with pytest.raises(TypeError, match="real numbers"):
        function(framework.tensor(data.astype("c8")), *others)


@pytest.mark.parametrize("make", [tf.Variable, keras.Variable])
@each_call
def test_variables(make, name):
    function, data, *others = CALLS[name]
    assert_same(function(make(data), *others), function(data, *others), tf.Tensor)


def test_a_keras_placeholder_points_to_a_layer():
    with pytest.raises(ValueError, match="KerasTensor"):
        gpubox.flip_boxes(keras.Input((5, 4)))
    model = keras.Sequential([keras.Input((5, 4)), keras.layers.Lambda(gpubox.flip_boxes)])
    np.testing.assert_array_equal(model.predict(BOXES, verbose=0), gpubox.flip_boxes(BOXES))


@pytest.mark.parametrize(
    ("framework", "ragged"),
    [
        (TensorFlow, lambda rows: tf.ragged.constant(rows, ragged_rank=1)),
        (TensorFlow, lambda rows: tf.ragged.constant([row.tolist() for row in rows])),
        (Torch, lambda rows: torch.nested.nested_tensor(rows, layout=torch.jagged)),
    ],
)
def test_ragged_tensors(framework, ragged):
    found = assign(ragged(IMAGES), ragged(IMAGE_LABELS), ignore_regions=ragged(IMAGES[::-1]))
    assert_same(found, assign(IMAGES, IMAGE_LABELS, ignore_regions=IMAGES[::-1]), framework.kind)
    with pytest.raises(ValueError, match=r"labels\[0\] must have shape \(2,\)"):
        assign(ragged(IMAGES), ragged(IMAGE_LABELS[::-1]))
    with pytest.raises(TypeError, match="rows of zeros are padding"):
        gpubox.flip_boxes(ragged(IMAGES))


def test_a_ragged_batch_of_no_images():
    boxes = tf.RaggedTensor.from_tensor(BOXES[:0])
    assert_same(
        assign(boxes, tf.RaggedTensor.from_tensor(LABELS[:0])), assign(BOXES[:0]), tf.Tensor
    )


def test_strided_torch_tensors_and_parameters():
    columns = torch.nn.Parameter(torch.tensor(BOXES.T.copy()))
    assert_same(assign(columns.permute(2, 1, 0)), assign(BOXES), torch.Tensor)


def test_jax_results_are_not_copied_or_committed():
    result = gpubox.flip_boxes(BOXES)
    adopted = gpubox._arrays.library_of(jax.numpy.zeros(1)).wrap(result)
    assert adopted.unsafe_buffer_pointer() == result.ctypes.data
    assert not adopted.committed


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_tensor_keeps_a_large_results_memory_from_the_next(framework):
    boxes = framework.tensor(np.tile(np.float32([0, 0, 1, 1]), (3000, 1)))
    ones, zeros = gpubox.box_iou(boxes, boxes), gpubox.box_iou(boxes, boxes + 1)
    assert (np.asarray(ones).min(), np.asarray(zeros).max()) == (1, 0)
