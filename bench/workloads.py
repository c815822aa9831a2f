"""Seeded inputs that look like a detector's: boxes, losses, proposals and scores."""

import numpy as np

import gpubox

VARIANCES = (0.1, 0.1, 0.2, 0.2)

# The median side of a box as a share of the image, and the spread of its logarithm.
LARGE_OBJECTS = 0.33, 0.75  # Like Pascal VOC.
MIXED_OBJECTS = 0.14, 0.95  # Like COCO.
CROWD = 0.04, 0.6
FACES = 0.018, 0.7  # Like WIDER FACE.


def boxes(rng, count, sizes=MIXED_OBJECTS):
    """(count, 4) float32 boxes in 0..1."""
    median, spread = sizes
    sides = median * np.exp(rng.normal(0, spread, (count, 1)) + rng.normal(0, 0.3, (count, 2)))
    sides = sides.clip(0.004, 0.98)
    starts = rng.beta(1.5, 1.5, (count, 2)) * (1 - sides)
    if sizes is FACES:  # They stand in rows, so they compete for anchors.
        starts[:, 1] = (0.4 + 0.15 * rng.random(count)) * (1 - sides[:, 1])
    return np.hstack([starts, starts + sides]).astype(np.float32)


def batches(images, mean_count, sizes=MIXED_OBJECTS, variants=8):
    """Several zero-padded (boxes, labels) batches of one shape.

    Benchmarks take them in turn, so that no branch predictor learns one by heart.
    """
    rng = np.random.default_rng(images)
    # Counts are geometric, as in real datasets, but a few images get the mean count each.
    quantiles = (np.arange(images) + 0.5) / images
    counts = np.round(1 - (mean_count - 1) * np.log(quantiles)).astype(int)
    if images <= 4:
        counts[:] = mean_count
    result = []
    for _ in range(variants):
        padded = np.zeros((images, counts.max(), 4), np.float32)
        labels = np.zeros(padded.shape[:2], np.int32)
        for image, count in enumerate(rng.permutation(counts)):
            padded[image, :count] = boxes(rng, count, sizes)
            labels[image, :count] = rng.integers(1, 21, count)
        result.append((padded, labels))
    return result


def loss_batches(rows, length, variants=4):
    """Several (losses, labels) of that shape, with about 0.5% positives."""
    rng = np.random.default_rng(length)
    result = []
    for _ in range(variants):
        losses = np.exp(rng.standard_normal((rows, length), np.float32) * 1.5 - 3)
        share = 0.005 * rng.gamma(2, 0.5, (rows, 1))
        result.append((losses, (rng.random((rows, length), np.float32) < share).astype(np.int32)))
    return result


def proposals(rng, count):
    """(boxes, scores) in pixels, in clusters of about ten around each object."""
    objects = boxes(rng, count // 10 + 1)
    picked = objects[rng.integers(len(objects), size=count)]
    jitter = rng.normal(0, 0.12, (count, 4)).astype(np.float32)
    return gpubox.decode_boxes(jitter, picked) * 800, rng.random(count, np.float32)


def network_outputs(rng, anchors, images, columns, trained):
    """(offsets, probabilities): sure of a few objects if `trained`, else near uniform."""
    shape = images, len(anchors)
    offsets = rng.standard_normal((*shape, 4), np.float32) * 0.5
    logits = rng.standard_normal((*shape, columns), np.float32) * (1 if trained else 0.2)
    if trained:
        truth = boxes(rng, images * 6).reshape(images, 6, 4)
        labels = rng.integers(1, columns, (images, 6))
        assign = gpubox.Assigner(anchors, threshold=0.35, variances=VARIANCES)
        targets = assign(truth, labels)
        offsets += targets.offsets
        np.put_along_axis(logits, targets.labels[..., None], 7.5, axis=-1)
    weights = np.exp(logits)
    return offsets, weights / weights.sum(axis=-1, keepdims=True)
