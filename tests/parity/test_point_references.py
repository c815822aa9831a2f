"""The scalar oracle, the dense forms and the finder of ties, each beside the real peers."""

import numpy as np
import pytest

from bench.peers.dense_points import compiled
from bench.rules import RULES
from bench.scenes import sigmoid
from tests.oracles import points as oracle_points

from .point_cases import case_of, each_source, each_variant, needs_peers

pytestmark = needs_peers


@each_source
@each_variant
def test_the_oracle(variant, source, request):
    case = case_of(variant, source, request, small=True)
    scene, name = case.scene, case.rule.dense.__name__
    arrays = [scene.boxes, scene.labels]
    if case.rule.reads_predictions:
        arrays += [scene.predicted, sigmoid(scene.logits)]
    if name == "simota":
        arrays.append(sigmoid(scene.objectness))
    points, rule = np.column_stack(case.layout.points()), getattr(oracle_points, name)
    images = [rule(points, *image, **case.settings) for image in zip(*arrays, strict=True)]
    case.assert_equals_the_peer([np.array(part) for part in zip(*images, strict=True)])


@pytest.mark.parametrize(("source", "compiler"), [("generated", "jax"), ("COCO mosaics", "eager")])
@pytest.mark.parametrize("variant", [*RULES, "task-aligned, untrained", "SimOTA, untrained"])
def test_the_dense_forms(variant, source, compiler, request):
    case = case_of(variant, source, request)
    case.assert_equals_the_peer(compiled(case.rule.dense, case.layout, compiler).run(case.scene))


@each_source
@each_variant
def test_ties_leave_few_positives_open(variant, source, request):
    """Or the comparisons would let anything through."""
    case = case_of(variant, source, request)
    is_open = np.stack([mask.sum(0) > 1 for mask in case.masks])
    assert is_open[case.theirs[0] >= 0].mean() < 0.02


@pytest.mark.parametrize("variant", RULES)
def test_a_planted_difference_is_noticed(variant, request):
    case = case_of(variant, "generated", request, small=True)
    matches, quality = case.theirs
    point = np.flatnonzero((matches[0] >= 0) & (case.masks[0].sum(0) == 1))[0]
    for row, error in (-1, 0), (matches[0, point] - 1, 0), (matches[0, point], 2e-4):
        planted = matches.copy(), quality + error * (matches >= 0)
        planted[0][0, point] = row
        with pytest.raises(AssertionError):
            case.assert_equals_the_peer(planted)
