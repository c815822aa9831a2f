"""Assignment inside `Dataset.map` and `tf.function`."""

import numpy as np
import pytest
import tensorflow as tf

import gpubox
from tests.frameworks.calls import ANCHORS, BOXES, CALLS, LABELS, OTHERS, assert_same, assign
from tests.support.processes import run_python

A = len(ANCHORS)
COUNTS = [2, 5, 0]


def ragged(padded):
    return tf.RaggedTensor.from_tensor(padded, COUNTS)


def listed(padded):
    return [image[:count] for image, count in zip(padded, COUNTS, strict=True)]


def with_regions(boxes, labels, regions):
    return assign(boxes, labels, ignore_regions=regions)


@pytest.mark.parametrize(("in_graph", "on_host"), [(tf.constant, np.asarray), (ragged, listed)])
@pytest.mark.parametrize("batch", [None, 3])
def test_dataset_map(backend, in_graph, on_host, batch):
    assigner = gpubox.Assigner(ANCHORS, backend=backend)
    images = tf.data.Dataset.from_tensor_slices(tuple(map(in_graph, (BOXES, LABELS)))).repeat(2)
    if batch:
        dataset = images.batch(batch).map(assigner, num_parallel_calls=2)
    else:
        dataset = images.map(assigner, num_parallel_calls=2).batch(3)
    assert [spec.shape for spec in dataset.element_spec] == [(None, A), (None, A, 4), (None, A)]
    first, second = dataset
    for targets in first, second:
        assert isinstance(targets, gpubox.Targets)
        expected = assigner(on_host(BOXES), on_host(LABELS))
        assert_same(targets, expected, tf.Tensor, 1e-6 * (backend == "portable"))


@pytest.mark.parametrize("name", ["assign", "assign_one", "regions", "ssd_encode"])
def test_tf_function_knows_the_static_shapes(name):
    function, *arrays = CALLS[name]
    expected = function(*arrays)
    traced = tf.function(function).get_concrete_function(*map(tf.constant, arrays))
    assert [tensor.shape for tensor in traced.outputs] == [part.shape for part in expected]
    assert_same(traced(*map(tf.constant, arrays)), expected, tf.Tensor)


@pytest.mark.parametrize(
    "convert",
    [
        ragged,
        lambda padded: [tf.constant(image) for image in listed(padded)],
        lambda padded: tf.ragged.constant([image.tolist() for image in listed(padded)]),
    ],
)
def test_ragged_arguments(convert):
    arrays = BOXES, LABELS, OTHERS
    found = tf.function(with_regions)(*map(convert, arrays))
    assert_same(found, with_regions(*map(listed, arrays)), tf.Tensor)


def test_ragged_rows_of_five():
    encode, rows = CALLS["ssd_encode"]
    expected = gpubox.Assigner(ANCHORS)(listed(BOXES), listed(LABELS)).labels
    for function in encode, tf.function(encode):
        assert_same(function(ragged(rows))[0], expected, tf.Tensor)


def test_unknown_shapes_and_other_dtypes():
    specs = [tf.TensorSpec(None, tf.float64), tf.TensorSpec([None, None], tf.int64)]
    function = tf.function(assign, input_signature=specs)
    for rows in slice(None), slice(0):
        found = function(BOXES[:, rows].astype("f8"), LABELS[:, rows].astype("i8"))
        assert_same(found, assign(BOXES[:, rows], LABELS[:, rows]), tf.Tensor)
    rounded = tf.cast(BOXES, tf.bfloat16)
    assert_same(tf.function(assign)(rounded), assign(np.asarray(rounded)), tf.Tensor)


def test_constants_among_traced_arguments():
    found = tf.function(lambda boxes: with_regions(boxes, LABELS.tolist(), OTHERS))(BOXES)
    assert_same(found, with_regions(BOXES, LABELS, OTHERS), tf.Tensor)
    found = tf.function(lambda labels: with_regions(BOXES, labels, OTHERS))(LABELS)
    assert_same(found, with_regions(BOXES, LABELS, OTHERS), tf.Tensor)


def test_a_variable_is_read_on_every_run():
    boxes = tf.Variable(BOXES)
    function = tf.function(lambda: assign(boxes))
    function()
    boxes.assign(OTHERS)
    assert_same(function(), assign(OTHERS), tf.Tensor)


def test_a_bad_box_is_named():
    dataset = tf.data.Dataset.from_tensors(OTHERS[..., ::-1]).map(assign)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"image 0, row 0.*x2 < x1"):
        list(dataset)


def test_many_parallel_calls_and_an_exit_in_their_midst():
    # Numba's own thread pool would abort in the loop, and TensorFlow would hang at the end.
    run_python("""
        import faulthandler, numpy as np, tensorflow as tf, gpubox
        from tests.support.strategies import smooth_boxes

        assign = gpubox.Assigner(gpubox.anchors.ssd300())
        boxes = smooth_boxes(np.random.default_rng(0), 4 * 64 * 20).reshape(4, 64, 20, 4)
        dataset = tf.data.Dataset.from_tensor_slices(boxes).repeat()
        for step, targets in zip(range(40), dataset.map(assign, num_parallel_calls=8)):
            assert np.array_equal(targets.matches, assign(boxes[step % 4]).matches)

        busy = iter(dataset.map(lambda x: assign(x).labels[0, 0], 4).prefetch(100_000))
        next(busy)
        faulthandler.dump_traceback_later(60, exit=True)
    """)
