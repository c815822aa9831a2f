"""With any arguments, the matchers, point rules and losses refuse clearly, and backends agree."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from tests.backends.test_fuzz import outcome, spoil
from tests.support.point_rules import RULES, scene_for
from tests.support.strategies import generators, smooth_boxes

pytestmark = pytest.mark.filterwarnings("ignore:.*outside all anchors")
POINTS = gpubox.anchors.points((32, 48), (8, 16), pixels=True)
FAST_BACKENDS = pytest.mark.parametrize("backend", ["numba", "cuda"], indirect=True)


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


def focal(options, logits, labels, quality, alpha, gamma):
    settings = {"alpha": alpha, "gamma": gamma, "backend": options["backend"]}
    return gpubox.focal_loss(logits, labels, quality=quality, return_gradient=True, **settings)


def multibox(options, logits, offsets, labels, wanted, ratio):
    settings = {"num_negatives_per_positive": ratio, "backend": options["backend"]}
    targets = gpubox.Targets(labels, wanted, None)
    loss, *gradients = gpubox.multibox_loss(
        logits, offsets, targets, return_gradient=True, **settings
    )
    return loss, gradients[1]  # Spoiled logits make ties in mining.


@FAST_BACKENDS
@settings(max_examples=3 * settings().max_examples)
@given(rng=generators)
@pytest.mark.parametrize("name", RULES)
def test_point_rules(backend, name, rng):
    def assign(options, regions, sizes, *arrays):
        assigner = RULES[name].kind(POINTS, **options)
        targets = assigner(*arrays, ignore_regions=regions, valid_size=sizes)
        assert ((targets.quality >= 0) & (targets.quality <= 1 + 1e-6)).all()
        assert_array_equal(targets.labels > 0, targets.matches >= 0)
        return targets

    scene, sizes = scene_for(rng, POINTS, 3), np.array([[32, 48], [20, 30]])
    arrays = scene.boxes, scene.labels, *RULES[name].predictions(scene)
    compare(backend, assign, rng, (scene.boxes[:, :1] + 3, sizes, *arrays))


@FAST_BACKENDS
@pytest.mark.parametrize("function", [hungarian, proposals, sample, focal, multibox])
@settings(max_examples=3 * settings().max_examples)
@given(rng=generators)
def test_the_others(backend, function, rng):
    truth = smooth_boxes(rng, 6, 0.3).reshape(2, 3, 4), rng.integers(1, 4, (2, 3))
    guesses, scores = smooth_boxes(rng, 36, 0.3).reshape(2, 18, 4), rng.random((2, 18, 3))
    logits, labels = rng.normal(0, 3, (2, 18, 3)), rng.integers(-1, 3, (2, 18))
    sound = {
        hungarian: (np.array([2, 5, 2]), 2, *truth, guesses, scores),
        proposals: (0.3, np.full(4, 0.5), guesses, *truth),
        sample: (rng.integers(-1, 2, (2, 30)), 8, 0.5, 1),
        focal: (logits, labels, scores[..., 0], 0.25, 2),
        multibox: (logits, guesses, labels, guesses[::-1], 0.5),
    }
    compare(backend, function, rng, sound[function])


def compare(backend, function, rng, sound):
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
        tolerance = 2e-3 if part.dtype == np.float16 else 1e-5
        assert_allclose(part, expected_part, rtol=tolerance, atol=tolerance, strict=True)
