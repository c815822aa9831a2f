"""Calls in each compiler's own ops, box arithmetic and mining above all."""

from unittest import mock

import jax
import numpy as np
import pytest
import tensorflow as tf
import torch

import gpubox
from tests.frameworks.calls import (
    ANCHORS,
    ARITHMETIC,
    BOXES,
    CALLS,
    NEED_VALUES,
    OFFSETS,
    OTHERS,
    assert_same,
    assign,
)
from tests.oracles import core as oracle
from tests.support.processes import run_python
from tests.support.strategies import AWKWARD_FLOATS, smooth_boxes


def graph(function, *arrays, **options):
    return tf.function(function, **options)(*map(tf.constant, arrays))


def xla(function, *arrays):
    return graph(function, *arrays, jit_compile=True)


def unknown_sizes(function, *arrays, **options):
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in arrays]
    return graph(function, *arrays, input_signature=specs, **options)


def xla_unknown_sizes(function, *arrays):
    return unknown_sizes(function, *arrays, jit_compile=True)


def xla_after_tracing(function, *arrays):
    """As when a saved model is compiled."""
    return xla(tf.function(function).get_concrete_function(*map(tf.constant, arrays)), *arrays)


def jit(function, *arrays):
    with jax.enable_x64(arrays[0].itemsize == 8):
        return jax.jit(function)(*arrays)


def jit_without_kernels(function, *arrays):
    """As on several devices, or on a TPU."""
    with mock.patch.object(jax, "device_count", return_value=2):
        return jit(lambda *xs: function(*xs), *arrays)


def jax_vmap(function, *arrays):
    return jit(lambda *xs: jax.vmap(jax.jit(function))(*(x[None] for x in xs))[0], *arrays)


def torch_vmap(function, *arrays):
    return torch.vmap(function)(*(torch.tensor(x)[None] for x in arrays))[0]


KINDS = {
    **dict.fromkeys([graph, xla, unknown_sizes, xla_unknown_sizes, xla_after_tracing], tf.Tensor),
    **dict.fromkeys([jit, jit_without_kernels, jax_vmap], jax.Array),
    torch_vmap: torch.Tensor,
}
each_tracer = pytest.mark.parametrize("trace", KINDS)


@pytest.mark.parametrize("trace", [graph, xla, unknown_sizes, jit, torch_vmap])
@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic(trace, name):
    function, *arrays = ARITHMETIC[name]
    assert_same(trace(function, *arrays), function(*arrays), KINDS[trace], 1e-5)


@pytest.mark.parametrize("trace", [graph, jit])
@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "int32"])
def test_arithmetic_in_other_dtypes(trace, dtype):
    def several(a, b):
        return gpubox.box_iou(a, b, kind="ciou"), gpubox.decode_boxes(a, b), gpubox.flip_boxes(a)

    a, b = (BOXES * 4).astype(dtype), (OTHERS * 20).astype(dtype)
    found = trace(several, a, b)
    with jax.enable_x64():
        assert_same(found, several(a, b), KINDS[trace], 1e-13 if dtype == "float64" else 1e-4)


@each_tracer
def test_iou_has_the_kernels_bits(trace):
    a, b = smooth_boxes(np.random.default_rng(1), 400, smallest=0.2).reshape(2, -1, 4)
    assert_same(trace(gpubox.box_iou, a, b), gpubox.box_iou(a, b), KINDS[trace])
    assert_same(trace(lambda a: gpubox.box_iou(a, b), a), gpubox.box_iou(a, b), KINDS[trace])
    pairs = trace(lambda a, b: gpubox.box_iou(a, b, aligned=True), a, b)
    assert_same(pairs, gpubox.box_iou(a, b).diagonal(), KINDS[trace])


