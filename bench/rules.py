"""Each rule: its usual points, gpubox's assigner, its real peer and its dense form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gpubox

from . import scenes
from .peers import dense_points, points


class Rule(NamedTuple):
    assigner: str
    library: str
    peer: Callable
    dense: Callable
    offset: float = 0.5
    scale: int = 1
    reads_predictions: bool = True

    def layout(self, side, strides=(8, 16, 32)):
        return scenes.Layout(side, strides, self.offset, self.scale)

    def scene(self, images, layout, classes, trained):
        truth = scenes.truth(images, layout.side, classes)
        if not self.reads_predictions:
            return truth
        return scenes.with_point_predictions(truth, layout, classes, trained)

    def build(self, layout, **settings):
        shape, cell = (layout.side,) * 2, {"offset": layout.offset, "scale": layout.scale}
        anchors = gpubox.anchors.points(shape, layout.strides, **cell, pixels=True)
        return getattr(gpubox, self.assigner)(anchors, **settings)

    def ours(self, layout, convert, **settings):
        """gpubox in the form of a peer, on the arrays that `convert` makes of NumPy's."""
        assign = self.build(layout, **settings)
        return as_peer(
            assign, convert, settings.get("from_logits"), self.assigner == "SimOTAAssigner"
        )


def as_peer(assign, convert, from_logits=False, with_objectness=False):
    def arguments(scene):
        if scene.logits is None:
            return convert(scene.boxes, scene.labels)
        scores = [scene.logits, scene.objectness] if with_objectness else [scene.logits]
        return convert(*scene[:3], *(scores if from_logits else map(scenes.sigmoid, scores)))

    def call_with_objectness(*batch):
        return assign(*batch[:-1], objectness=batch[-1])

    def read(_, targets):
        return np.asarray(targets.matches), np.asarray(targets.quality)

    return points.Peer(arguments, call_with_objectness if with_objectness else assign, read)


RULES = {
    "task-aligned": Rule(
        "TaskAlignedAssigner",
        "ultralytics",
        points.ultralytics_task_aligned,
        dense_points.task_aligned,
    ),
    "SimOTA": Rule("SimOTAAssigner", "YOLOX", points.yolox_simota, dense_points.simota),
    "ATSS": Rule(
        "ATSSAssigner",
        "mmdetection",
        points.mmdet_atss,
        dense_points.atss,
        offset=0,
        scale=8,
        reads_predictions=False,
    ),
    "FCOS": Rule(
        "FCOSAssigner",
        "torchvision",
        points.torchvision_fcos,
        dense_points.fcos,
        offset=0,
        reads_predictions=False,
    ),
}
