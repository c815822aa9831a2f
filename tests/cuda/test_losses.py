"""The losses on arrays that are on the GPU already."""

import numpy as np
import pytest

import gpubox
from tests.oracles.losses import scene

from . import cases


@pytest.mark.parametrize("arguments", cases.LOSS_VARIANTS, ids=str)
def test_each_variant_of_the_kernels(cupy, arguments):
    cases.assert_equals_definition(cases.losses, *arguments)


def both(logits, offsets, labels, wanted):
    targets = gpubox.Targets(labels, wanted, None)
    return (
        gpubox.focal_loss(logits, labels, return_gradient=True),
        gpubox.multibox_loss(logits, offsets, targets, return_gradient=True),
    )


def on_gpu(cupy, logits, offsets, targets, _):
    return [cupy.asarray(x) for x in (logits, offsets, *targets[:2])]


def test_nothing_waits_and_a_slice_is_not_copied(emulated):
    logits, *rest = on_gpu(emulated, *scene())
    logits, record = emulated.concatenate([logits, logits], -1)[..., 6:], emulated.record
    record.clear()
    both(logits, *rest)
    assert (record.uploads, record.waits, record.operations) == (0, 0, [])
    assert len(record.launches) == 3 + 5


@pytest.mark.parametrize("label", [7, 2**32 + 1])
def test_a_label_without_a_column_gives_nan(cupy, label):
    logits, offsets, targets, quality = scene()
    targets = targets._replace(labels=targets.labels.astype("i8"))
    targets.labels[-1, -1] = label
    for loss, gradient, *_ in both(*on_gpu(cupy, logits, offsets, targets, quality)):
        assert np.isnan(float(loss))
        assert np.isnan(gradient.get()[-1, -1]).all()


def test_sums_repeat_exactly(cupy):
    arrays = on_gpu(cupy, *scene((2, 3000, 6)))
    assert len({tuple(float(found[0]) for found in both(*arrays)) for _ in range(4)}) == 1


def test_a_quality_that_is_no_target_makes_the_loss_nan(cupy):
    logits, labels = cupy.asarray(np.zeros((2, 3), "f4")), cupy.asarray([0, 2])
    for quality, is_nan in ([9, 1], False), ([1, 1.5], True):
        loss = gpubox.focal_loss(logits, labels, quality=cupy.asarray(quality))
        assert np.isnan(float(loss)) == is_nan
