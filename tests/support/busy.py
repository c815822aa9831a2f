"""A call of each kernel on enough work for several threads."""

from functools import partial

import numpy as np

import gpubox
from tests.support.point_rules import RULES, scene_for


def busy_calls(seed=0, backend=None):
    """Each takes no arguments, and gives a tuple of arrays."""
    rng, options = np.random.default_rng(seed), {"backend": backend}
    points = gpubox.anchors.points((160, 160), pixels=True)
    scene = scene_for(rng, points, 12, images=64)
    truth, logits = (scene.boxes, scene.labels), rng.normal(size=(64, len(points), 12)).astype("f4")
    ssd = gpubox.Assigner(points, **options)
    targets, proposals = ssd(*truth), np.sort(scene.predicted.reshape(64, -1, 2, 2), 2)
    proposals, many = proposals.reshape(64, -1, 4), np.tile(targets.labels, 20)
    losses = {"return_gradient": True, **options}
    return {
        "ssd": partial(ssd, *truth),
        **{
            name: partial(rule.kind(points, **options), *truth, *rule.predictions(scene))
            for name, rule in RULES.items()
        },
        "hungarian": partial(
            gpubox.HungarianAssigner(**options),
            truth[0] / 160,
            truth[1],
            proposals / 200,
            scene.scores,
        ),
        "proposals": partial(gpubox.match_proposals, proposals, *truth, **options),
        "sample": lambda: (gpubox.sample_balanced(many, 64, 0.25, seed=1, **options),),
        "focal": partial(gpubox.focal_loss, logits, targets.labels, **losses),
        "multibox": partial(gpubox.multibox_loss, logits, proposals, targets, **losses),
    }


def are_equal(found, expected):
    return all(np.array_equal(a, b) for a, b in zip(found, expected, strict=True))
