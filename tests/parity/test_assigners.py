"""The assigners beside the libraries whose rules they follow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from bench import scenes
from bench.peers import as_given, matching
from bench.peers.points import matched_boxes
from bench.rules import RULES, as_peer
from bench.scenes import boxes_without_a_positive
from tests.cuda.devices import has_real_gpu

from .point_cases import case_of, each_source, each_variant, needs_peers
from .sources import images_from

REAL_GPU = has_real_gpu()  # Asked before any emulation starts.
each_stage = pytest.mark.parametrize("trained", [True, False], ids=["half-trained", "untrained"])


def is_emulated(backend):
    return backend == "cuda" and not REAL_GPU


def run(ours, scene):
    """The matches and quality, once the labels and boxes are seen to be those of the matches."""
    targets = ours.call(*ours.convert(scene))
    is_positive, rows = targets.matches >= 0, targets.matches.clip(0)
    assert_array_equal(targets.labels, np.take_along_axis(scene.labels, rows, 1) * is_positive)
    assert_array_equal(targets.boxes, matched_boxes(scene, rows) * is_positive[..., None])
    return ours.read(scene, targets)


@needs_peers
@each_source
@each_variant
def test_point_rules(backend, variant, source, request):
    case = case_of(variant, source, request, small=is_emulated(backend))
    ours = case.rule.ours(case.layout, as_given, force=None, backend=backend, **case.settings)
    case.assert_equals_the_peer(run(ours, case.scene))


@needs_peers
@pytest.mark.parametrize("variant", ["task-aligned", "SimOTA"])
def test_point_rules_from_logits(backend, variant, request):
    case = case_of(variant, "generated", request, small=True)
    ours = case.rule.ours(case.layout, as_given, force=None, from_logits=True, backend=backend)
    case.assert_equals_the_peer(run(ours, case.scene))


@needs_peers
@pytest.mark.parametrize("source", ["generated", "WIDER crowds"])
@pytest.mark.parametrize("variant", [*RULES, "task-aligned, untrained", "SimOTA, untrained"])
def test_only_the_peers_leave_boxes_without_a_positive(backend, variant, source, request):
    case = case_of(variant, source, request, small=is_emulated(backend))
    plain, forced = (
        run(case.rule.ours(case.layout, as_given, backend=backend, **settings), case.scene)
        for settings in ({"force": None}, {})
    )
    theirs, unforced, ours = (
        boxes_without_a_positive(case.scene, matches) for matches, _ in (case.theirs, plain, forced)
    )
    print(f"Without a positive, of {np.count_nonzero(case.scene.labels)}: {theirs=}, {ours=}")
    assert ours == 0
    assert theirs > 0 or is_emulated(backend)
    is_added = forced[0] != plain[0]
    assert is_added.sum() == unforced
    assert (plain[0][is_added] == -1).all()
    assert (forced[1][is_added] > 0).all()


def query_scene(backend, source, request, queries, trained=True):
    truth = scenes.truth(images_from(source, request, is_emulated(backend)), 640, 80)
    return scenes.with_query_predictions(truth, 640, queries, 81, trained)


def assert_matches_as_well(peer, scene, backend, **settings):
    assign = gpubox.HungarianAssigner(from_logits=True, backend=backend, **settings)
    matches, quality = run(as_peer(assign, as_given, from_logits=True), scene)
    for each in peer.run(scene)[0], matches:
        matching.assert_least_total_cost(scene, each, **settings)
    assert_allclose(quality, matching.with_ious(scene, matches)[1], atol=1e-4, rtol=0)


@pytest.mark.needs("rfdetr", "transformers")
@each_source
@each_stage
@pytest.mark.parametrize("peer", ["rfdetr", "focal", "softmax"])
def test_hungarian(backend, peer, trained, source, request):
    scene = query_scene(backend, source, request, 50 if is_emulated(backend) else 300, trained)
    if peer == "rfdetr":
        assert_matches_as_well(matching.rfdetr_hungarian(), scene, backend)
    else:
        assert_matches_as_well(
            matching.transformers_hungarian(peer), scene, backend, class_cost=peer
        )


@pytest.mark.needs("rfdetr")
@pytest.mark.parametrize(("queries", "groups"), [(12, 1), (36, 3), (150, 3)])
def test_hungarian_in_groups_and_with_more_boxes_than_queries(backend, queries, groups, request):
    scene = query_scene(backend, "generated", request, queries)
    assert np.count_nonzero(scene.labels, axis=1).max() > 12
    assert_matches_as_well(matching.rfdetr_hungarian(groups), scene, backend, groups=groups)


@each_source
def test_proposals_and_their_sample(backend, source, request):
    count, sample = (200, 64) if is_emulated(backend) else (2000, 512)
    truth = scenes.truth(images_from(source, request, is_emulated(backend)), 640, 80)
    scene, peer = scenes.with_proposals(truth, 640, count), matching.torchvision_proposals(sample)
    result = peer.call(*peer.convert(scene))
    _, labels, positives, negatives = map(np.stack, result)

    ours = gpubox.match_proposals(scene.predicted, scene.boxes, scene.labels, backend=backend)
    assert_array_equal(ours.matches, peer.read(scene, result)[0])
    assert_array_equal(ours.labels, labels)
    keep = gpubox.sample_balanced(ours.labels, sample, 0.25, seed=0, backend=backend)
    assert_array_equal((keep & (labels > 0)).sum(1), positives.sum(1))
    assert_array_equal((keep & (labels == 0)).sum(1), negatives.sum(1))
