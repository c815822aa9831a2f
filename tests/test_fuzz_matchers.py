"""With any arguments, the matchers and the sampler refuse clearly, and backends agree."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import gpubox

from .strategies import generators, smooth_boxes
from .test_fuzz import outcome, spoil


def hungarian(options, weights, groups, *arrays):
    targets = gpubox.HungarianAssigner(weights=weights, groups=groups, **options)(*arrays)
    assert ((targets.quality >= 0) & (targets.quality <= 1)).all()
    assert np.isfinite(targets.boxes).all()
    assert_array_equal(targets.labels > 0, targets.matches >= 0)
    return [(targets.matches >= 0).sum(-1)]  # Spoiled values make ties, which fall either way.


def proposals(options, threshold, variances, *arrays):
    return gpubox.match_proposals(*arrays, threshold=threshold, variances=variances, **options)


def sample(options, labels, count, fraction, seed):
    return [gpubox.sample_balanced(labels, count, fraction, seed=seed, backend=options["backend"])]


@pytest.mark.parametrize("function", [hungarian, proposals, sample])
@settings(max_examples=3 * settings().max_examples)
@given(rng=generators)
def test_spoiled_arguments(backend, function, rng):
    truth = smooth_boxes(rng, 6, 0.3).reshape(2, 3, 4), rng.integers(1, 4, (2, 3))
    guesses, scores = smooth_boxes(rng, 36, 0.3).reshape(2, 18, 4), rng.random((2, 18, 3))
    sound = {
        hungarian: (np.array([2, 5, 2]), 2, *truth, guesses, scores),
        proposals: (0.3, np.full(4, 0.5), guesses, *truth),
        sample: (rng.integers(-1, 2, (2, 30)), 8, 0.5, 1),
    }[function]
    arguments, check = [spoil(rng, value) for value in sound], rng.random() < 0.5
    found, expected = (
        outcome(function, [{"backend": name, "check": check}, *arguments])
        for name in (backend, "numpy")
    )
    if isinstance(found, Exception) or isinstance(expected, Exception):
        assert any(a is not b for a, b in zip(arguments, sound, strict=True)), found
        assert repr(found) == repr(expected)
        return
    for part, expected_part in zip(found, expected, strict=True):
        assert_allclose(part, expected_part, rtol=1e-5, atol=1e-5, strict=True)
