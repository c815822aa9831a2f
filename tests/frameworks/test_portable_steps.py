"""The portable backend's steps after assignment, in each library, against the kernels."""

import jax
import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox._arrays import library_of
from gpubox._backends import portable
from gpubox._losses._focal import focal_rule
from tests.oracles import losses as oracle
from tests.support.libraries import WAYS, each_array, runner
from tests.support.processes import run_python
from tests.support.strategies import AWKWARD_FLOATS, smooth_boxes

RANDOM = np.random.default_rng(0)
BOXES = smooth_boxes(RANDOM, 4 * 200, 0.05).reshape(4, 200, 4)
SCORES = RANDOM.random((4, 200, 4), "f4").round(2) ** np.float32([1, 2, 9, 99])[:, None, None]
SCORES[0, ::7, 1], SCORES[1, ::9, 2], BOXES[1, ::11, 0] = np.nan, np.inf, np.nan
AWKWARD = np.where(SCORES[0, :, 0] < 0.3, RANDOM.choice(AWKWARD_FLOATS, 200), SCORES[..., 3])
AWKWARD = AWKWARD.astype("f4")
LOGITS, OFFSETS, TARGETS, QUALITY = oracle.scene((4, 200, 6))
LABELS, SEED = TARGETS.labels, np.array(-77, "i4")
DETECT = {"background": "last", "iou_threshold": 0.25, "top_k": 150, "max_detections": 140}
FOCAL = focal_rule(0.25, 2.0)


def nms_by_the_kernels(boxes, scores, labels):
    kept = gpubox.nms(boxes, scores, 0.25, labels=labels)
    return np.pad(kept, (0, len(boxes) - len(kept))).astype("i4"), np.int32(len(kept))


def focal(library, logits, labels, quality):
    return (library.xp.sum(portable.focal_loss(library, FOCAL, logits, labels, quality)),)


def multibox(library, logits, offsets, labels, wanted):
    sums = portable.multibox_loss(library, 3.0, 0, 1.0, logits, offsets, labels, wanted)
    return (portable.per_positive(library, library.xp.sum(sums), labels),)


# Each step as a function of a library, its arguments, and the results that it must give.
STEPS = {
    "detect": (
        lambda _, *outputs: gpubox.detect(*outputs, backend="portable", **DETECT),
        (BOXES, SCORES),
        lambda *outputs: gpubox.detect(*outputs, **DETECT),
    ),
    "nms": (
        lambda library, *given: portable.nms(library, *given, 0.25),
        (BOXES[0], AWKWARD[0], LABELS[0]),
        nms_by_the_kernels,
    ),
    "mine": (
        lambda library, *given: (portable.mine(library, *given, 2.9999999, 4),),
        (AWKWARD, LABELS),
        lambda *given: (gpubox.hard_negative_mining(*given, 2.9999999, min_negatives=4),),
    ),
    "sample": (
        lambda library, labels, seed: (portable.sample(library, labels, 32, 8, seed),),
        (LABELS, SEED),
        lambda labels, seed: (gpubox.sample_balanced(labels, 32, 0.25, seed=seed),),
    ),
    "iou": (
        lambda library, *boxes: (portable.iou(library, *boxes, "iou"),),
        (BOXES[[0, 2, 3, 0], :9], BOXES[[2, 3, 0, 0]]),
        lambda *boxes: (gpubox.box_iou(*boxes),),
    ),
    "focal": (
        focal,
        (LOGITS, LABELS, QUALITY),
        lambda logits, labels, quality: oracle.focal(logits, labels, quality=quality),
    ),
    "multibox": (
        multibox,
        (LOGITS, OFFSETS, LABELS, TARGETS.offsets),
        lambda logits, offsets, *_: oracle.multibox(logits, offsets, TARGETS),
    ),
}
LOSSES = ["focal", "multibox"]
each_step = pytest.mark.parametrize("step", STEPS)


def own(step):
    return lambda *arrays: STEPS[step][0](library_of(arrays[0]), *arrays)


def check(step, found, arrays=None):
    """A loss may come with its gradients."""
    expected = STEPS[step][2](*(arrays or STEPS[step][1]))
    for part, wanted in zip(found, expected, strict=step not in LOSSES):
        if step in LOSSES:
            assert_allclose(part, wanted, rtol=2e-5, atol=1e-6)
        else:
            assert_array_equal(np.asarray(part), wanted, strict=True)


@each_step
@pytest.mark.parametrize("way", WAYS)
def test_every_way(way, step):
    function, arrays, _ = STEPS[step]
    check(step, runner(way, function, [min(x.ndim, 1) for x in arrays])(*arrays))


