"""Calls that reach the kernels' rarer paths, and their comparison with the definition.

A case takes a backend's name and returns a tuple of arrays.
"""

import warnings

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox._arrays import dtype_named, gpu, to_numpy
from tests.oracles.losses import scene
from tests.support.point_rules import RULES, scene_for
from tests.support.strategies import lattice_boxes, smooth_boxes


def assert_equals_definition(case, *arguments):
    compare = assert_close if case is losses else assert_same
    compare(case("cuda", *arguments), case("numpy", *arguments))


def assert_close(found, expected):
    for part, wanted in zip(found, expected, strict=True):
        assert part.dtype == wanted.dtype
        rtol = 1e-2 if part.itemsize == 2 else 2e-5
        assert_allclose(part.astype("f8"), wanted.astype("f8"), rtol, 1e-7)


def assert_same(found, expected):
    """Only arrays of boxes or offsets may differ, and only by rounding."""
    for part, expected_part in zip(found, expected, strict=True):
        if expected_part.dtype.kind == "f" and expected_part.shape[-1:] == (4,):
            assert_allclose(part, expected_part, rtol=1e-5, atol=1e-5, strict=True)
        else:
            assert_array_equal(part, expected_part, strict=True)


def colliding_boxes(images, rows):
    """(anchors, boxes) on a lattice so small that most boxes tie and contest their anchors."""
    rng = np.random.default_rng(0)
    boxes = lattice_boxes(rng, images * rows, span=5, largest=4).reshape(images, rows, 4)
    return lattice_boxes(rng, 300, span=8) + 0.5, boxes + 2


def collisions(backend, force="bipartite"):
    anchors, boxes = colliding_boxes(2, 40)
    return gpubox.Assigner(anchors, threshold=0.3, force=force, backend=backend)(boxes)


def identical_boxes(backend):
    anchors, boxes = colliding_boxes(1, 1)
    return gpubox.Assigner(anchors, backend=backend)(boxes.repeat(30, axis=1))


def tied_mining(backend, shape=(2, 3000), dtype="f4", label_dtype="i4"):
    rng = np.random.default_rng(1)
    losses = (1 + rng.integers(0, 9, shape) * float(ml_dtypes.finfo(dtype).eps)).astype(dtype)
    labels = rng.choice([1, -1, 0], shape, p=[0.1, 0.1, 0.8]).astype(label_dtype)
    return (gpubox.hard_negative_mining(losses, labels, backend=backend),)


def tied_mining_of_long_rows(backend, dtype="f4", label_dtype="i4"):
    return tied_mining(backend, (2, 41_003), dtype, label_dtype)


def dense_nms(backend, count=300, classes=None):
    rng = np.random.default_rng(2)
    boxes, scores = lattice_boxes(rng, count, span=int(count**0.5)), rng.integers(0, 50, count)
    labels = classes and rng.integers(0, classes, count)
    return (gpubox.nms(boxes, scores, 0.25, labels=labels, backend=backend),)


def tied_detection(backend, dtype="f4", iou_threshold=0.45, top_k=1100, max_detections=1200):
    """More candidates, and more detections, than a block has threads."""
    rng = np.random.default_rng(3)
    assign = gpubox.Assigner(smooth_boxes(rng, 1300, 0.03, 0.15), backend=backend)
    offsets = rng.normal(0, 0.1, (1, 1300, 4)).astype("f4")
    scores = rng.random((1, 1300, 3)).round(2).astype(dtype)
    return assign.detect(
        offsets,
        scores,
        background=True,
        iou_threshold=iou_threshold,
        top_k=top_k,
        max_detections=max_detections,
    )


def arithmetic(backend):
    """A padded list, and a formula with every kind of operand."""
    boxes = smooth_boxes(np.random.default_rng(5), 12).reshape(2, 6, 4)
    boxes = gpu.move(boxes, 0 if backend == "cuda" else None)
    matches = gpubox.Assigner(boxes[0], backend=backend)([boxes[0], boxes[1, :2]]).matches
    cropped = gpubox.crop_boxes(boxes, boxes[:, 0], image_shape=boxes[:, 1, 2:])
    return to_numpy(matches), to_numpy(cropped)


def point_rule(backend, name="task-aligned", **options):
    """A crowd in which boxes contest points, and many need a forced one."""
    points = gpubox.anchors.points((64, 96), scale=4, pixels=True)
    scene = scene_for(np.random.default_rng(6), points, 40)
    with warnings.catch_warnings(action="ignore"):
        return RULES[name].run(points, scene, backend=backend, **options)[:3]


def far_points(backend, name="ATSS"):
    """Points so far out that float32 rounds them by a tenth of a cell, with sides through them."""
    rng, steps = np.random.default_rng(7), np.arange(12) * 2.7 + 4_000_000.12
    centres = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    points = gpubox.Anchors.from_points(centres, np.full(len(centres), 2.7), (5e6, 5e6))
    scene = scene_for(rng, points, 30)
    starts = rng.choice(steps, (2, 30, 2)) + rng.choice([-0.25, 0, 0.25], (2, 30, 2))
    boxes = np.dstack([starts, starts + rng.choice([2.7, 3, 5.4, 5.7], (2, 30, 2))]).astype("f4")
    scene = scene._replace(boxes=boxes, predicted=np.tile(points.boxes, (2, 1, 1)))
    return RULES[name].run(points, scene, backend=backend)[:3]


def more_levels_than_threads(backend, name):
    rng = np.random.default_rng(8)
    points = gpubox.Anchors.from_points(rng.random((140, 2)) * 64, 8 + np.arange(140), (64, 64))
    with warnings.catch_warnings(action="ignore"):
        return RULES[name].run(points, scene_for(rng, points, 4), backend=backend)[:3]


def overlaps(backend, kind="iou", dtype="f4"):
    boxes = smooth_boxes(np.random.default_rng(4), 40, 0.2).astype(dtype)
    return (gpubox.box_iou(boxes[:9], boxes[9:], kind=kind, backend=backend),)


# Columns, dtype, gamma, and whether the outputs are slices of one head's.
LOSS_VARIANTS = [
    (21, "float32", 2, False),
    (3, "bfloat16", 0, False),
    (70, "float16", 1, True),
    (300, "float64", 1.5, False),
]


def losses(backend, columns=21, dtype="float32", gamma=2, sliced=False):
    """Both losses and their gradients, over several blocks, the last of which is not full."""
    anchors = 1101 if columns < 50 else 61
    logits, offsets, targets, quality = scene((3, anchors, columns), dtype_named(dtype))
    if sliced:
        head = gpu.move(np.concatenate([offsets, logits], -1), 0 if backend == "cuda" else None)
        logits, offsets = head[..., 4:], head[..., :4]
    options = {"return_gradient": True, "backend": backend}
    found = (
        *gpubox.focal_loss(logits, targets.labels, gamma=gamma, quality=quality, **options),
        *gpubox.multibox_loss(logits, offsets, targets, **options),
    )
    return [to_numpy(part) for part in found]
