"""Kernels inside compiled steps: `torch.compile`, `torch.export`, JAX and `tf.function`."""

import gc
import pickle
import sys

import jax
import numpy as np
import pytest
import tensorflow as tf
import torch
from torch._dynamo.testing import CompileCounter, CompileCounterWithBackend

import gpubox
from tests.frameworks.calls import (
    BOXES,
    CALLS,
    LABELS,
    NEED_VALUES,
    OFFSETS,
    SCORES,
    assert_same,
    assign,
    parts,
)
from tests.support.point_rules import RULES, scene_for
from tests.support.processes import run_python

POINTS = gpubox.anchors.points((64, 96), scale=4, pixels=True)
SCENE = scene_for(np.random.default_rng(0), POINTS, 3)
POINT_RULES = {
    name: (rule.kind(POINTS), SCENE.boxes, SCENE.labels.astype("i4"), *rule.predictions(SCENE))
    for name, rule in RULES.items()
}
KERNELS = {**NEED_VALUES, **POINT_RULES, "mining": CALLS["mining"]}
FIXED_SHAPES = [name for name in KERNELS if name != "nms"]


def whole_graph(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(lambda *xs: function(*xs), backend=backend, fullgraph=True)


def exported(function, *tensors, **options):
    class Step(torch.nn.Module):
        def forward(self, *xs):
            return tuple(parts(function(*xs)))

    return torch.export.export(Step(), tensors, **options)


@pytest.mark.parametrize("name", [name for name in CALLS | KERNELS if name != "ssd_encode"])
def test_torch_compile_makes_one_graph(name):
    function, *arrays = (CALLS | KERNELS)[name]
    found = whole_graph(function)(*map(torch.tensor, arrays))
    assert_same(found, function(*arrays), torch.Tensor, 1e-5)


@pytest.mark.parametrize("name", KERNELS)
def test_torch_export_gives_an_op_that_passes_opcheck(name):
    function, *arrays = KERNELS[name]
    tensors, calls = tuple(map(torch.tensor, arrays)), []

    class Watcher(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if "gpubox" in str(target):
                calls.append((target, args))
            return super().call_function(target, args, kwargs)

    found = Watcher(exported(function, *tensors).module()).run(*tensors)
    assert_same(tuple(found), parts(function(*arrays)), torch.Tensor)
    ((op, arguments),) = calls
    torch.library.opcheck(op, arguments)
    synchronizes = name.startswith(("detect", "nms"))
    assert (torch.Tag.cudagraph_unsafe in op.tags) == synchronizes


@pytest.mark.parametrize("kind", [gpubox.Targets, gpubox.BoxTargets, gpubox.Detections])
def test_results_keep_their_class_as_pytrees(kind):
    class Rebuild(torch.nn.Module):
        def forward(self, given):
            return kind(*(part + 1 for part in given))

    given = kind[np.ndarray](*np.arange(2 * len(kind._fields), dtype="f4").reshape(-1, 2))
    tensors, rebuild = kind(*map(torch.tensor, given)), Rebuild().forward
    for found in (
        jax.jit(rebuild)(given),
        whole_graph(rebuild)(tensors),
        torch.export.export(Rebuild(), (tensors,)).module()(tensors),
        next(iter(tf.data.Dataset.from_tensors(given).map(rebuild))),
        pickle.loads(pickle.dumps(rebuild(given))),
    ):
        assert type(found) is kind
        np.testing.assert_array_equal([np.asarray(part) for part in found], np.add(given, 1))


def test_an_exported_program_runs_in_another_process(tmp_path):
    program = exported(assign, torch.tensor(BOXES), torch.tensor(LABELS))
    torch.export.save(program, tmp_path / "step.pt2")
    output = run_python(f"""
        import torch, gpubox.torch
        step = torch.export.load({str(tmp_path / "step.pt2")!r}).module()
        print(step(torch.tensor({BOXES.tolist()}), torch.ones(3, 5).int())[2].tolist())
    """)
    assert output.strip() == str(assign(BOXES).matches.tolist())


@pytest.mark.parametrize(
    "call",
    [
        lambda boxes: gpubox.match_proposals(boxes, boxes),
        lambda boxes: assign(boxes, LABELS.tolist()),
        lambda boxes: assign(boxes[0], valid_size=(1, 1)),
    ],
)
def test_a_call_that_synchronizes_or_uploads_is_not_for_capture(call):
    graph = exported(call, torch.tensor(BOXES)).graph
    (op,) = [node.target for node in graph.nodes if "gpubox" in str(node.target)]
    assert torch.Tag.cudagraph_unsafe in op.tags


def test_programs_run_with_the_anchors_that_they_carry(monkeypatch):
    # As two forked workers once did, these give different anchors one name.
    monkeypatch.setattr("gpubox._dispatch.anchors.PreparedAnchors.digest", "taken")
    assigners = [gpubox.Assigner(own) for own in (assign.anchors, assign.anchors[::-1])]
    programs = [exported(own, torch.tensor(BOXES)).module() for own in assigners]
    monkeypatch.undo()
    for own, program in 2 * list(zip(assigners, programs, strict=True)):
        assert_same(program(torch.tensor(BOXES)), tuple(own(BOXES)), torch.Tensor)


def test_equal_assigners_share_a_graph_and_others_do_not():
    torch.compiler.reset()
    counter, boxes = CompileCounter(), torch.tensor(BOXES)
    step = torch.compile(lambda own, x: own(x).matches, backend=counter, fullgraph=True)
    for anchors in [assign.anchors] * 12 + [assign.anchors[::-1]]:
        own = gpubox.Assigner(anchors.copy())
        assert step(own, boxes).equal(own(boxes).matches)
    assert counter.frame_count == 2


def test_another_process_compiles_the_same_graph():
    code = """
        import torch, gpubox
        assign = gpubox.FCOSAssigner(gpubox.anchors.points((64, 64)))
        show = lambda graph, _: print(graph.code) or graph
        torch.compile(lambda boxes: assign(boxes), backend=show)(torch.zeros(1, 4))
    """
    first = run_python(code)
    assert "digest" in first
    assert run_python(code) == first


@pytest.mark.parametrize(("dynamic", "compiler"), [(True, "inductor"), (None, "aot_eager")])
def test_lists_of_images_with_any_numbers_of_boxes_compile_once(dynamic, compiler):
    torch.compiler.reset()
    counter, rng = CompileCounterWithBackend(compiler), np.random.default_rng(0)

    def step(boxes, labels):
        return assign(boxes, labels).matches, gpubox.match_proposals(boxes, boxes).matches

    compiled = torch.compile(step, backend=counter, fullgraph=True, dynamic=dynamic)
    for counts in rng.integers(0, 5, (40, 3)):
        images = [[torch.tensor(x[i, :n]) for i, n in enumerate(counts)] for x in (BOXES, LABELS)]
        with torch.compiler.set_stance("fail_on_recompile" if counter.frame_count else "default"):
            torch.testing.assert_close(compiled(*images), step(*images))
    assert counter.frame_count
    assert not torch.compiler.config.unbacked_sources


def test_other_numbers_of_boxes_compile_nothing_new():
    # In a new process, so that the first tensors that gpubox meets are traced.
    run_python("""
        import torch, gpubox
        from torch._dynamo.testing import CompileCounter

        points = gpubox.anchors.points((64, 64))
        box = torch.tensor([0.2, 0.2, 0.7, 0.9])
        for assign in gpubox.Assigner(points), gpubox.ATSSAssigner(points):
            for batch_of in (
                lambda counts: box.repeat(2, counts[0], 1),
                lambda counts: [box.repeat(count, 1) for count in counts],
            ):
                torch.compiler.reset()
                counter = CompileCounter()
                options = {"backend": counter, "fullgraph": True, "dynamic": True}
                step = torch.compile(lambda boxes: assign(boxes).matches, **options)
                for boxes in map(batch_of, [(7, 9), (12, 5), (6, 6)]):
                    assert step(boxes).equal(assign(boxes).matches)
                assert counter.frame_count == 1
    """)


def test_inductor_with_gradients_around_the_kernels():
    def step(offsets, boxes):
        targets = assign(boxes)
        errors = (offsets - targets.offsets).square().sum(-1)
        return (errors * gpubox.hard_negative_mining(errors, targets.labels)).sum()

    offsets, boxes = torch.tensor(OFFSETS, requires_grad=True), torch.tensor(BOXES)
    found, expected = (
        torch.autograd.grad(function(offsets, boxes), offsets)
        for function in (whole_graph(step, "inductor"), step)
    )
    torch.testing.assert_close(found, expected)


def test_anchors_may_be_built_or_captured_in_a_compiled_function():
    anchors, offsets = gpubox.anchors.ssd300(), torch.rand(8732, 4)
    scores, no_growth = torch.rand(8732, 2), torch.tensor([1, 1, 0, 0])
    for function in (
        lambda x: gpubox.decode_boxes(x, anchors),
        lambda x: gpubox.decode_boxes(x, gpubox.anchors.ssd300()),
        lambda x: (
            gpubox.decode_boxes(x, gpubox.anchors.ssd300())
            # In pixels, the last bit of an `exp` would be over the bound. `exp(0)` is exact.
            + gpubox.decode_boxes(x * no_growth, gpubox.anchors.ssd300("coco", pixels=True))
        ),
        lambda x: gpubox.decode_boxes(x[:4], gpubox.anchors.from_shapes((8, 8), [4], [[(3, 5)]])),
        lambda x: gpubox.detect(x, scores, anchors, background=False).boxes,
    ):
        torch.testing.assert_close(whole_graph(function)(offsets), function(offsets))


def test_a_setting_may_change_between_compiled_calls():
    step = whole_graph(lambda x, y, ratio: gpubox.hard_negative_mining(x, y > 0.9, ratio))
    losses = torch.tensor(SCORES[..., 0])
    for ratio in 1.5, 2.5, 0.5:
        assert step(losses, losses + 0.4, ratio).equal(
            gpubox.hard_negative_mining(losses, losses > 0.5, ratio)
        )


@pytest.mark.parametrize("name", FIXED_SHAPES)
def test_jit_and_vmap(name):
    function, *arrays = KERNELS[name]
    expected = function(*arrays)
    assert_same(jax.jit(function)(*arrays), expected, jax.Array)
    twice = jax.jit(jax.vmap(function))(*(np.stack([x, x]) for x in arrays))
    assert_same(tuple(part[1] for part in parts(twice)), parts(expected), jax.Array)


def test_grad_takes_targets_for_constants():
    gradient = jax.grad(lambda boxes: assign(boxes).offsets.sum() * boxes.sum())(BOXES)
    np.testing.assert_allclose(gradient, assign(BOXES).offsets.sum(), rtol=1e-4)


def test_jit_with_lists_and_other_backends(backend):
    ours = gpubox.Assigner(assign.anchors, backend=backend)
    images = [BOXES[0, :2], BOXES[1]]
    assert_same(jax.jit(ours)(images), ours(images), jax.Array, 1e-6 * (backend == "portable"))


@pytest.mark.parametrize("name", KERNELS)
def test_tf_function(name):
    function, *arrays = KERNELS[name]
    found = tf.function(function)(*map(tf.constant, arrays))
    # `detect` decodes with TensorFlow's own exponential.
    assert_same(found, function(*arrays), tf.Tensor, 1e-6 * name.startswith("detect"))


def test_modules_may_come_and_go_while_torch_compiles(monkeypatch):
    # As by a finalizer or another thread. A trace that walks `sys.modules` fails on that.
    def add_a_module(*_):
        monkeypatch.setitem(sys.modules, f"added_{len(sys.modules)}", sys)

    whole_graph(assign)(torch.tensor(BOXES))  # So that torch's own imports are done.
    step = whole_graph(assign)
    gc.callbacks.append(add_a_module)
    try:
        found = step(torch.tensor(BOXES))
    finally:
        gc.callbacks.remove(add_a_module)
    assert_same(found, assign(BOXES), torch.Tensor)


def test_bad_input_is_named_when_the_step_runs():
    flipped = BOXES[..., ::-1].copy()
    with pytest.raises(ValueError, match=r"image 0, row 0.*x2 < x1"):
        whole_graph(assign)(torch.tensor(flipped))
    with pytest.raises(Exception, match=r"image 0, row 0.*x2 < x1"):
        jax.block_until_ready(jax.jit(assign)(flipped))
