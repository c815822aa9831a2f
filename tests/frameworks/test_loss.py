"""`pack` and the Keras losses."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import gpubox
from gpubox.tf import FocalLoss, MultiboxLoss, pack
from tests.frameworks.calls import ANCHORS, BOXES, FRAMEWORKS, LABELS, TARGETS, assign
from tests.frameworks.reference_loss import multibox
from tests.oracles import losses as oracle_losses
from tests.support.processes import ROOT, run_python

Y_PRED = np.random.default_rng(0).normal(size=(3, len(ANCHORS), 8)).astype("f4")
MODES = {
    "eager": lambda function: function,
    "graph": tf.function,
    "xla": tf.function(jit_compile=True),
    "unknown shapes": tf.function(input_signature=[tf.TensorSpec(None)] * 2),
}


def value_and_gradient(loss, mode, targets, y_pred):
    def both(y_true, y_pred):
        with tf.GradientTape() as tape:
            tape.watch(y_pred)
            value = loss(y_true, y_pred)
        return value, tape.gradient(value, y_pred)

    return [part.numpy() for part in MODES[mode](both)(pack(targets), tf.constant(y_pred))]


def build_model():
    return keras.Sequential([keras.Input(Y_PRED.shape[1:]), keras.layers.Dense(8)])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_pack(framework):
    packed = pack(gpubox.Targets(*map(framework.tensor, TARGETS)))
    assert packed.dtype == tf.float32
    np.testing.assert_array_equal(packed[..., :4], TARGETS.offsets)
    np.testing.assert_array_equal(packed[..., 4], TARGETS.labels)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("boxes", [BOXES, BOXES * 0], ids=["boxes", "no boxes"])
@pytest.mark.parametrize("settings", [(), (1.5, 6, 0.25)])
def test_value_and_gradient(mode, boxes, settings):
    targets = assign(boxes, LABELS)
    found = value_and_gradient(MultiboxLoss(*settings), mode, targets, Y_PRED)
    for part, expected in zip(found, multibox(targets, Y_PRED, *settings), strict=True):
        np.testing.assert_allclose(part, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("mode", ["graph", "xla"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_outputs_are_widened(mode, dtype):
    y_pred = Y_PRED.astype(dtype)
    value, gradient = value_and_gradient(MultiboxLoss(), mode, TARGETS, y_pred)
    expected, expected_gradient = multibox(TARGETS, y_pred)
    assert value.dtype == np.float32
    assert value == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(gradient.astype("f4"), expected_gradient, rtol=1e-2, atol=1e-6)


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_a_diverged_background_anchor_shows(mode):
    y_pred = Y_PRED.copy()
    y_pred[0, np.flatnonzero(TARGETS.labels[0] == 0)[-1], 5] = np.nan
    assert np.isnan(value_and_gradient(MultiboxLoss(), mode, TARGETS, y_pred)[0])


def test_sample_weights_weigh_images():
    first = gpubox.Targets(*(part[:1] for part in TARGETS))
    share = (first.labels > 0).sum() / (TARGETS.labels > 0).sum()
    found = MultiboxLoss()(pack(TARGETS), Y_PRED, sample_weight=np.array([2.0, 0, 0]))
    assert float(found) == pytest.approx(2 * share * multibox(first, Y_PRED[:1])[0], rel=1e-5)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_fit(request, jit_compile, policy):
    keras.mixed_precision.set_global_policy(policy)
    request.addfinalizer(lambda: keras.mixed_precision.set_global_policy("float32"))
    keras.utils.set_random_seed(0)
    model = build_model()
    model.compile(keras.optimizers.SGD(0.1), MultiboxLoss(), jit_compile=jit_compile)
    expected, _ = multibox(TARGETS, model(Y_PRED).numpy())

    dataset = tf.data.Dataset.from_tensors((Y_PRED, BOXES, LABELS))
    dataset = dataset.map(lambda x, boxes, labels: (x, pack(assign(boxes, labels))))
    losses = model.fit(dataset, epochs=5, shuffle=False, verbose=0).history["loss"]
    assert losses[0] == pytest.approx(expected, rel=1e-5 if policy == "float32" else 1e-2)
    assert losses[-1] < losses[0]


def test_it_saves_and_loads_with_the_model(tmp_path):
    model = build_model()
    model.compile("sgd", MultiboxLoss(2, 5, alpha=0.5, name="ssd"))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.loss.get_config() == model.loss.get_config()
    expected, _ = multibox(TARGETS, model(Y_PRED).numpy(), 2, 5, 0.5)
    assert loaded.evaluate(Y_PRED, pack(TARGETS), verbose=0) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "message"),
    [
        (TARGETS, Y_PRED, r"gpubox\.tf\.pack"),
        (TARGETS.offsets, Y_PRED, r"gpubox\.tf\.pack"),
        (pack(TARGETS), Y_PRED[:, 1:], r"\(B, A, 4 \+ C\)"),
        (pack(TARGETS), Y_PRED[..., :5], "at least one class"),
        (pack(TARGETS), [Y_PRED[..., :4], Y_PRED[..., 4:]], "one tensor"),
    ],
)
def test_wrong_shapes(y_true, y_pred, message):
    with pytest.raises(ValueError, match=message):
        MultiboxLoss()(y_true, y_pred)


def test_a_label_without_a_logit_is_never_silent():
    with pytest.raises(tf.errors.InvalidArgumentError, match="label value of 3"):
        value_and_gradient(MultiboxLoss(), "graph", TARGETS, Y_PRED[..., :7])
    assert np.isnan(value_and_gradient(MultiboxLoss(), "xla", TARGETS, Y_PRED[..., :7])[0])


def test_bad_arguments():
    with pytest.raises(ValueError, match="alpha"):
        MultiboxLoss(alpha=-1)
    with pytest.raises(TypeError, match="Targets"):
        pack(TARGETS.labels)


@pytest.mark.parametrize("mode", MODES)
def test_focal_loss(mode):
    loss = FocalLoss.from_config(FocalLoss(0.4, 1.5, box_weight=2).get_config())
    value, gradient = value_and_gradient(loss, mode, TARGETS, Y_PRED)
    classes, of_logits = oracle_losses.focal(Y_PRED[..., 4:], TARGETS.labels, 0.4, 1.5)
    (with_boxes, of_offsets), (without, _) = (multibox(TARGETS, Y_PRED, 0, 0, w) for w in (2, 0))
    positives = (TARGETS.labels > 0).sum()
    assert value == pytest.approx(classes / positives + with_boxes - without, rel=1e-5)
    expected = np.concatenate([of_offsets[..., :4], of_logits / positives], -1)
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_pack_for_any_backend_stays_in_its_library(framework):
    targets = gpubox.Targets(*map(framework.tensor, TARGETS))
    packed = gpubox.keras.pack(targets)
    assert type(packed) is type(targets.offsets)
    np.testing.assert_array_equal(packed, gpubox.keras.pack(TARGETS), strict=True)


SAVED = ROOT / "tests/frameworks/saved"


def test_a_model_that_0_1_0_saved_gives_the_loss_that_it_gave():
    model = keras.saving.load_model(SAVED / "model_0.1.0.keras")
    settings = {"name": "ssd", "num_negatives_per_positive": 2, "min_negatives": 5, "alpha": 0.5}
    assert type(model.loss) is MultiboxLoss
    assert model.loss.get_config().items() >= settings.items()
    with np.load(SAVED / "batch_0.1.0.npz") as stored:
        found = model.evaluate(stored["x"], stored["y_true"], verbose=0)
        assert found == pytest.approx(stored["loss"], rel=1e-6)


@pytest.mark.parametrize("name", ["jax", "torch"])
def test_the_other_backends_train_without_tensorflow(name):
    run_python(
        f"""
        import sys
        sys.modules["tensorflow"] = None
        import keras, numpy as np, gpubox.keras
        from tests.oracles.losses import focal

        model = keras.saving.load_model({str(SAVED / "model_0.1.0.keras")!r})
        x, y_true, stored = np.load({str(SAVED / "batch_0.1.0.npz")!r}).values()
        np.testing.assert_allclose(model.evaluate(x, y_true, verbose=0), stored, 1e-6)

        labels = y_true[..., 4].astype(int)
        for loss in model.loss, gpubox.keras.FocalLoss(box_weight=0):
            model.compile(keras.optimizers.SGD(0.1), loss)
            logits = model.predict(x, verbose=0)[..., 4:]
            losses = model.fit(x, y_true, epochs=3, verbose=0).history["loss"]
            assert losses[0] > losses[1] > losses[2]
        np.testing.assert_allclose(losses[0], focal(logits, labels)[0] / (labels > 0).sum(), 1e-5)
        """,
        KERAS_BACKEND=name,
    )
