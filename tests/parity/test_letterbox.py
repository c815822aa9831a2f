"""Letterboxing beside ultralytics' own, and the example's pictures beside their boxes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import gpubox
from bench.peers.imports import import_peer

# Some sides scale to exactly n + 0.5 pixels. For 57 and 105 of 192, float64's last bit decides.
SHAPES = np.r_[
    [[192, 57], [105, 192], [5, 1280], [7, 1280], [1, 2000], [427, 640], [375, 500], [416, 416]],
    np.random.default_rng(0).integers(20, 900, (60, 2)),
]


def extent(filled):
    rows, columns = filled.nonzero()
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def whole_images(shapes):
    boxes = [[[0, 0, width, height]] for height, width in shapes]
    return gpubox.Dataset.from_arrays(boxes, [[1]] * len(shapes), shapes, ["all"])


@pytest.mark.needs("ultralytics")
@pytest.mark.parametrize("input_shape", [(416, 416), (640, 640), (385, 640)])
def test_there_and_back_as_in_ultralytics(input_shape):
    letterbox = import_peer("ultralytics.data.augment").LetterBox(input_shape)
    scale_boxes = import_peer("ultralytics.utils.ops").scale_boxes
    data, images, sides = whole_images(SHAPES), range(len(SHAPES)), np.tile(input_shape[::-1], 2)

    boxes, labels = data.batch(images, letterbox=input_shape)
    padded = (letterbox(image=np.zeros((*shape, 3), np.uint8)) for shape in SHAPES.tolist())
    assert_allclose(boxes[:, 0] * sides, [extent(each[..., 0] == 0) for each in padded], atol=2e-4)

    boxes = np.sort(np.random.default_rng(1).random((len(SHAPES), 2, 2)), 1).reshape(-1, 1, 4)
    found = gpubox.Detections(boxes, np.ones(labels.shape), labels, labels[:, 0])
    theirs = map(scale_boxes, [input_shape] * len(SHAPES), boxes * sides, SHAPES.tolist())
    assert_allclose(
        data.to_pixels(found, images, letterbox=input_shape).boxes, [*theirs], atol=1e-3
    )


@pytest.mark.needs("torch")
def test_the_pictures_of_the_example_lie_where_their_boxes_do(tmp_path):
    from examples.train_anchor_free import SHAPE, letterboxed

    boxes, _ = whole_images(SHAPES).batch(range(len(SHAPES)), letterbox=SHAPE)
    for index, (height, width) in enumerate(SHAPES.tolist()):
        Image.new("L", (width, height)).save(path := tmp_path / f"{index}.png")
        place = extent(np.asarray(letterboxed(path))[..., 0] == 0)
        assert_allclose(boxes[index, 0] * np.tile(SHAPE[::-1], 2), place, atol=1e-4)


@pytest.mark.needs("jax", "tensorflow", "torch")
def test_traced_shapes_give_the_same_window():
    import jax
    import tensorflow as tf
    import torch

    def window(shapes):
        return gpubox.letterbox_window(shapes, (640, 640))

    compiled = torch.compile(window, backend="eager", fullgraph=True)
    for found in (
        jax.jit(window)(SHAPES),
        tf.function(window)(tf.constant(SHAPES)),
        compiled(torch.tensor(SHAPES)),
    ):
        assert_allclose(found, window(SHAPES), 1e-6)
