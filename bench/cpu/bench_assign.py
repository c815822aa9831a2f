"""Assignment: the usual batches, other sizes and anchor sets, and the hard cases."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox import anchors as presets

from .. import peers
from ..contenders import FLOOR, OURS, enter
from ..workloads import CROWD, FACES, LARGE_OBJECTS, VARIANCES, batches, boxes


def retinanet():
    return presets.retinanet((800, 1344))


def custom():
    grids = [(52, 76), (26, 38), (13, 19)]
    return presets.grid((416, 608), grids, [(12, 25), (45, 70), (120, 200, 330)], (0.4, 1.3))


def shuffled():
    return np.random.default_rng(0).permutation(presets.ssd300().boxes)


def shapeless():
    return boxes(np.random.default_rng(0), 20_000)


def identical_boxes():
    box = np.float32([0.3, 0.3, 0.5, 0.6])
    return [(np.tile(box, (1, 500, 1)), np.ones((1, 500), np.int32))]


voc_like, coco_like = partial(batches, 32, 3, LARGE_OBJECTS), partial(batches, 32, 12)
one_image = partial(batches, 1, 3, LARGE_OBJECTS)

CASES = {
    "SSD300 x 32, 3 boxes each": (presets.ssd300, voc_like),
    "SSD300 x 32, 12 boxes each": (presets.ssd300, coco_like),
    "201,600 anchors x 8, 8 boxes each": (retinanet, partial(batches, 8, 8)),
    "201,600 anchors x 4 crowds of 130": (retinanet, partial(batches, 4, 130, CROWD)),
    "SSD300, one image, 3 boxes": (presets.ssd300, one_image),
    "SSD300 x 320, 5 boxes each": (presets.ssd300, partial(batches, 320, 5)),
    "SSDlite x 24, 7 boxes each": (presets.ssdlite320, partial(batches, 24, 7)),
    "SSD512 x 16, 5 boxes each": (presets.ssd512, partial(batches, 16, 5, LARGE_OBJECTS)),
    "custom 21,242 anchors x 12, 20 boxes each": (custom, partial(batches, 12, 20)),
    "20,000 random anchors x 16, 8 boxes each": (shapeless, partial(batches, 16, 8)),
    "shuffled SSD300 x 32, 12 boxes each": (shuffled, coco_like),
    "SSD300 x 32 crowds of tiny faces": (presets.ssd300, partial(batches, 32, 60, FACES)),
    "SSD300, 500 identical boxes": (presets.ssd300, identical_boxes),
}
RULES = {
    "the default rule": {},
    **{
        f"force={force}": {"force": force} for force in ("last", "first", "ties", "ties-last", None)
    },
    "an ignore band": {"ignore_from": 0.4},
    "two ignore regions an image": {},
}


def assert_right(found, anchors, batch, contender, **settings):
    """gpubox must equal its definition. A peer may break ties, and round, in its own way."""
    settings = {"variances": VARIANCES, "backend": "numpy", **settings}
    labels, offsets = np.asarray(found[0]), np.asarray(found[1])
    if contender in peers.ASSIGN:
        expected = gpubox.Assigner(anchors, force="last", **settings)(*batch)
        assert (labels != expected.labels).sum() <= 2 * (batch[1] > 0).sum()
        both = (labels > 0) & (labels == expected.labels)
        assert np.median(abs(offsets - expected.offsets)[both]) < 1e-3
    else:
        expected = gpubox.Assigner(anchors, **settings)(*batch)
        assert_array_equal(labels, expected.labels)
        assert_allclose(offsets, expected.offsets, rtol=1e-5, atol=1e-5)


def race(measure, row, contender, anchors, inputs, function, **settings):
    rivals = {name: partial(build, anchors) for name, build in peers.ASSIGN.items()}
    call, converted = enter(contender, function, inputs, rivals)
    if contender != FLOOR:
        assert_right(call(*converted[0]), anchors, inputs[0], contender, **settings)
    measure(row, contender, call, converted)


@pytest.mark.parametrize("contender", [*OURS, FLOOR, *peers.ASSIGN])
@pytest.mark.parametrize("case", CASES)
def test_assign(measure, case, contender):
    anchors, inputs = (make() for make in CASES[case])
    assign = gpubox.Assigner(anchors, variances=VARIANCES)
    race(measure, f"assign, {case}", contender, anchors, inputs, assign)


@pytest.mark.parametrize("contender", ["gpubox", FLOOR, *peers.ASSIGN])
def test_a_voc_folder(measure, voc_data, contender):
    name, data = voc_data
    images = min(32, len(data))
    # Loaded as one batch and then split, so that all have one shape.
    boxes, labels = data.batch(range(min(8, len(data) // images) * images))
    inputs = [(boxes[i : i + images], labels[i : i + images]) for i in range(0, len(boxes), images)]
    assign = gpubox.Assigner(presets.ssd300(), variances=VARIANCES)
    race(measure, f"assign, SSD300 x {images} of {name}", contender, assign.anchors, inputs, assign)


@pytest.mark.parametrize("contender", ["gpubox", "torchvision"])
@pytest.mark.parametrize("size", ["one image", "32 images"])
@pytest.mark.parametrize("way", ["a new Assigner", "ssd_bboxes_encode"])
def test_unprepared_anchors(measure, way, size, contender):
    anchors, inputs = presets.ssd300(), one_image() if size == "one image" else voc_like()

    def anew(boxes, labels):
        return gpubox.Assigner(anchors, variances=VARIANCES)(boxes, labels)

    row = f"{way}, SSD300, {size}"
    if way == "ssd_bboxes_encode" and contender == "gpubox":
        rows = [(np.dstack(batch).astype(np.float32), anchors) for batch in inputs]
        found = gpubox.ssd_bboxes_encode(*rows[0])
        assert_right(found, anchors, inputs[0], contender, variances=(1, 1, 1, 1))
        measure(row, contender, gpubox.ssd_bboxes_encode, rows)
    else:
        race(measure, row, contender, anchors, inputs, anew)


@pytest.mark.parametrize("contender", ["gpubox", "torchvision"])
@pytest.mark.parametrize("case", list(CASES)[:4])
def test_the_numpy_backend(measure, case, contender):
    anchors, inputs = (make() for make in CASES[case])
    assign = gpubox.Assigner(anchors, variances=VARIANCES, backend="numpy")
    race(measure, f"numpy backend: assign, {case}", contender, anchors, inputs, assign)


@pytest.mark.parametrize("rule", RULES)
def test_rules(measure, rule):
    anchors, inputs = presets.ssd300(), coco_like()
    regions = boxes(np.random.default_rng(0), 64).reshape(32, 2, 4) if "regions" in rule else None
    assign, definition = (
        partial(gpubox.Assigner(anchors, backend=name, **RULES[rule]), ignore_regions=regions)
        for name in (None, "numpy")
    )
    assert_array_equal(assign(*inputs[0]).matches, definition(*inputs[0]).matches)
    measure(f"assign with {rule}, SSD300 x 32, 12 boxes each", "gpubox", assign, inputs)


@pytest.mark.parametrize("contender", ["gpubox", "NumPy IoU of 20 boxes"])
def test_a_million_anchors(measure, benchmark, contender):
    anchors, inputs = presets.retinanet((2304, 2304)).boxes, batches(1, 2000, CROWD, variants=2)

    def anew(boxes, labels):
        return gpubox.Assigner(anchors)(boxes, labels)

    def matrix(boxes, _):
        return gpubox.box_iou(boxes[0, :20], anchors, backend="numpy")

    if contender == "gpubox":
        assert set(anew(*inputs[0]).matches[0]) == set(range(-1, 2000))
        tracemalloc.start()
        outputs = sum(part.nbytes for part in anew(*inputs[0]))
        benchmark.extra_info["peak_mb"] = (tracemalloc.get_traced_memory()[1] - outputs) / 1e6
        tracemalloc.stop()
    row = "a new Assigner, 2,000 boxes on 994,356 anchors"
    measure(row, contender, anew if contender == "gpubox" else matrix, inputs)
