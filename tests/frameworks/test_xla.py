"""Default calls where no kernel can run: under XLA, in saved graphs, and on other devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch

import gpubox
import gpubox.keras
from tests.frameworks.calls import assert_same, parts
from tests.support.point_rules import RULES, scene_for
from tests.support.processes import run_python

POINTS = gpubox.anchors.points((64, 96), scale=4)
_scene = scene_for(
    np.random.default_rng(0), gpubox.anchors.points((64, 96), scale=4, pixels=True), 5
)
BOXES, PREDICTED = (x / np.float32([96, 64, 96, 64]) for x in (_scene.boxes, _scene.predicted))
BOXES[:, 3] = 0.1, 0.1, 0.5, 0.6
LABELS, SCORES = _scene.labels.astype("i4"), _scene.scores
ARRAYS = BOXES, LABELS, PREDICTED, SCORES
ASSIGN = gpubox.Assigner(POINTS)


def calling(assigner, count):
    return lambda *arrays: assigner(*arrays[:count])


CALLS = {
    "max-IoU": calling(ASSIGN, 2),
    **{
        name: calling(rule.kind(POINTS), 2 + min(rule.prediction_count, 2))
        for name, rule in RULES.items()
    },
    "Hungarian": gpubox.HungarianAssigner(),
    "proposals": lambda b, n, p, s: gpubox.match_proposals(
        gpubox.box_convert(abs(p) / 2, "xywh", "xyxy"), b, n
    ),
    "detect": lambda b, n, p, s: gpubox.detect(p, s, background=False, max_detections=20),
    "nms": lambda b, n, p, s: gpubox.nms(b[0], s[0, :5, 0], 0.1),
    "sampling": lambda b, n, p, s: gpubox.sample_balanced(n - 2, 3, seed=n[0, 0]),
}
ASSIGNERS = list(CALLS)[:7]


def under_xla(function):
    compiled = tf.function(function, jit_compile=True)
    return lambda *arrays: compiled(*map(tf.constant, arrays))


@pytest.mark.parametrize("name", CALLS)
def test_under_xla_with_good_input_and_with_bad(name):
    compiled = under_xla(CALLS[name])
    assert_same(compiled(*ARRAYS), CALLS[name](*ARRAYS), tf.Tensor, 1e-5)
    if name not in ASSIGNERS:
        return
    for spoiled in (BOXES, LABELS * 0), (BOXES * 96, LABELS), (BOXES[..., ::-1], LABELS):
        targets = compiled(*spoiled, PREDICTED, SCORES)
        assert np.isnan(targets[1]).all()
        assert np.isnan(under_xla(gpubox.focal_loss)(SCORES, targets.labels))


def test_poison_reaches_every_loss_and_slips_poison_too():
    own = gpubox.Assigner(POINTS, backend="portable")
    targets = jax.jit(own)(BOXES, LABELS, valid_size=np.float32([[1, 1], [1.5, 0.7]]))
    y_true, y_pred = np.asarray(gpubox.keras.pack(targets)), np.zeros((2, len(POINTS), 8), "f4")
    for loss in gpubox.keras.MultiboxLoss(), gpubox.keras.FocalLoss():
        assert np.isnan(under_xla(loss)(y_true, y_pred))
    with pytest.raises(ValueError, match="has no column"):
        gpubox.focal_loss(SCORES, targets.labels)

    step = jax.jit(gpubox.TaskAlignedAssigner(POINTS, backend="portable"))
    exact = np.stack([POINTS.boxes] * 2)
    assert np.isfinite(step(BOXES, LABELS, exact * np.nan, SCORES).quality).all()
    for predicted, scores in (
        (gpubox.box_convert(exact, "xyxy", "cxcywh"), SCORES),
        (exact, SCORES - 1),
    ):
        assert np.isnan(step(BOXES, LABELS, predicted, scores).quality).all()
    unchecked = gpubox.Assigner(POINTS, backend="portable", check=False)
    assert not jax.jit(unchecked)(BOXES, LABELS * 0).labels.any()


def test_detect_in_a_graph_gives_no_plausible_detections_for_wrong_scores():
    step = tf.function(gpubox.detect)
    softmax = SCORES / SCORES.sum(-1, keepdims=True)
    assert (step(tf.constant(PREDICTED), softmax[..., ::-1].copy()).counts.numpy() > 0).all()
    for scores in SCORES, np.log(softmax):
        found = step(tf.constant(PREDICTED), scores)
        assert found.counts.numpy().tolist() == [-1, -1]
        assert np.isnan(found.scores).all()


def test_detect_in_a_graph_of_unknown_length():
    signature = [tf.TensorSpec((None, None, 4)), tf.TensorSpec((None, None, 3))]
    step = tf.function(lambda *arrays: gpubox.detect(*arrays).counts, signature)
    boxes, sure = np.float32(POINTS.boxes[None, :100]), np.float32([[[0.05, 0.05, 0.9]] * 100])
    for count in 0, 3, 31:
        few = boxes[:, :count], sure[:, :count]
        assert step(*few).numpy() == gpubox.detect(*few).counts
    assert step(boxes[:, :32], sure[:, :32]).numpy() == -1  # These say "no object".
    wrong = sure[..., ::-1].copy()
    wrong[0, -1, 1] = 7
    assert step(boxes, wrong).numpy() == -1


@pytest.mark.parametrize("name", ["Hungarian", "detect"])
def test_no_predictions_under_xla(name):
    arrays = BOXES, LABELS, PREDICTED[:, :0], SCORES[:, :0]
    assert_same(under_xla(CALLS[name])(*arrays), CALLS[name](*arrays), tf.Tensor)


def test_tracers_beside_plain_arrays():
    boxes, labels, predicted, scores = map(jnp.asarray, ARRAYS)
    assign = gpubox.HungarianAssigner(backend="portable")
    expected = gpubox.HungarianAssigner()(*ARRAYS)
    for step in (
        jax.jit(lambda own: assign(boxes, labels, predicted, own)),
        jax.jit(lambda _: assign(boxes, labels, predicted, scores)),
    ):
        assert_same(step(scores), expected, jax.Array, 1e-5)

    targets = jnp.asarray(expected.labels)

    def loss(logits, backend):
        quality = jax.lax.stop_gradient(logits[..., 0])
        return gpubox.focal_loss(logits, targets, quality=quality, backend=backend)

    gradient = jax.grad(loss)(scores, None)
    for run in jax.grad(loss), jax.jit(jax.grad(loss), static_argnums=1):
        np.testing.assert_allclose(run(scores, "portable"), gradient, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("form", ["lists", "ragged", "one image"])
def test_every_form_of_a_batch_under_xla(form):
    images = [BOXES[0, :2], BOXES[1]], [LABELS[0, :2], LABELS[1]]
    given = tf.nest.map_structure(tf.constant, images)
    if form == "one image":
        images = BOXES[1], LABELS[1]
        given = tuple(map(tf.constant, images))
    if form == "ragged":
        given = [tf.RaggedTensor.from_row_lengths(np.concatenate(x), [2, 5]) for x in images]
    found = tf.function(ASSIGN, jit_compile=form != "ragged")(*given)
    if form == "ragged":  # XLA itself has no ragged tensors.
        found = tf.function(gpubox.Assigner(POINTS, backend="portable"))(*given)
    assert_same(found, ASSIGN(*images), tf.Tensor, 1e-5)


def op_types(function, *arrays):
    graph = tf.function(function).get_concrete_function(*map(tf.constant, arrays)).graph
    return {op.type for op in graph.get_operations()}


@pytest.mark.parametrize("name", CALLS)
def test_a_plain_graph_calls_the_kernels_for_training_and_not_for_shipping(name):
    calls_back = "PyFuncStateless" in op_types(CALLS[name], *ARRAYS)
    assert calls_back == (name not in ("detect", "nms"))


def test_a_snapshot_is_never_stale_and_is_used_again(tmp_path):
    code = """
        import sys, numpy as np, tensorflow as tf, gpubox
        boxes = np.float32([[[0.1, 0.1, 0.4, 0.5]]])
        for shape, threshold in {}:
            assign = gpubox.Assigner(gpubox.anchors.points(shape, scale=3), threshold=threshold)
            data = tf.data.Dataset.from_tensors(boxes).map(assign).snapshot({!r})
            assert (list(data)[0].matches.numpy() == assign(boxes).matches).all()
    """
    for settings in [((64, 96), 0.5)], [((64, 96), 0.1)], [((96, 64), 0.5)], [((64, 96), 0.5)]:
        run_python(code.format(settings, str(tmp_path)))
    assert len(list(tmp_path.iterdir())) == 3


def test_saving_a_kernel_is_refused_and_the_advice_works(tmp_path):
    def save(assign):
        module, inner = tf.Module(), tf.function(assign)
        module.run = tf.function(lambda x: inner(x).matches, [tf.TensorSpec((None, None, 4))])
        module.run(BOXES)  # Traced before anyone speaks of saving.
        tf.saved_model.save(module, str(tmp_path))

    with pytest.raises(ValueError, match='backend="portable"'):
        save(ASSIGN)
    save(gpubox.Assigner(POINTS, backend="portable"))
    assert_same(tf.saved_model.load(str(tmp_path)).run(BOXES), ASSIGN(BOXES).matches, tf.Tensor)


def test_a_graph_never_runs_another_callback():
    graphs = [
        tf.function(lambda x, own=own: own(x).matches).get_concrete_function(tf.constant(BOXES))
        for own in (ASSIGN, gpubox.Assigner(POINTS, threshold=0.1))
    ]
    definitions = [each.graph.as_graph_def() for each in graphs]
    mine, other = (next(n for n in d.node if "PyFunc" in n.op) for d in definitions)
    mine.attr["token"].s = other.attr[
        "token"
    ].s  # As in a process that has numbered them otherwise.
    names = {"input_map": {"x:0": BOXES}, "return_elements": [graphs[0].outputs[0].name]}
    with pytest.raises(tf.errors.OpError, match="another process"):
        tf.function(lambda: tf.graph_util.import_graph_def(definitions[0], **names))()


def test_jax_export_with_static_shapes_gets_advice():
    with pytest.raises(ValueError, match='backend="portable"'):
        jax.export.export(jax.jit(CALLS["detect"]))(*ARRAYS)
    own = gpubox.Assigner(POINTS, backend="portable")
    exported = jax.export.export(jax.jit(lambda boxes: own(boxes).matches))(BOXES)
    found = jax.export.deserialize(exported.serialize()).call(BOXES)
    assert_same(found, ASSIGN(BOXES).matches, jax.Array)


def check_sharded_defaults():
    mesh = jax.sharding.Mesh(jax.devices(), "images")
    by_image = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("images"))
    shards = jax.device_put(ARRAYS, by_image)
    for name in "max-IoU", "task-aligned", "detect":
        compiled = jax.jit(CALLS[name]).lower(*shards).compile()
        assert "all-gather" not in compiled.as_text(), name
        for found in compiled(*shards), CALLS[name](*shards):
            assert all(part.sharding.is_equivalent_to(by_image, part.ndim) for part in found)
            assert_same(found, CALLS[name](*ARRAYS), jax.Array, 1e-5)


def test_a_sharded_batch_stays_sharded_by_default():
    run_python(
        "import jax; jax.config.update('jax_num_cpu_devices', 2)\n"
        "from tests.frameworks.test_xla import check_sharded_defaults; check_sharded_defaults()"
    )


@pytest.mark.parametrize("name", CALLS)
def test_another_accelerator_keeps_its_results(name, lazy_device):
    found = parts(CALLS[name](*(torch.tensor(x).to(lazy_device) for x in ARRAYS)))
    assert {part.device.type for part in found} == {lazy_device}
    on_host = tuple(part.cpu() for part in found)
    assert_same(on_host, parts(CALLS[name](*ARRAYS)), torch.Tensor, 1e-5)


def test_another_accelerator_refuses_bad_input_and_has_gradients(lazy_device):
    boxes, logits = torch.tensor(BOXES).to(lazy_device), torch.tensor(SCORES)
    with pytest.raises(ValueError, match=r"image 0, row \d.*0 is background"):
        ASSIGN(boxes, LABELS * 0)
    gradients = []
    for device in lazy_device, "cpu":
        own, targets = logits.detach().to(device).requires_grad_(), ASSIGN(boxes.to(device))
        loss = gpubox.focal_loss(own, targets.labels) + gpubox.multibox_loss(
            own, targets.offsets, targets
        )
        loss.backward()
        gradients.append(own.grad.cpu())
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "nms"])
def test_the_meta_device_gives_shapes(name):
    found = parts(CALLS[name](*(torch.tensor(x, device="meta") for x in ARRAYS)))
    assert [(x.shape, x.is_meta) for x in found] == [
        (x.shape, True) for x in parts(CALLS[name](*ARRAYS))
    ]


@pytest.mark.parametrize("is_rocm", [False, True])
def test_a_cuda_torch_without_cupy_uses_its_own_ops(monkeypatch, is_rocm):
    monkeypatch.setattr("gpubox._dispatch.route.can_run", lambda _: is_rocm)
    monkeypatch.setattr(torch.version, "hip", "7.0" if is_rocm else None)
    for name, value in {"is_cuda": True, "is_cpu": False, "get_device": lambda _: 0}.items():
        monkeypatch.setattr(torch.Tensor, name, value, raising=False)
    found = ASSIGN(torch.tensor(BOXES), torch.tensor(LABELS))
    logits = torch.tensor(SCORES, requires_grad=True)
    gpubox.focal_loss(logits, found.labels).backward()
    monkeypatch.undo()
    assert_same(found, ASSIGN(BOXES, LABELS), torch.Tensor, 1e-5)
    assert logits.grad.any()


@pytest.mark.parametrize("keras_backend", ["tensorflow", "jax", "torch"])
def test_keras_layers_build_for_any_batch_and_fit_compiled(keras_backend):
    run_python(
        "from tests.frameworks.workers.keras_layers import main; main()",
        KERAS_BACKEND=keras_backend,
    )
