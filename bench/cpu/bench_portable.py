"""The portable assigners under `jax.jit`, beside the encoders of KerasCV and KerasHub."""

from functools import cache
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox

from .. import scenes, workloads
from ..peers import keras_encoders

SIDE, CLASSES, ROWS = 640, 80, 128
LAYOUT = scenes.Layout(SIDE, scale=4)
POINTS = gpubox.anchors.points((SIDE, SIDE), scale=LAYOUT.scale, pixels=True)


def full(images):
    rng = np.random.default_rng(0)
    return [workloads.boxes(rng, ROWS) for _ in range(images)]


CASES = {"COCO-like boxes": scenes.coco_like, "mosaics": scenes.mosaics, "no padding": full}


@cache
def arrays_of(case):
    """Boxes and labels padded to one length, predicted boxes, and probabilities."""
    boxes, labels = scenes.truth(CASES[case](16), SIDE, CLASSES)[:2]
    padding = (0, 0), (0, ROWS - labels.shape[1])
    scene = scenes.Scene(np.pad(boxes, (*padding, (0, 0))), np.pad(labels, padding).astype("i4"))
    scene = scenes.with_point_predictions(scene, LAYOUT, CLASSES, trained=True)
    return *scene[:3], scenes.sigmoid(scene.logits)


@pytest.fixture
def measure_compiled(benchmark, measure):
    """Gives the function's results. Its memory is what XLA sets aside for temporaries."""

    def run(row, contender, function, arrays):
        arrays = [jnp.asarray(array) for array in arrays]
        compiled = jax.jit(function).lower(*arrays).compile()
        benchmark.extra_info["peak_mb"] = compiled.memory_analysis().temp_size_in_bytes / 1e6
        measure(row, contender, lambda *own: jax.block_until_ready(compiled(*own)), [arrays])
        return jax.device_get(compiled(*arrays))

    return run


def require_peer(package):
    if not find_spec(package) or pytest.importorskip("keras").backend.backend() != "jax":
        pytest.skip(f"needs {package}, and KERAS_BACKEND=jax")


@pytest.mark.parametrize("contender", ["gpubox", "KerasCV"])
@pytest.mark.parametrize("case", CASES)
def test_task_aligned(measure_compiled, case, contender):
    row = f"task-aligned under XLA, 16 x 8,400 points, {ROWS} rows, {case}"
    assign, arrays = gpubox.TaskAlignedAssigner(POINTS), arrays_of(case)
    ours, wanted = gpubox.TaskAlignedAssigner(POINTS, backend="portable"), assign(*arrays)
    if contender == "gpubox":
        assert_array_equal(measure_compiled(row, contender, ours, arrays)[2], wanted.matches)
    else:
        require_peer("keras_cv")
        peer = keras_encoders.keras_cv_task_aligned(LAYOUT.points()[0], CLASSES)
        soft = measure_compiled(row, contender, peer, arrays)[1]
        # It grows no small box, and gives a contested point to one of its claimers.
        assert (soft.argmax(axis=-1) + 1 == wanted.labels)[wanted.quality > 0.1].mean() > 0.8


@pytest.mark.parametrize("contender", ["gpubox", "KerasHub"])
@pytest.mark.parametrize("force", [None, "bipartite"])
@pytest.mark.parametrize("case", CASES)
def test_max_iou(measure_compiled, case, force, contender):
    row = f"max-IoU under XLA, force={force}, 16 x 8,400 anchors, {ROWS} rows, {case}"
    settings, arrays = {"inclusive": True, "ignore_from": 0.4, "force": force}, arrays_of(case)[:2]
    ours = gpubox.Assigner(POINTS, backend="portable", **settings)
    wanted = gpubox.Assigner(POINTS, **settings)(*arrays)
    if contender == "gpubox":
        assert_array_equal(measure_compiled(row, contender, ours, arrays)[2], wanted.matches)
    else:
        require_peer("keras_hub")
        peer = keras_encoders.keras_hub_max_iou(LAYOUT.anchors(), SIDE)
        classes = measure_compiled(row, contender, peer, arrays)[1]
        assert (classes + 1 == wanted.labels).mean() > 0.99  # It forces no match.
