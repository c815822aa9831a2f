"""A model that ends in `detect` runs in a fresh process without gpubox, at any batch size."""

import textwrap

import jax
import numpy as np
import pytest
import tensorflow as tf
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from tests.support.processes import run_python
from tests.support.strategies import smooth_boxes

RANDOM = np.random.default_rng(0)
ANCHORS = smooth_boxes(RANDOM, 300, 0.1)
SHARED = {"variances": (0.1, 0.1, 0.2, 0.2), "background": True, "score_threshold": 0.2}
# Two calls in one model, so that neither may run with the other's settings.
SETTINGS = [
    SHARED | {"iou_threshold": 0.6, "max_detections": 150},
    SHARED | {"iou_threshold": 0.2, "top_k": 140, "clip": (1.0, 1.0)},
]
# Offsets and twice the scores, with many ties. Of the images, one is empty and one has accidents.
FEATURES = np.dstack([RANDOM.normal(size=(5, 300, 4)), RANDOM.random((5, 300, 5)).round(2) * 2])
FEATURES = FEATURES.astype("f4")
FEATURES[1] = 0
FEATURES[2].flat[::23] = np.resize([np.nan, np.inf, -np.inf], 118)
BATCHES = [1, 5]


def model(features):
    offsets, scores = features[..., :4], features[..., 4:] * 0.5
    return [part for own in SETTINGS for part in gpubox.detect(offsets, scores, ANCHORS, **own)]


def check_in_a_fresh_process(folder, loader):
    """`loader` is code that defines `run(features)` from the file or folder `model`."""
    np.save(folder / "features.npy", FEATURES)
    run_python(f"""
import os, sys
import numpy as np

sys.modules["gpubox"] = None
os.chdir({str(folder)!r})
{textwrap.dedent(loader)}
for size in {BATCHES}:
    np.savez(str(size), *run(np.load("features.npy")[:size]))
""")
    expected = model(FEATURES)
    assert expected[3].tolist() == [150, 0, 150, 150, 150]
    assert 0 < expected[7].max() < 200
    for size in BATCHES:
        with np.load(folder / f"{size}.npz") as found:
            for index, (part, wanted) in enumerate(zip(found.values(), expected, strict=True)):
                if index % 4:
                    assert_array_equal(part, wanted[:size], strict=True)
                else:
                    assert_allclose(part, wanted[:size], atol=1e-6, strict=True)


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("saved"), tf.Module()
    signature = [tf.TensorSpec((None, *FEATURES.shape[1:]), name="features")]
    module.run = tf.function(lambda x: model(x), signature, autograph=False)
    tf.saved_model.save(module, str(folder / "model"), signatures=module.run)
    return folder


def test_saved_model(saved_model):
    loader = """
        import tensorflow as tf

        module = tf.saved_model.load("model")
        run = module.run
    """
    check_in_a_fresh_process(saved_model, loader)


def test_litert(saved_model, tmp_path):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model / "model"))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    (tmp_path / "model").write_bytes(converter.convert())
    loader = """
        sys.modules["tensorflow"] = None
        from ai_edge_litert.interpreter import Interpreter

        runner = Interpreter("model").get_signature_runner()
        run = lambda features: [part for _, part in sorted(runner(features=features).items())]
    """
    check_in_a_fresh_process(tmp_path, loader)


def test_jax_export(tmp_path):
    shape = jax.export.symbolic_shape("batch, _, _", like=FEATURES.shape)
    exported = jax.export.export(jax.jit(model))(jax.ShapeDtypeStruct(shape, np.float32))
    (tmp_path / "model").write_bytes(exported.serialize())
    loader = """
        import jax

        run = jax.export.deserialize(open("model", "rb").read()).call
    """
    check_in_a_fresh_process(tmp_path, loader)


def test_onnx_runtime(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, features):
            return model(features)

    example = (torch.tensor(FEATURES[:2]),)
    torch.onnx.export(Model().eval(), example, tmp_path / "model", dynamic_shapes=[{0: "batch"}])
    loader = """
        sys.modules["torch"] = None
        import onnxruntime

        session = onnxruntime.InferenceSession("model")
        run = lambda features: session.run(None, {"features": features})
    """
    check_in_a_fresh_process(tmp_path, loader)
