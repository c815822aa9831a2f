"""The per-step calls through each array library, at a tiny, a usual and a large size."""

from functools import lru_cache, partial

import jax
import pytest
from numpy.testing import assert_array_equal

import gpubox

from .. import losses, peers, scenes
from ..contenders import OURS
from ..rules import RULES
from .bench_matching import match_and_sample

LIBRARIES = {**OURS, "gpubox via JAX": peers.to_jax}
SIZES = [(1, 96), (12, 416), (120, 416)]  # Images and their side, unlike those of the other rows.
CLASSES, QUERIES, PROPOSALS = 13, 100, 700


@lru_cache(1)
def work(name, images, side):
    """A function, and its NumPy inputs."""
    boxes = scenes.mosaics(images)
    truth, shape = scenes.truth(boxes, side, CLASSES), (images, sum(scenes.Layout(side).counts))
    if name in RULES:
        layout = RULES[name].layout(side)
        peer = RULES[name].ours(layout, peers.as_given)
        return peer.call, peer.convert(RULES[name].scene(boxes, layout, CLASSES, True))
    if name == "Hungarian":
        scene = scenes.with_query_predictions(truth, side, QUERIES, CLASSES, True)
        return gpubox.HungarianAssigner(from_logits=True), scene[:4]
    if name == "proposals and sampling":
        return match_and_sample, (scenes.with_proposals(truth, side, PROPOSALS)[2], *truth[:2])
    loss = getattr(losses, name.removesuffix(" loss"))((*shape, CLASSES))
    return partial(loss.ours, return_gradient=True), loss.inputs


@pytest.mark.parametrize("contender", LIBRARIES)
@pytest.mark.parametrize(("images", "side"), SIZES)
@pytest.mark.parametrize(
    "name", [*RULES, "Hungarian", "proposals and sampling", "multibox loss", "focal loss"]
)
def test_sizes(measure, name, images, side, contender):
    function, inputs = work(name, images, side)
    tensors = LIBRARIES[contender](*inputs)
    jax.tree.map(assert_array_equal, function(*tensors), function(*inputs))
    measure(f"{name}, {images} x {side} pixels", contender, function, [tensors])