@pytest.mark.parametrize("step", ["detect", "nms", "mine", "sample"])
@pytest.mark.parametrize("count", [0, 200])
def test_a_graph_that_does_not_know_the_number_of_anchors(step, count):
    function, arrays, _ = STEPS[step]
    axes = 1 if step == "nms" else 2
    arrays = [x.take(range(count), axes - 1) if x.ndim else x for x in arrays]
    free = [min(x.ndim, axes) for x in arrays]
    check(step, runner("tf.function", function, free)(*arrays), arrays)


@pytest.mark.parametrize("way", ["numpy", "torch", "tensorflow"])
@pytest.mark.parametrize("seed", [2**64 - 5, np.int64(-(2**40) - 3), np.uint32(2**32 - 1)], ids=str)
def test_all_bits_of_a_seed_count(way, seed):
    def sample(library, labels, *given):
        return portable.sample(library, labels, 32, 8, *(given or [seed]))

    found = runner(way, sample)(LABELS, *([] if type(seed) is int else [np.array(seed)]))
    assert_array_equal(found, gpubox.sample_balanced(LABELS, 32, 0.25, seed=seed))


@pytest.mark.parametrize("step", [step for step in STEPS if step not in LOSSES])
@pytest.mark.parametrize(
    ("vmap", "convert"), [(jax.vmap, jax.numpy.array), (torch.vmap, torch.tensor)]
)
def test_vmap(step, vmap, convert):
    arrays = STEPS[step][1]
    others = [np.flip(x, range(min(x.ndim, 1))).copy() for x in arrays]
    found = vmap(own(step))(*(convert(np.stack(pair)) for pair in zip(arrays, others, strict=True)))
    check(step, [part[0] for part in found])
    check(step, [part[1] for part in found], others)


@pytest.mark.parametrize("step", LOSSES)
def test_torch_func_grad(step):
    tensors = each_array(torch.tensor, STEPS[step][1])
    gradient, loss = torch.func.grad_and_value(lambda *xs: own(step)(*xs)[0])(*tensors)
    check(step, (loss, gradient))


@each_step
@pytest.mark.usefixtures("lazy_device")
@pytest.mark.parametrize("device", ["lazy", "meta"])
def test_results_stay_on_the_device(step, device):
    tensors = [torch.tensor(x).to(device) for x in STEPS[step][1]]
    found = own(step)(tensors[0].requires_grad_(step in LOSSES), *tensors[1:])
    if step in LOSSES:
        found[0].backward()
        found = found[0], tensors[0].grad
    assert {part.device.type for part in found} == {device}
    if device == "lazy":
        check(step, [part.detach().cpu() for part in found])
    else:
        expected = STEPS[step][2](*STEPS[step][1])[: len(found)]
        assert [part.shape for part in found] == [part.shape for part in expected]


@pytest.mark.parametrize("step", [step for step in STEPS if step != "detect"])
def test_jax_export_with_a_symbolic_batch(step):
    arrays = STEPS[step][1]
    shapes = jax.export.symbolic_args_specs(arrays, ["b, ..." if x.ndim else "" for x in arrays])
    check(step, jax.export.export(jax.jit(own(step)))(*shapes).call(*arrays))


@pytest.mark.parametrize("step", [step for step in STEPS if step != "detect"])
def test_onnx_with_a_free_batch(step):
    class Model(torch.nn.Module):
        def forward(self, arrays):
            return own(step)(*arrays)

    arrays = STEPS[step][1]
    example = [torch.tensor(x[:3] if x.ndim else x) for x in arrays]
    shapes = [{0: torch.export.Dim.DYNAMIC} if x.ndim else None for x in arrays]
    program = torch.onnx.export(Model().eval(), (example,), dynamic_shapes=[shapes])
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    names = [given.name for given in session.get_inputs()]
    check(step, session.run(None, dict(zip(names, arrays, strict=True))))


def test_no_device_gathers_a_sharded_batch():
    code = """
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        from tests.frameworks.test_portable_steps import STEPS, check, own

        sharding = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))
        for step in STEPS.keys() - {"nms"}:
            arrays = [jax.device_put(x, sharding) if x.ndim else x for x in STEPS[step][1]]
            compiled = jax.jit(own(step)).lower(*arrays).compile()
            assert "all-gather" not in compiled.as_text(), step
            check(step, compiled(*arrays))
    """
    run_python(code, JAX_NUM_CPU_DEVICES="2")
