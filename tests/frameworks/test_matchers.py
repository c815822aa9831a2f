"""Hungarian matching, proposals and sampling inside each framework's compiled step."""

import jax
import numpy as np
import pytest
import tensorflow as tf
import torch

import gpubox
from tests.cuda.matching_cases import query_arrays
from tests.frameworks.calls import FRAMEWORKS, Jax, TensorFlow, Torch, assert_same

BOXES, LABELS, PREDICTED, SCORES = query_arrays(6, 20)
ARRAYS = BOXES, LABELS.astype("i4"), PREDICTED, SCORES
assign = gpubox.HungarianAssigner(groups=2)

COMPILERS = {
    Torch: lambda step: torch.compile(step, fullgraph=True, backend="aot_eager"),
    Jax: jax.jit,
    TensorFlow: tf.function,
}


def step(boxes, labels, predicted, scores, seed):
    proposed = gpubox.match_proposals(predicted[0], boxes, labels, threshold=0.2)
    sampled = (gpubox.sample_balanced(proposed.labels, 8, seed=each) for each in (seed, 2**40))
    return *assign(boxes, labels, predicted, scores), *proposed, *sampled


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_one_compilation_serves_every_seed(framework):
    compiled, tensors = COMPILERS[framework](step), [framework.tensor(x) for x in ARRAYS]
    for number, stance in (1, "default"), (2, "fail_on_recompile"):
        seed, expected = framework.tensor(np.array(number, "i4")), step(*ARRAYS, number)
        assert_same(step(*tensors, seed), expected, framework.kind)
        with torch.compiler.set_stance(stance):
            assert_same(compiled(*tensors, seed), expected, framework.kind)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_lists_of_images_and_of_layers(framework):
    def on_lists(boxes, predicted, scores):
        images = [boxes[0, :2], boxes[1], boxes[2, :0]]
        proposals = [predicted[0, 0, :5], predicted[0, 1], predicted[0, 2, :9]]
        layers = [predicted[1], predicted[0]], [scores[1], scores[0]]
        return *assign(images, None, *layers), *gpubox.match_proposals(proposals, images)

    arrays = BOXES, PREDICTED, SCORES
    found = COMPILERS[framework](on_lists)(*map(framework.tensor, arrays))
    assert_same(found, on_lists(*arrays), framework.kind)


def test_a_graph_of_unknown_sizes():
    arrays = *ARRAYS, np.array(1)
    graph = tf.function(step, [tf.TensorSpec([None] * x.ndim, x.dtype) for x in arrays])
    assert_same(graph(*arrays), step(*arrays), tf.Tensor)


def test_bfloat16_predictions_that_record_gradients_give_targets_that_do_not():
    predicted, scores = (torch.tensor(x, requires_grad=True).bfloat16() for x in ARRAYS[2:])
    found = assign(torch.tensor(BOXES), LABELS, list(predicted), scores)
    assert not any(part.requires_grad for part in found)
    widened = (x.detach().float().numpy() for x in (predicted, scores))
    assert_same(found, assign(BOXES, LABELS, *widened), torch.Tensor)