def awkward_rows(dtype):
    rng, shape = np.random.default_rng(2), (16, 100)
    losses = np.concatenate(
        [
            rng.choice(AWKWARD_FLOATS, shape),
            rng.choice([0.0, -0.0, -1.0, -np.inf], shape),
            rng.normal(size=shape).round(1),
            1 + rng.integers(0, 4, shape) * 2.0**-40,
        ]
    )
    luck, share = rng.random(losses.shape), rng.choice([0, 0.02, 0.1, 0.5, 1], (len(losses), 1))
    return losses.astype(dtype), np.select([luck < share, luck > 0.9], [7, -1]).astype("i4")


@each_tracer
@pytest.mark.parametrize(("dtype", "ratio", "at_least"), [("f4", 3, 0), ("f8", 0.7, 4)])
def test_mining_is_the_definition(trace, dtype, ratio, at_least):
    losses, labels = awkward_rows(dtype)
    expected = [oracle.mine(*row, ratio, at_least) for row in zip(losses, labels, strict=True)]
    found = trace(
        lambda *pair: gpubox.hard_negative_mining(*pair, ratio, min_negatives=at_least),
        losses,
        labels,
    )
    assert_same(found, np.array(expected), KINDS[trace])


@pytest.mark.parametrize("trace", [graph, xla, jit, jit_without_kernels, torch_vmap])
def test_mining_other_inputs(trace):
    mine, losses, labels = CALLS["mining"]
    for pair in (
        (losses, labels),  # No ties.
        (losses[0], labels[0] > 0),
        (losses[None].astype("f2"), labels[None].astype("f4")),
        ((losses * 50).astype("i4") + 2**30, labels.clip(0).astype("u1")),
        (losses, labels * 0),
        (losses[:0], labels[:0]),
        (losses[:, :0], labels[:, :0]),
    ):
        assert_same(trace(mine, *pair), mine(*pair), KINDS[trace])
    assert_same(trace(lambda x: mine(losses, x), labels), mine(losses, labels), KINDS[trace])
    with pytest.raises(ValueError, match="must have one shape"):
        trace(mine, losses, labels[:1])


@pytest.mark.parametrize("trace", [graph, xla, jit_without_kernels])
def test_mining_counts_in_float64(trace):
    # In float32, 100 times this ratio is 300.
    losses, labels = np.zeros(500, "f4"), np.arange(500) < 100
    mask = trace(lambda *pair: gpubox.hard_negative_mining(*pair, 2.9999999), losses, labels)
    assert np.sum(mask) == 100 + 299


@pytest.mark.parametrize("trace", [graph, jit])
def test_traced_sizes_and_windows(trace):
    def resize(boxes, shape, left):
        return (
            gpubox.normalize_bboxes(boxes, shape),
            gpubox.normalize_bboxes(boxes, (shape[0], 9)),
            gpubox.crop_boxes(boxes, [left, 0, 1, 1]),
            gpubox.flip_boxes(boxes, horizontal=left > 0),
        )

    arrays = BOXES, np.array([3, 7, 3], "i4"), np.array(0.25, "f4")
    assert_same(trace(resize, *arrays), resize(*arrays), KINDS[trace], 1e-6)


def test_an_unknown_last_axis_is_checked_when_the_graph_runs():
    with pytest.raises(tf.errors.InvalidArgumentError, match="4"):
        unknown_sizes(gpubox.flip_boxes, np.ones((2, 5), "f4"))


@pytest.mark.parametrize("name", ["flip", "assign.decode", "iou"])
def test_an_unknown_rank_is_explained(name):
    function, *arrays = CALLS[name]
    with pytest.raises(ValueError, match=r"tf\.ensure_shape"):
        graph(function, *arrays, input_signature=[tf.TensorSpec(None, x.dtype) for x in arrays])


def test_the_kernels_take_an_unknown_rank():
    function, *arrays = CALLS["mining"]
    found = graph(function, *arrays, input_signature=[tf.TensorSpec(None, x.dtype) for x in arrays])
    assert_same(found, function(*arrays), tf.Tensor)


@pytest.mark.parametrize("trace", [xla, jit_without_kernels, torch_vmap])
@pytest.mark.parametrize("name", [name for name in NEED_VALUES if name != "nms"])
def test_where_no_kernel_can_be_called(trace, name):
    function, *arrays = NEED_VALUES[name]
    found = trace(lambda *own: function(*own)[1], *arrays)
    assert_same(found, function(*arrays)[1], KINDS[trace], 1e-5)


