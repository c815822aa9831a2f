"""The usual way to choose anchors, as the rival of `anchors.fit`."""

import numpy as np

import gpubox


def kmeans(points, count, rng):
    """Lloyd's algorithm from a k-means++ start to convergence: the error, and the centres."""

    def distances(centres):
        return sum((points[:, axis] - centres[:, axis, None]) ** 2 for axis in (0, 1))

    centres = points[[rng.integers(len(points))]]
    while len(centres) < count:
        weights = distances(centres).min(axis=0)
        centres = np.vstack([centres, rng.choice(points, p=weights / weights.sum())])
    for _ in range(300):
        nearest = distances(centres).argmin(axis=0)
        sums = np.transpose([np.bincount(nearest, values, count) for values in points.T])
        before, centres = centres, sums / np.bincount(nearest, minlength=count).clip(1)[:, None]
        if (before == centres).all():
            break
    return distances(centres).min(axis=0).sum(), centres


def kmeans_anchors(boxes, image_shape):
    """On sizes and on log sizes: the best of ten runs, dealt by area to strides 8, 16 and 32."""
    sides = (boxes[:, 2:] - boxes[:, :2]).astype(float) * image_shape[::-1]
    rng = np.random.default_rng(0)
    for forth, back in ((np.array, np.array), (np.log, np.exp)):
        shapes = back(min((kmeans(forth(sides), 9, rng) for _ in range(10)), key=lambda r: r[0])[1])
        levels = shapes[shapes.prod(axis=1).argsort()].reshape(3, 3, 2)
        yield gpubox.anchors.from_shapes(image_shape, (8, 16, 32), levels)


def share_passing(boxes, anchors):
    """The share of the boxes that have an anchor with an IoU over 0.5."""
    chunks = np.array_split(boxes, len(boxes) // 100 + 1)
    return np.mean(np.concatenate([gpubox.box_iou(c, anchors).max(axis=1) for c in chunks]) > 0.5)
