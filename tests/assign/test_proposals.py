"""A two-stage detector's proposals: their matches, and the sample to train on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

from gpubox import Assigner, match_proposals, sample_balanced
from tests.oracles import matchers as oracle
from tests.support.strategies import (
    generators,
    lattice_boxes,
    match_settings,
    smooth_boxes,
    with_repeats_and_padding,
)

BOXES = smooth_boxes(np.random.default_rng(0), 6, 0.3).reshape(2, 3, 4)
PROPOSALS = smooth_boxes(np.random.default_rng(1), 2 * 1100, 0.3).reshape(2, 1100, 4)


@given(rng=generators, settings=match_settings(), check=st.booleans())
def test_matches_are_the_oracles(backend, rng, settings, check):
    del settings["ignore_from"]
    images, span = rng.integers(1, 4), rng.choice([3, 12])
    proposals, boxes = (
        np.stack(
            [with_repeats_and_padding(rng, lattice_boxes(rng, n, span)) for _ in range(images)]
        )
        for n in (rng.choice([1, 15, 16, 50, 140]), rng.choice([0, 1, 5, 40]))
    )
    labels = rng.integers(1, 9, boxes.shape[:2])
    for array in () if check else (proposals, boxes):
        array[rng.random(array.shape) < 0.03] = rng.choice([np.nan, np.inf, -3])
    found = match_proposals(proposals, boxes, labels, **settings, backend=backend, check=check)
    assert [part.dtype for part in found] == ["i4", "f4", "i4"]
    for image, own in enumerate(zip(proposals, boxes, labels, strict=True)):
        for part, expected in zip(found, oracle.match_proposals(*own, **settings), strict=True):
            assert_allclose(part[image], expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 1e-4, 800])
def test_every_form_of_a_batch_gives_what_an_assigner_does(backend, scale):
    proposals, boxes = PROPOSALS * scale, BOXES * scale
    expected = Assigner(proposals[1], inclusive=True, force=None)(boxes[1])
    ragged = match_proposals([proposals[0, :9], proposals[1]], [[], boxes[1]], backend=backend)
    assert ragged.labels[0].tolist() == [0] * 9 + [-1] * 1091
    for found in (
        [part[1] for part in match_proposals(proposals, boxes, backend=backend)],
        [part[1] for part in ragged],
        match_proposals(proposals[1].astype("f8"), boxes[1].tolist(), backend=backend),
    ):
        for part, wanted in zip(found, expected, strict=True):
            assert_allclose(part, wanted, atol=1e-6, strict=True)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_proposal_that_is_not_finite_is_ignored(backend, value):
    proposals, expected = PROPOSALS.copy(), match_proposals(PROPOSALS, BOXES).matches
    proposals[1, 0, 2], expected[1, 0] = value, -2
    assert_array_equal(match_proposals(proposals, BOXES, backend=backend).matches, expected)


def test_half_precision_and_no_proposals(backend):
    halves = PROPOSALS.astype("f2")
    expected = match_proposals(halves.astype("f4"), BOXES).matches
    assert_array_equal(match_proposals(halves, BOXES, backend=backend).matches, expected)
    assert match_proposals([[], []], BOXES, backend=backend).offsets.shape == (2, 0, 4)


@pytest.mark.parametrize(
    ("proposals", "boxes", "message"),
    [
        (PROPOSALS * 800, BOXES, "while the proposals are in pixels"),
        (PROPOSALS, BOXES * 800, "while the proposals are normalized"),
        (PROPOSALS[..., [2, 1, 0, 3]], BOXES, "proposals: image 0, row 0.*x2 < x1"),
        (PROPOSALS.astype("f8") + 1e6, BOXES, "proposals: .*precision of float32"),
        (PROPOSALS[0], BOXES, "must be of the same images"),
        (PROPOSALS[:1], BOXES, "must be of the same images"),
        (np.ones((2, 9, 5)), BOXES, "proposals must have shape"),
    ],
)
def test_refused_proposals(backend, proposals, boxes, message):
    with pytest.raises(ValueError, match=message):
        match_proposals(proposals, boxes, backend=backend)


@given(
    rng=generators,
    count=st.sampled_from([0, 1, 7, 64, 512]),
    fraction=st.sampled_from([0, 0.25, 0.3, 0.5, 1]),
    seed=st.integers(-(2**63), 2**64 - 1),
    dtype=st.sampled_from(["i4", "i8", "f4", "bool"]),
)
def test_the_sample_is_the_oracles(backend, rng, count, fraction, seed, dtype):
    shape = rng.integers(1, 4), rng.choice([2, 16, 33, 700])
    labels = rng.choice([4, 0, -1], shape, p=rng.dirichlet([0.5, 1, 0.3])).astype(dtype)
    keep = sample_balanced(labels, count, fraction, seed=seed, backend=backend)
    assert keep.dtype == bool
    for image, own in enumerate(labels):
        expected = oracle.sample(own, count, fraction, seed, image)
        assert np.flatnonzero(keep[image]).tolist() == expected


@pytest.mark.parametrize(("count", "fraction", "positives"), [(7, 0.25, 1), (3, 0.3, 0)])
def test_the_share_of_positives_is_rounded_down(count, fraction, positives):
    keep = sample_balanced([1] * 10 + [0] * 10, count, fraction, seed=0)
    assert (keep[:10].sum(), keep[10:].sum()) == (positives, count - positives)


def test_a_floor_that_lists_too_few_keys_changes_nothing():
    labels = np.zeros((2000, 50), "i4")  # For a sample of 1, the floor misses in one row of 60.
    found, expected = (sample_balanced(labels, 1, seed=3, backend=b) for b in ("numba", "numpy"))
    assert_array_equal(found, expected)


def test_a_seed_means_the_same_in_every_form(backend):
    labels = np.zeros((2, 2, 99), "i4")
    for number, dtype in (7, "u1"), (-7, "i4"), (2**32 - 1, "u4"), (2**64 - 1, "u8"):
        expected = sample_balanced(labels.reshape(4, 99), 9, seed=number).reshape(labels.shape)
        for seed in np.array(number, dtype), np.dtype(dtype).type(number):
            assert_array_equal(sample_balanced(labels, 9, seed=seed, backend=backend), expected)


SUBSET_LABELS = np.array([1, 0, 1, 0, 0, -1, 1, 0, 1, 0], "i4")  # 6 x 10 samples of 2 and 2.


def subsets(keep):
    return np.unique(keep @ 2 ** np.arange(keep.shape[1]), return_inverse=True)[1]


@pytest.mark.parametrize("varying", ["image", "seed", "high half of the seed"])
def test_every_sample_is_as_likely_whatever_the_last_one_was(varying):
    if varying == "image":
        keep = sample_balanced(np.tile(SUBSET_LABELS, (40_000, 1)), 4, seed=0)
    else:
        seeds = np.arange(40_000) << (0 if varying == "seed" else 32)
        keep = np.stack([sample_balanced(SUBSET_LABELS, 4, seed=seed) for seed in seeds.tolist()])
    drawn = subsets(keep)
    assert drawn.max() == 59
    assert chisquare(np.bincount(drawn)).pvalue > 1e-3
    assert chisquare(np.bincount(drawn[::2] * 60 + drawn[1::2], minlength=3600)).pvalue > 1e-3


def test_samples_of_any_two_seeds_and_images_overlap_by_chance_alone():
    labels = np.zeros((16, 4000), "i4")
    keep = np.vstack([sample_balanced(labels, 1000, seed=seed) for seed in range(16)]).astype("f4")
    shared = (keep @ keep.T)[np.triu_indices(len(keep), 1)]
    deviation = (1000 * 0.25 * 0.75 * 3000 / 3999) ** 0.5  # Of the hypergeometric distribution.
    assert abs(shared - 250).max() < 5.5 * deviation
    assert shared.std() == pytest.approx(deviation, rel=0.03)
    assert keep.sum(0).std() == pytest.approx((256 * 0.25 * 0.75) ** 0.5, rel=0.05)


@pytest.mark.parametrize(
    "change",
    [
        *({"seed": each} for each in (None, 0.5, "1", 2**64, np.arange(2), np.float32(1))),
        *({"count": each} for each in (-1, 2.5, 2**31)),
        *({"positive_fraction": each} for each in (-0.1, 25, np.nan)),
        *({"labels": each} for each in (1, np.zeros((2, 9, 1)), ["a"])),
    ],
    ids=str,
)
def test_refused_samples(change):
    name = next(iter(change))
    with pytest.raises((ValueError, TypeError), match=f"{name}|samples are too many"):
        sample_balanced(**{"labels": [0, 1], "seed": 0} | change)
