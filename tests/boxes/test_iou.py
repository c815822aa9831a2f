"""`box_iou` on every backend, against the oracle."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpubox import box_iou
from tests.oracles import core as oracle
from tests.support.strategies import (
    generators,
    lattice_boxes,
    smooth_boxes,
    with_repeats_and_padding,
)

KINDS = ["iou", "giou", "diou", "ciou", "iof"]
counts = st.sampled_from([1, 3, 4, 16, 17, 50])


@given(rng=generators, n=counts, m=counts, dtype=st.sampled_from(["f4", "f8"]))
def test_plain_iou_is_exact(backend, rng, n, m, dtype):
    a, b = smooth_boxes(rng, n, 0.1).astype(dtype), smooth_boxes(rng, m, 0.1).astype(dtype)
    found = box_iou(a, b, backend=backend)
    assert found.dtype == dtype
    assert_array_equal(found, [[oracle.iou(p, q) for q in b] for p in a])


@pytest.mark.parametrize("kind", KINDS)
@given(rng=generators, n=counts, m=counts, dtype=st.sampled_from(["f4", "f8"]))
def test_kinds(backend, kind, rng, n, m, dtype):
    a, b = (with_repeats_and_padding(rng, lattice_boxes(rng, k)).astype(dtype) for k in (n, m))
    expected = np.array([[oracle.iou_of_kind(p, q, kind) for q in b] for p in a])
    tolerance = 1e-5 if dtype == "f4" else 1e-12
    assert_allclose(box_iou(a, b, kind=kind, backend=backend), expected, atol=tolerance)
    rows = min(n, m)
    aligned = box_iou(a[:rows], b[:rows], kind=kind, aligned=True, backend=backend)
    assert_allclose(aligned, expected.diagonal(), atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_never_nan_within_the_limit(backend, kind):
    boxes = np.float32(list(itertools.product([-1e18, 0, 1e-9, 1e18], repeat=4)))
    assert not np.isnan(box_iou(boxes, boxes, kind=kind, backend=backend)).any()


@pytest.mark.parametrize("kind", KINDS)
def test_nan_in_gives_nan_out(backend, kind):
    sound = np.float32([[0, 0, 2, 2]])
    broken = np.where(np.eye(4), np.float32("nan"), sound)
    assert np.isnan(box_iou(broken, sound, kind=kind, backend=backend)).all()
    assert np.isnan(box_iou(sound, broken, kind=kind, backend=backend)).all()


@pytest.mark.parametrize(
    ("batch_a", "batch_b"), [((3,), (3,)), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((1,), (1, 1))]
)
def test_batches_broadcast(backend, batch_a, batch_b):
    rng = np.random.default_rng(0)
    a = smooth_boxes(rng, 5 * int(np.prod(batch_a)), 0.2).reshape(*batch_a, 5, 4)
    b = smooth_boxes(rng, 19 * int(np.prod(batch_b)), 0.2).reshape(*batch_b, 19, 4)
    expected = np.vectorize(oracle.iou, ["f4"], signature="(4),(4)->()")(
        a[..., :, None, :], b[..., None, :, :]
    )
    assert_array_equal(box_iou(a, b, backend=backend), expected, strict=True)


@pytest.mark.parametrize(("n", "m"), [(70, 5003), (5003, 70), (9000, 1), (1, 9000)])
def test_large_matrices(backend, n, m):
    rng = np.random.default_rng(1)
    a, b = smooth_boxes(rng, n), smooth_boxes(rng, m)
    expected = box_iou(a[:, None], b[None], aligned=True, backend="numpy")
    found = box_iou(a, b, backend=backend)
    assert_array_equal(found, expected)
    for i, j in rng.integers(0, (n, m), (300, 2)):
        assert found[i, j] == oracle.iou(a[i], b[j])


def test_no_boxes(backend):
    assert box_iou([], [[0, 0, 1, 1]], backend=backend).shape == (0, 1)
    assert box_iou(np.ones((2, 3, 4)), np.ones((0, 4)), backend=backend).shape == (2, 3, 0)
