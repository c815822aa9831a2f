"""Seeded batches for the assigners that read a detector's predictions.

Corners lie on a lattice of 1/64 pixel, so that the peers' changes of box format round nothing.
"""

from typing import NamedTuple

import numpy as np

from . import workloads


class Layout(NamedTuple):
    """A square image's points. An anchor is a square of `scale` strides about its point."""

    side: int
    strides: tuple = (8, 16, 32)
    offset: float = 0.5
    scale: int = 1

    @property
    def counts(self):
        return [(self.side // stride) ** 2 for stride in self.strides]

    def points(self):
        """(A, 2) centres in pixels, and (A,) strides."""
        cells = [np.indices([self.side // stride] * 2).reshape(2, -1) for stride in self.strides]
        strides = np.repeat(np.float32(self.strides), self.counts)
        return (np.hstack(cells)[::-1].T + self.offset).astype("f4") * strides[:, None], strides

    def anchors(self):
        centres, strides = self.points()
        half = self.scale * strides[:, None] / 2
        return np.hstack([centres - half, centres + half])


class Scene(NamedTuple):
    boxes: np.ndarray  # (B, G, 4), padded with zeros.
    labels: np.ndarray  # (B, G)
    predicted: np.ndarray | None = None  # (B, A, 4)
    logits: np.ndarray | None = None  # (B, A, C)
    objectness: np.ndarray | None = None  # (B, A) logits.

    def rolled(self, steps):
        """The same work in other memory and in another order."""
        return Scene(*(None if part is None else np.roll(part, steps, 0) for part in self))


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def coco_like(images):
    """A list of each image's boxes in 0..1: seven on average, and many in a few."""
    ((boxes, labels),) = workloads.batches(images, 7, variants=1)
    return [own[real > 0] for own, real in zip(boxes, labels, strict=True)]


def mosaics_of(images):
    """Every four images as one."""
    corners = np.tile([[0, 0], [1, 0], [0, 1], [1, 1]], 2)
    tiles = [(boxes + corners[index % 4]) / 2 for index, boxes in enumerate(images)]
    return [np.vstack(tiles[start : start + 4]) for start in range(0, len(tiles), 4)]


def mosaics(images):
    return mosaics_of(coco_like(4 * images))


def crowds(images, fewest=100, most=700):
    rng, counts = np.random.default_rng(images), np.linspace(fewest, most, images, dtype=int)
    return [workloads.boxes(rng, count, workloads.FACES) for count in rng.permutation(counts)]


# Each case's 16 images, their side, the number of classes, and whether the model is half-trained.
CASES = {
    "COCO-like boxes": (coco_like, 640, 80, True),
    "mosaics": (mosaics, 640, 80, True),
    "crowds of 100 to 700": (crowds, 640, 80, True),
    "COCO-like boxes, untrained": (coco_like, 640, 80, False),
    "COCO-like boxes, 1280 pixels": (coco_like, 1280, 80, True),
    "COCO-like boxes, 1 class": (coco_like, 640, 1, True),
    "COCO-like boxes, 1,203 classes": (coco_like, 640, 1203, True),
}


def _on_lattice(corners):
    return (np.round(corners * 64) / 64).astype("f4")


def truth(images, side, classes):
    """A scene without predictions, in pixels, from a list of each image's boxes in 0..1."""
    rng = np.random.default_rng(classes)
    boxes = np.zeros((len(images), max(map(len, images)), 4), "f4")
    for padded, own in zip(boxes, images, strict=True):
        own = _on_lattice(own * side)
        own = own[(own[:, 2:] > own[:, :2]).all(axis=1)]
        padded[: len(own)] = own
    return Scene(boxes, rng.integers(1, classes + 1, boxes.shape[:2]) * boxes.any(axis=-1))


def _background_logits(rng, shape, trained):
    """Drawn for one image and shifted for the rest, as 1,203 classes would take seconds."""
    first = rng.standard_normal(shape[1:], "f4") * (1 if trained else 0.2) - (6 if trained else 4.6)
    return np.stack([np.roll(first, 101 * image, 0) for image in range(shape[0])])


def _jittered(rng, boxes, spread):
    sides = boxes[:, 2:] - boxes[:, :2]
    centres = boxes[:, :2] + sides * (0.5 + spread * rng.normal(size=sides.shape))
    sides = sides * np.exp(spread * rng.normal(size=sides.shape))
    return np.hstack([centres - sides / 2, centres + sides / 2])


def with_point_predictions(scene, layout, classes, trained):
    """Half-trained, a point predicts the nearest box, and the better the nearer it is.

    Untrained, it predicts 7.5 strides to each side, as a new YOLO head does.
    """
    rng, (centres, strides) = np.random.default_rng(0), layout.points()
    shape = len(scene.boxes), len(centres)
    reach = strides[:, None] * rng.normal(*((2, 0.3) if trained else (7.5, 0.3)), (*shape, 4))
    predicted = np.tile(centres, 2) + reach * (-1, -1, 1, 1)
    logits = _background_logits(rng, (*shape, classes), trained)
    objectness = rng.normal(-4.6, 0.5, shape).astype("f4")
    for image, labels in enumerate(scene.labels if trained else ()):
        if not len(boxes := scene.boxes[image, labels > 0]):
            continue
        spans = np.maximum(boxes[:, 2:] - boxes[:, :2], 16)
        middles = (boxes[:, :2] + boxes[:, 2:]) / 2
        distances = np.maximum(
            *(abs(centres[:, i, None] - middles[:, i]) / spans[:, i] for i in (0, 1))
        )
        near = np.flatnonzero(distances.min(axis=1) < 1)
        rows = distances[near].argmin(axis=1)
        distance = distances[near, rows]
        predicted[image, near] = _jittered(rng, boxes[rows], 0.08 + 0.3 * distance[:, None])
        logits[image, near, labels[rows] - 1] = rng.normal(0.5 - 4 * distance)
        objectness[image, near] = rng.normal(1 - 4 * distance)
    return scene._replace(predicted=_on_lattice(predicted), logits=logits, objectness=objectness)


def with_query_predictions(scene, side, queries, classes, trained):
    """In 0..1. Half-trained, up to three queries lie near each box, and the rest anywhere."""
    rng, images = np.random.default_rng(0), len(scene.boxes)
    boxes = scene.boxes / side
    predicted = workloads.boxes(rng, images * queries).reshape(images, queries, 4)
    logits = _background_logits(rng, (images, queries, classes), trained)
    for image, labels in enumerate(scene.labels if trained else ()):
        rows = np.tile(np.flatnonzero(labels), 3)[:queries]
        near = rng.permutation(queries)[: len(rows)]
        predicted[image, near] = _jittered(rng, boxes[image, rows], 0.15)
        logits[image, near, labels[rows] - 1] = rng.normal(-1, 1, len(rows))
    return Scene(boxes, scene.labels, predicted, logits)


def with_proposals(scene, side, count):
    """`predicted` is `count` proposals an image: its own boxes, a quarter near them, and noise."""
    rng, images = np.random.default_rng(0), len(scene.boxes)
    proposals = workloads.boxes(rng, images * count).reshape(images, count, 4) * side
    for own, boxes, labels in zip(proposals, scene.boxes, scene.labels, strict=True):
        if len(boxes := boxes[labels > 0]):
            own[: count // 4] = _jittered(rng, rng.choice(boxes, count // 4), 0.2)
            own[-len(boxes) :] = boxes
    return scene._replace(predicted=proposals)


def boxes_without_a_positive(scene, matches):
    return int((scene.labels > 0).sum()) - sum(len(set(own[own >= 0])) for own in matches)
