"""The point rules beside their oracles, and scenes for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gpubox
from tests.oracles import points as oracle_points
from tests.support.strategies import smooth_boxes, with_repeats_and_padding


class Scene(NamedTuple):
    boxes: np.ndarray
    labels: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    objectness: np.ndarray


def scene_for(rng, points, count, images=2):
    """Boxes of all sizes with repeats and padding, and predictions of which some are good."""
    scale = np.float32(points.image_shape[::-1] * 2)
    boxes = np.stack(
        [with_repeats_and_padding(rng, smooth_boxes(rng, count) * scale) for _ in range(images)]
    )
    predicted = np.tile(points.boxes, (images, 1, 1))
    if count:
        aims = np.take_along_axis(boxes, rng.integers(0, count, (images, len(points), 1)), 1)
        predicted = np.where(rng.random((images, len(points), 1)) < 0.5, aims, predicted)
    predicted += rng.normal(0, 1, predicted.shape)
    scores = rng.uniform(0.01, 0.99, (images, len(points), 4)).astype("f4")
    labels = rng.integers(1, 4, (images, count))
    return Scene(boxes, labels, predicted, scores[..., :3].copy(), scores[..., 3].copy())


class Rule(NamedTuple):
    kind: type
    oracle: Callable
    prediction_count: int
    options: list

    def predictions(self, scene):
        return scene[2 : 2 + self.prediction_count]

    def run(self, points, scene, call_options=(), **options):
        return self.kind(points, **options)(
            scene.boxes, scene.labels, *self.predictions(scene), **dict(call_options)
        )


RULES = {
    "task-aligned": Rule(
        gpubox.TaskAlignedAssigner,
        oracle_points.task_aligned,
        2,
        [{}, {"top_k": 7, "keep": 1}, {"top_k": 40, "keep": 35}, {"alpha": 0, "beta": 1}],
    ),
    "SimOTA": Rule(
        gpubox.SimOTAAssigner, oracle_points.simota, 3, [{}, {"radius": 2.5}, {"radius": 0.4}]
    ),
    "ATSS": Rule(gpubox.ATSSAssigner, oracle_points.atss, 0, [{}, {"top_k": 1}, {"top_k": 50}]),
    "FCOS": Rule(gpubox.FCOSAssigner, oracle_points.fcos, 0, [{}, {"radius": 3}]),
}
