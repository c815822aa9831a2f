"""Hard negative mining on every backend, against the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpubox import hard_negative_mining
from tests.oracles import core as oracle
from tests.support.strategies import loss_rows


@given(
    rows=loss_rows(),
    ratio=st.sampled_from([3, 3, 0, 0.1, 1, 2.5, 1e9]),
    at_least=st.sampled_from([0, 0, 1, 10, 1400, 10**30]),
    dtype=st.sampled_from(["i4", "i8", "i1", "f4", "bool"]),
)
def test_equals_the_oracle(backend, rows, ratio, at_least, dtype):
    losses, labels = rows[0], rows[1].astype(dtype)
    keep = hard_negative_mining(losses, labels, ratio, min_negatives=at_least, backend=backend)
    assert keep.dtype == bool
    assert keep.tolist() == [
        oracle.mine(*row, ratio, at_least) for row in zip(losses, labels, strict=True)
    ]


def test_ties_go_to_the_lowest_index(backend):
    keep = hard_negative_mining([9, 1, 1, 1, 1, 5], np.arange(6) == 0, backend=backend)
    assert keep.tolist() == [True, True, True, False, False, True]


def test_the_count_survives_rounding(backend):
    labels = np.arange(200) < 100
    assert hard_negative_mining(np.ones(200), labels, 0.29, backend=backend).sum() == 129


@pytest.mark.parametrize("pattern", ["random", "few values", "equal", "rising", "falling", "comb"])
@pytest.mark.parametrize("count", [1, 3000, 69_000])
def test_long_rows(backend, pattern, count):
    rng, length = np.random.default_rng(0), 70_001
    ramp = np.arange(length)
    losses = {
        "random": rng.normal(size=length),
        "few values": rng.integers(0, 5, length),
        "equal": np.zeros(length),
        "rising": ramp,
        "falling": -ramp,
        "comb": (ramp % 16 == 3) * 9 + rng.random(length),
    }[pattern].astype("f4")
    labels = rng.choice([1, -1, 0], length, p=[0.002, 0.002, 0.996]).astype("i4")
    negatives = np.flatnonzero(labels == 0)
    expected = labels > 0
    expected[negatives[np.argsort(-losses[negatives], kind="stable")[:count]]] = True
    keep = hard_negative_mining(losses, labels, 0, min_negatives=count, backend=backend)
    assert_array_equal(keep, expected)


def test_large_integer_losses_keep_their_order(backend):
    losses = np.int32([0, 2**30, 2**30 + 1])
    assert hard_negative_mining(losses, [1, 0, 0], 1, backend=backend).tolist() == [1, 0, 1]


def test_leading_axes_strides_and_empty_rows(backend):
    rng = np.random.default_rng(1)
    losses, labels = rng.random((40, 3, 2)).T, rng.random((40, 3, 2)).T < 0.1
    keep = hard_negative_mining(losses, labels, backend=backend)
    assert keep[1, 2].tolist() == oracle.mine(losses[1, 2], labels[1, 2])
    for shape in (0, 5), (3, 0):
        empty = np.zeros(shape)
        assert hard_negative_mining(empty, empty, backend=backend).shape == shape


@pytest.mark.parametrize("tied", [1.0, -0.0, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("count", [10, 50, 900, 2990])
def test_a_crowd_of_ties_near_the_cut(backend, tied, count):
    rng = np.random.default_rng(count)
    others = rng.choice([np.nan, np.inf, 2, 0, -1, -np.inf], (3, 3000))
    losses = np.where(rng.random((3, 3000)) < [[1], [0.98], [0.3]], tied, others).astype("f4")
    labels = np.zeros(losses.shape, "i4")
    keep = hard_negative_mining(losses, labels, min_negatives=count, backend=backend)
    assert keep.tolist() == [oracle.mine(row, labels[0], 3, count) for row in losses]
