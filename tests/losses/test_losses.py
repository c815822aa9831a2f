"""`multibox_loss` and `focal_loss` on each backend, against their definitions in float64."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox._dispatch.operation import execute
from gpubox._losses._focal import FocalGradient
from tests.oracles.losses import focal, multibox, scene

DTYPES = {"f8": 1e-11, "f4": 1e-5, "f2": 1e-3, bfloat16: 8e-3}  # And their gradients' tolerance.
FOCAL_SETTINGS = [{}, {"alpha": None, "gamma": 0}, {"alpha": 0.9, "gamma": 1}, {"gamma": 0.5}]


def assert_close(found, expected, dtype="f4"):
    is_wide = dtype == "f8"
    assert found[0].dtype == ("f8" if is_wide else "f4")
    assert found[0] == pytest.approx(expected[0], rel=1e-12 if is_wide else 1e-6, abs=1e-30)
    for gradient, wanted in zip(found[1:], expected[1:], strict=True):
        assert gradient.dtype == dtype
        assert_allclose(gradient.astype("f8"), wanted, DTYPES[dtype], 1e-14 if is_wide else 2e-7)


def check_focal(backend, logits, labels, dtype="f4", **options):
    found = gpubox.focal_loss(logits, labels, return_gradient=True, backend=backend, **options)
    assert_close(found, focal(logits, labels, **options), dtype)
    return found


def check_multibox(backend, *arrays, dtype="f4", **options):
    found = gpubox.multibox_loss(*arrays, return_gradient=True, backend=backend, **options)
    assert_close(found, multibox(*arrays, **options), dtype)
    return found


def both(backend, logits, offsets, targets):
    """Each loss with its gradients."""
    options = {"return_gradient": True, "backend": backend}
    return (
        gpubox.focal_loss(logits, targets.labels, **options),
        gpubox.multibox_loss(logits, offsets, targets, **options),
    )


@pytest.mark.parametrize("options", FOCAL_SETTINGS)
@pytest.mark.parametrize("soft", [False, True])
def test_focal_settings(backend, options, soft):
    logits, _, targets, quality = scene()
    targets.labels[0, 0] = logits.shape[-1]
    check_focal(backend, logits, targets.labels, quality=quality if soft else None, **options)


def test_focal_gradient_is_scaled_by_the_upstream_gradient(backend):
    logits, _, targets, quality = scene()
    backward = FocalGradient(alpha=0.25, gamma=2.0, backend=backend)  # What autograd runs.
    (found,) = execute(backward, (logits, targets.labels, quality, np.array(-3, "f4")))
    assert_allclose(found, -3 * focal(logits, targets.labels, quality=quality)[1], 1e-5, 1e-6)


@pytest.mark.parametrize("ratio", [0, 1.5, 1000])
def test_multibox_settings(backend, ratio):
    options = {"num_negatives_per_positive": ratio, "min_negatives": 5, "alpha": 0.3}
    check_multibox(backend, *scene()[:3], **options)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gradients_have_the_dtype_of_the_outputs(backend, dtype):
    logits, offsets, targets, quality = scene(dtype=dtype)
    check_focal(backend, logits, targets.labels, dtype, quality=quality)
    check_multibox(backend, logits, offsets, targets, dtype=dtype)


def test_any_shape(backend):
    @settings(max_examples=25)
    @given(st.integers(1, 3), st.integers(1, 90), st.sampled_from([2, 3, 12, 16, 21, 33]))
    def check(images, anchors, columns):
        shape = images, anchors, columns
        logits, offsets, targets, _ = scene(shape, seed=sum(shape))
        check_focal(backend, logits, targets.labels)
        check_multibox(backend, logits, offsets, targets)

    check()


@pytest.mark.parametrize("shape", [(2, 20_011, 2), (2, 2001, 21), (2, 45, 1203)])
def test_several_blocks(backend, shape):
    logits, offsets, targets, quality = scene(shape)
    check_focal(backend, logits, targets.labels, quality=quality)
    check_multibox(backend, logits, offsets, targets)


def test_one_class_and_one_image(backend):
    logits, offsets, targets, _ = scene((1, 50, 2))
    check_focal(backend, logits[0, :, :1], targets.labels[0])
    alone = gpubox.Targets(*(part[0] for part in targets))
    found = gpubox.multibox_loss(logits[0], offsets[0], alone, backend=backend)
    assert found == pytest.approx(multibox(logits, offsets, targets)[0], rel=1e-6)


@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 0, 3)])
def test_no_anchors(backend, shape):
    logits, offsets, targets, _ = scene(shape)
    for loss, gradient, *_ in both(backend, logits, offsets, targets):
        assert (loss, gradient.shape) == (0, shape)


@pytest.mark.parametrize("label", [-100, 0, 2])
def test_all_anchors_alike(backend, label):
    logits, offsets, targets, _ = scene()
    targets.labels[:] = label
    check_focal(backend, logits, targets.labels)
    check_multibox(backend, logits, offsets, targets._replace(labels=targets.labels.clip(-1)))


@pytest.mark.parametrize("dtype", ["i8", "u1", "bool"])
def test_labels_of_other_dtypes(backend, dtype):
    logits, offsets, targets, _ = scene((2, 40, 2))
    targets = targets._replace(labels=targets.labels.clip(0))
    found = both(backend, logits, offsets, targets._replace(labels=targets.labels.astype(dtype)))
    np.testing.assert_equal(found, both(backend, logits, offsets, targets))


def test_tied_losses_go_to_the_lowest_anchors(backend):
    logits, offsets, targets, _ = scene()
    _, gradient, _ = check_multibox(backend, np.zeros_like(logits), offsets, targets)
    mined = gradient[0].any(axis=1)[targets.labels[0] == 0]
    assert_array_equal(mined, np.arange(len(mined)) < 3 * (targets.labels[0] > 0).sum())


@pytest.mark.parametrize("options", FOCAL_SETTINGS)
def test_extreme_logits(backend, options):
    logits, offsets, targets, quality = scene()
    logits = np.sign(logits) * 100
    check_focal(backend, logits, targets.labels, quality=quality, **options)
    check_focal(backend, logits, targets.labels, **options)
    logits += scene(seed=1)[0]
    check_multibox(backend, logits, offsets, targets, num_negatives_per_positive=1000)


@pytest.mark.parametrize("options", FOCAL_SETTINGS)
def test_a_sure_and_right_network_keeps_the_digits_of_its_small_loss(backend, options):
    logits, _, targets, _ = scene(spread=0.5)
    logits += np.where(targets.labels[..., None] == np.arange(1, 7), 15, -15)
    found = gpubox.focal_loss(
        logits, targets.labels, return_gradient=True, backend=backend, **options
    )
    for part, expected in zip(found, focal(logits, targets.labels, **options), strict=True):
        assert_allclose(part, expected, rtol=1e-5)


@pytest.mark.parametrize("gamma", [0, 1, 2])
def test_each_background_logit_keeps_its_digits(backend, gamma):
    logits, labels = np.linspace(-25, 3, 4096, dtype="f4").reshape(-1, 4), np.zeros(1024, int)
    options = {"gamma": gamma, "return_gradient": True, "backend": backend}
    gradient = gpubox.focal_loss(logits, labels, **options)[1]
    assert_allclose(gradient, focal(logits, labels, gamma=gamma)[1], 2e-6)
    for row in logits[::41, None]:
        loss = gpubox.focal_loss(row, [0], **options)[0]
        assert loss == pytest.approx(focal(row, labels[:1], gamma=gamma)[0], rel=2e-6, abs=0)


def test_no_bit_depends_on_the_columns_beside_a_slice(backend):
    head, labels = np.linspace(-9, -1, 1200, dtype="f4").reshape(50, 24), np.zeros(50, int)
    expected = gpubox.focal_loss(head[:, 4:], labels, return_gradient=True, backend=backend)
    head[:, :4] = 7
    found = gpubox.focal_loss(head[:, 4:], labels, return_gradient=True, backend=backend)
    assert found[0] == expected[0]
    assert_array_equal(found[1], expected[1])


def test_a_long_stretch_of_ignored_anchors(backend):
    logits, _, targets, _ = scene((2, 700, 5))
    targets.labels[:, 100:600] = -1
    check_focal(backend, logits - 4, targets.labels)


def test_classes_masked_with_minus_infinity_cost_nothing(backend):
    logits, offsets, targets, _ = scene()
    masked = np.pad(logits, [(0, 0), (0, 0), (0, 1)], constant_values=-np.inf)
    pairs = zip(*(both(backend, x, offsets, targets) for x in (masked, logits)), strict=True)
    for found, expected in pairs:
        assert found[0] == pytest.approx(expected[0], rel=1e-6)
        assert not found[1][..., -1].any()


@pytest.mark.parametrize("dtype", ["f4", "f2", bfloat16])
@pytest.mark.parametrize("place", ["positive", "negative", "an image without boxes"])
def test_a_nan_logit_shows(backend, place, dtype):
    logits, offsets, targets, _ = scene(dtype=dtype)
    anchor = np.flatnonzero(
        targets.labels[0] > 0 if place == "positive" else targets.labels[0] == 0
    )
    logits[-1 if "image" in place else 0, anchor[-1], 3] = np.nan
    for loss, gradient, *_ in both(backend, logits, offsets, targets):
        assert np.isnan(loss)
        assert np.isnan(gradient.astype("f4")).any()


def test_what_is_left_out_may_hold_anything(backend):
    logits, offsets, targets, _ = scene()
    expected = both(backend, logits, offsets, targets)
    logits[targets.labels < 0], offsets[targets.labels <= 0] = np.nan, np.nan
    np.testing.assert_equal(both(backend, logits, offsets, targets), expected)


LAYOUTS = {
    "slice": lambda x: np.concatenate([np.full_like(x[..., :3], np.nan), x], -1)[..., 3:],
    "transposed": lambda x: np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2),
    "some anchors": lambda x: np.concatenate([x, x], 1)[:, : x.shape[1]],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "columns"), [("f4", 21), ("f2", 6)])
def test_any_strides(backend, layout, dtype, columns):
    logits, offsets, targets, quality = scene((3, 70, columns), dtype)
    logits, offsets = LAYOUTS[layout](logits), LAYOUTS[layout](offsets)
    check_focal(backend, logits, targets.labels, dtype, quality=quality)
    check_multibox(backend, logits, offsets, targets, dtype=dtype)


@pytest.mark.parametrize("host", ["numpy", "numba"])
@pytest.mark.parametrize("layout", ["slice", "as it is"])
def test_no_temporary_is_as_large_as_the_logits(host, layout):
    logits, offsets, targets, _ = scene((2, 9000, 80), "f2")
    logits = LAYOUTS.get(layout, np.asarray)(logits)
    both(host, logits, offsets, targets)
    tracemalloc.start()
    try:
        gpubox.focal_loss(logits, targets.labels, backend=host)
        gpubox.multibox_loss(logits, offsets, targets, backend=host)
        without_gradient = tracemalloc.get_traced_memory()[1]
        gpubox.focal_loss(logits, targets.labels, return_gradient=True, backend=host)
        gpubox.multibox_loss(logits, offsets, targets, return_gradient=True, backend=host)
        with_gradient = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert without_gradient < 0.4 * logits.nbytes
    assert with_gradient < 1.4 * logits.nbytes


def test_sums_do_not_depend_on_threads(monkeypatch):
    import numba

    arrays, found = scene((4, 9000, 21))[:3], []
    for threads in 1, 2, 7:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(both("numba", *arrays))
    np.testing.assert_equal(found[1:], found[:-1])


@pytest.mark.heavy
@pytest.mark.parametrize("host", ["numpy", "numba"])
def test_a_hundred_million_terms_keep_float32_accuracy(host):
    logits = np.random.default_rng(0).normal(-3, 1, (1, 125, 80)).astype("f4")
    labels = np.zeros((10_000, 125), "i4")
    found = gpubox.focal_loss(logits.repeat(10_000, 0), labels, backend=host)
    assert found == pytest.approx(10_000 * focal(logits, labels[:1])[0], rel=3e-7)


@pytest.mark.parametrize("dtype", ["f2", bfloat16])
def test_half_gradients_are_the_nearest_numbers(backend, dtype):
    logits = np.arange(2**16, dtype="u2").view(dtype).reshape(-1, 64)  # Every one there is.
    options = {"gamma": 0, "return_gradient": True, "backend": backend}
    labels = np.zeros(len(logits), "i4")
    found = gpubox.focal_loss(logits, labels, **options)[1]
    with np.errstate(invalid="ignore"):
        wide = gpubox.focal_loss(logits.astype("f4"), labels, **options)[1]
        assert_array_equal(found.astype("f4"), wide.astype(dtype).astype("f4"))


def test_a_label_without_a_column_is_named(backend):
    logits, offsets, targets, _ = scene()
    targets.labels[1, 9] = 6
    with pytest.raises(ValueError, match="image 1, anchor 9: label 6 has no column"):
        gpubox.multibox_loss(logits, offsets, targets, backend=backend)
    with pytest.raises(ValueError, match="anchor 9: label 6 has no column"):
        gpubox.focal_loss(logits[1, :, :5], targets.labels[1], backend=backend)


LOGITS, OFFSETS, TARGETS, QUALITY = scene()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": LOGITS.swapaxes(1, 2)}, ValueError, "classes last"),
        ({"labels": LOGITS > 0}, ValueError, "no one-hot"),
        ({"labels": QUALITY}, TypeError, "labels must be integers"),
        ({"logits": LOGITS[..., :0]}, ValueError, "with a class"),
        ({"quality": LOGITS}, ValueError, "quality must have the shape of labels"),
        ({"alpha": -1}, ValueError, "alpha"),
        ({"gamma": -1}, ValueError, "gamma"),
    ],
)
def test_what_focal_loss_refuses(change, error, message):
    with pytest.raises(error, match=message):
        gpubox.focal_loss(**{"logits": LOGITS, "labels": TARGETS.labels} | change)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": LOGITS[..., :1]}, ValueError, "with a class"),
        ({"offsets": LOGITS}, ValueError, r"offsets must have shape \(3, 70, 4\)"),
        ({"targets": TARGETS.labels}, TypeError, "Targets of an Assigner"),
        ({"min_negatives": -1}, ValueError, "min_negatives"),
        ({"alpha": np.nan}, ValueError, "alpha"),
    ],
)
def test_what_multibox_loss_refuses(change, error, message):
    with pytest.raises(error, match=message):
        gpubox.multibox_loss(**{"logits": LOGITS, "offsets": OFFSETS, "targets": TARGETS} | change)


@pytest.mark.parametrize(("dtypes", "loss_dtype"), [(("f2", "f4"), "f4"), (("f4", "f8"), "f8")])
def test_logits_and_offsets_of_two_dtypes(backend, dtypes, loss_dtype):
    arrays = LOGITS.astype(dtypes[0]), OFFSETS.astype(dtypes[1]), TARGETS
    found = gpubox.multibox_loss(*arrays, return_gradient=True, backend=backend)
    assert [part.dtype for part in found] == [loss_dtype, *dtypes]
    for part, expected in zip(found, multibox(*arrays), strict=True):
        assert_allclose(part, expected, 1e-3, 1e-7)


@pytest.mark.parametrize("gamma", [0.5, 1, 2])
def test_a_soft_target_that_is_met_exactly_has_no_gradient(backend, gamma):
    options = {"gamma": gamma, "quality": [0.5], "return_gradient": True, "backend": backend}
    loss, gradient = gpubox.focal_loss(np.zeros((1, 1), "f4"), [1], **options)
    assert loss == gradient == 0


@pytest.mark.parametrize("value", [1.5, -0.1, 80])
def test_a_quality_that_is_no_target_is_named(backend, value):
    logits, labels, quality = (
        np.zeros((2, 3, 2)),
        np.array([[0, 1, -1], [0, 0, 2]]),
        np.ones((2, 3)),
    )
    quality[:, 0] = value  # Only those of positives count.
    assert np.isfinite(gpubox.focal_loss(logits, labels, quality=quality, backend=backend))
    quality[1, 2] = value
    with pytest.raises(ValueError, match=f"quality: image 1, anchor 2: {value}"):
        gpubox.focal_loss(logits, labels, quality=quality, backend=backend)