def test_a_length_that_depends_on_values_is_refused():
    with pytest.raises(TypeError, match="outside the compiled function"):
        jit(*NEED_VALUES["nms"])
    with pytest.raises(RuntimeError, match="dynamic shape"):
        torch_vmap(*NEED_VALUES["nms"])


@pytest.mark.parametrize("trace", [graph, xla, jit])
def test_concrete_tensors_may_be_used_while_tracing(trace):
    boxes = trace(lambda x: x, BOXES)
    found = trace(lambda x: x + assign(boxes).offsets, np.zeros((3, len(ANCHORS), 4), "f4"))
    assert_same(found, assign(BOXES).offsets, KINDS[trace])


def test_autograph_leaves_gpubox_alone(monkeypatch):
    converted, api = [], tf.autograph.to_graph.__globals__
    convert = api["_convert_actual"]

    def spy(entity, context):
        converted.append(entity.__module__)
        return convert(entity, context)

    monkeypatch.setitem(api, "_convert_actual", spy)
    calls = [CALLS[name] for name in (*ARITHMETIC, "assign", "ssd_encode", "mining")]
    graph(lambda: [function(*map(tf.constant, arrays)) for function, *arrays in calls])
    assert __name__ in converted
    assert [module for module in converted if module.startswith("gpubox")] == []


def test_ssd_bboxes_encode_is_a_graph_break():
    function, rows = CALLS["ssd_encode"]
    found = torch.compile(lambda x: function(x), backend="aot_eager")(torch.tensor(rows))
    assert_same(found, function(rows), torch.Tensor)


def test_numpy_arrays_in_a_compiled_function():
    function = torch.compile(lambda: (assign(BOXES), gpubox.flip_boxes(BOXES)), backend="eager")
    targets, flipped = function()
    assert_same((*targets, flipped), (*assign(BOXES), gpubox.flip_boxes(BOXES)), np.ndarray)


@pytest.mark.parametrize("trace", [jax.jit, jax.vmap], ids=["jit", "vmap"])
def test_mining_in_own_ops_on_several_devices(monkeypatch, trace):
    monkeypatch.delattr(jax, "enable_x64")
    monkeypatch.setattr(jax, "device_count", lambda: 2)
    mine, *arrays = CALLS["mining"]
    assert_same(trace(lambda *xs: mine(*xs))(*arrays), mine(*arrays), jax.Array)


@pytest.mark.parametrize("trace", [graph, jit, torch_vmap])
def test_pixels_that_cannot_be_refused_become_nan(trace):
    boxes, window = np.float32([[10, 20, 110, 220]]), np.float32([0, 0, 300, 300])
    assert np.isnan(np.asarray(trace(gpubox.flip_boxes, boxes))).all()
    assert np.isnan(np.asarray(trace(gpubox.crop_boxes, boxes / 500, window))).all()


def test_torch_compile_takes_a_box_loss_as_one_graph():
    # In a new process, so that this is the first tensor that gpubox meets.
    run_python("""
        import torch, gpubox

        assign = gpubox.Assigner(gpubox.anchors.ssd_mobilenet300())
        boxes, offsets = torch.tensor([0.2, 0.2, 0.7, 0.9]), torch.rand(1917, 4, requires_grad=True)

        def loss(offsets):
            return gpubox.box_iou(assign.decode(offsets), boxes, kind="ciou", aligned=True).sum()

        compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
        found, expected = (torch.autograd.grad(f(offsets), offsets) for f in (compiled, loss))
        torch.testing.assert_close(found, expected)
    """)


def test_torch_export():
    module = torch.nn.Module()
    module.forward = lambda offsets: assign.decode(offsets)
    exported = torch.export.export(module, (torch.zeros(OFFSETS.shape),)).module()
    assert_same(exported(torch.tensor(OFFSETS)), assign.decode(OFFSETS), torch.Tensor, 1e-5)
