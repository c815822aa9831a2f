"""Draws rules.png: the positives of the same four boxes under each assigner."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import gpubox

SHAPE = 192, 256
STRIDES = 8, 16, 32
BOXES = np.float32(
    [(14, 22, 150, 170), (106, 98, 190, 156), (214, 26, 233, 122), (190, 62, 195, 67)]
)
LABELS = np.array([1, 2, 3, 4])
COLOURS = np.array(["#0072b2", "#d55e00", "#009e73", "#cc79a7"])
POINTS = gpubox.anchors.points(SHAPE, STRIDES, pixels=True)


def half_trained():
    """Each point predicts the nearest box, and does so best at a spot off that box's centre."""
    cells = gpubox.box_convert(POINTS.boxes, "xyxy", "cxcywh")
    sides = BOXES[:, 2:] - BOXES[:, :2]
    spots = BOXES[:, :2] + sides * (0.4, 0.3)
    distances = np.linalg.norm((cells[:, None, :2] - spots) / (sides + 16), axis=-1)
    nearest, error = distances.argmin(1), 0.08 + 0.3 * distances.min(1, keepdims=True)
    noise = np.random.default_rng(0).uniform(-1, 1, cells.shape) * error
    return BOXES[nearest] + noise * np.tile(sides[nearest], 2), 0.9 * np.exp(-3 * distances)


def rules():
    """Each panel's title, anchors and targets."""
    squares = gpubox.anchors.points(SHAPE, STRIDES, scale=4, pixels=True)
    yield "Assigner", squares, gpubox.Assigner(squares)(BOXES)
    yield "ATSSAssigner", squares, gpubox.ATSSAssigner(squares)(BOXES)
    yield "FCOSAssigner", POINTS, gpubox.FCOSAssigner(POINTS)(BOXES)
    predicted, scores = half_trained()
    for kind in gpubox.TaskAlignedAssigner, gpubox.SimOTAAssigner:
        yield kind.__name__, POINTS, kind(POINTS)(BOXES, LABELS, predicted, scores)
    boxes, predicted = (gpubox.normalize_bboxes(each, SHAPE) for each in (BOXES, predicted))
    yield "HungarianAssigner", POINTS, gpubox.HungarianAssigner()(boxes, LABELS, predicted, scores)


figure = Figure(figsize=(10, 5.8), layout="constrained")
strides = gpubox.box_convert(POINTS.boxes, "xyxy", "cxcywh")[:, 2]
for axes, (name, anchors, targets) in zip(figure.subplots(2, 3).flat, rules(), strict=True):
    centres, positive = (
        gpubox.box_convert(anchors.boxes, "xyxy", "cxcywh")[:, :2],
        targets.labels > 0,
    )
    axes.scatter(*centres[strides == STRIDES[0]].T, s=1, c="#cccccc", lw=0)
    for (x1, y1, x2, y2), colour in zip(BOXES, COLOURS, strict=True):
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, ec=colour, lw=1.5))
    colours = COLOURS[targets.matches[positive]]
    axes.scatter(*centres[positive].T, s=strides[positive] ** 2 / 6, c=colours, alpha=0.75, lw=0)
    axes.set(xlim=(0, SHAPE[1]), ylim=(SHAPE[0], 0), aspect="equal", xticks=[], yticks=[])
    axes.set_title(f"{name}: {positive.sum()} positives", size=11)
for stride in STRIDES:
    axes.scatter([], [], s=stride**2 / 6, c="#555555", lw=0, label=f"a positive at stride {stride}")
figure.legend(loc="outside lower center", ncols=3, frameon=False)
figure.savefig(Path(__file__).with_name("rules.png"), dpi=100)
