"""Hungarian matching, and a two-stage detector's proposals, on torch tensors."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox

from .. import scenes
from ..contenders import FLOOR, filling
from ..peers import matching, to_torch
from ..peers.points import Peer
from ..rules import as_peer
from ..workloads import VARIANCES

HUNGARIAN = {
    "gpubox": lambda: as_peer(gpubox.HungarianAssigner(), to_torch),
    "rfdetr": matching.rfdetr_hungarian,
    "transformers": matching.transformers_hungarian,
}


def truth_of(case):
    images, side, classes, _ = scenes.CASES[case]
    return scenes.truth(images(16), side, classes)


# Boxes are in 0..1, so the image's size changes nothing.
@pytest.mark.parametrize("contender", [*HUNGARIAN, FLOOR])
@pytest.mark.parametrize("case", [case for case in scenes.CASES if "pixels" not in case])
def test_hungarian(measure, measure_on_scene, case, contender):
    _, side, classes, trained = scenes.CASES[case]
    scene = scenes.with_query_predictions(truth_of(case), side, 300, classes, trained)
    row = f"Hungarian, 16 x 300 queries, {case}"

    def check(_, found):
        matching.assert_least_total_cost(scene, found[0])

    if contender == FLOOR:
        measure(row, FLOOR, filling((16, 300), 1, 4, 1, 1), [()])
    else:
        measure_on_scene(row, contender, HUNGARIAN[contender](), scene, check)


def match_and_sample(proposals, boxes, labels):
    targets = gpubox.match_proposals(proposals, boxes, labels, variances=VARIANCES)
    return targets.matches, gpubox.sample_balanced(targets.labels, 512, 0.25, seed=0)


@pytest.mark.parametrize("contender", ["gpubox", FLOOR, "torchvision"])
@pytest.mark.parametrize("case", list(scenes.CASES)[:3])
def test_proposals(measure, measure_on_scene, case, contender):
    scene, peer = scenes.with_proposals(truth_of(case), 640, 2000), matching.torchvision_proposals()
    row = f"proposals and sampling, 16 x 2,000, {case}"
    ours = Peer(
        lambda scene: to_torch(scene.predicted, scene.boxes, scene.labels),
        match_and_sample,
        lambda _, result: (result[0].numpy(), None),
    )

    def check(result, found):
        matches, _ = peer.run(scene)
        assert_array_equal(found[0], matches)
        keep = result[1].numpy() if contender == "gpubox" else np.stack(result[2]) | result[3]
        assert_array_equal(keep.sum(1), 512)
        assert_array_equal((keep & (matches >= 0)).sum(1), (matches >= 0).sum(1).clip(max=128))

    if contender == FLOOR:
        measure(row, FLOOR, filling((16, 2000), 1, 4, 1), [()])
    else:
        measure_on_scene(row, contender, ours if contender == "gpubox" else peer, scene, check)
