import math
import random
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest

from gpubox import Detections, voc
from tests.voc.files import hard, obj, write_root, xml

CLASSES = ["cat", "dog", "cow"]
SIDE = 8  # a coarse grid, for many ties, and a power of two, so that no coordinate is rounded
A, B, NOWHERE = (0, 0, 4, 4), (4, 4, 8, 8), (0, 6, 1, 8)


def dataset(root, truth, **options):
    """`truth` has a list of (label, box, difficult) for each image."""
    for index, objects in enumerate(truth):
        elements = [(hard if flag else obj)(CLASSES[k - 1], box) for k, box, flag in objects]
        write_root(root, **{f"{index:03}": xml(*elements, size=(SIDE, SIDE))})
    return voc.load(root, CLASSES, origin=0, **options)


def pack(found, width=12):
    """`found` has a list of (label, box, score) for each image."""
    boxes, scores = np.zeros((len(found), width, 4), "f"), np.zeros((len(found), width), "f")
    labels = np.zeros(scores.shape, np.int32)
    for image, rows in enumerate(found):
        for row, (label, box, score) in enumerate(rows):
            labels[image, row], boxes[image, row], scores[image, row] = label, box, score
    return Detections(boxes / SIDE, scores, labels, np.array([len(rows) for rows in found]))


def iou(a, b):
    overlap = math.prod(max(0, min(a[k + 2], b[k + 2]) - max(a[k], b[k])) for k in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return Fraction(overlap, areas - overlap)


def oracle(truth, found, label, threshold, method):
    to_find = sum(k == label and not flag for objects in truth for k, _, flag in objects)
    if not to_find:
        return math.nan
    ranked = [(s, i, box) for i, rows in enumerate(found) for k, box, s in rows if k == label]
    taken, misses, curve = set(), 0, []
    for _, image, box in sorted(ranked, key=lambda detection: -detection[0]):
        overlaps = [iou(box, other) if k == label else 0 for k, other, _ in truth[image]]
        best = overlaps.index(max(overlaps)) if max(overlaps, default=0) >= threshold else None
        if best is not None and truth[image][best][2]:
            continue
        if best is None or (image, best) in taken:
            misses += 1
        else:
            taken.add((image, best))
        curve.append((Fraction(len(taken), to_find), len(taken) / (len(taken) + misses)))

    def best_precision(recall):
        return max((p for r, p in curve if r >= recall), default=0)

    if method == "11-point":
        return sum(best_precision(Fraction(k, 10)) for k in range(11)) / 11
    recalls = sorted({0, *(r for r, _ in curve)})
    return sum((high - low) * best_precision(high) for low, high in pairwise(recalls))


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_the_oracle(tmp_path, seed):
    rng = random.Random(seed)

    def rows(most, values):
        corners = lambda: (*rng.choices(range(3), k=2), *rng.choices(range(3, 8), k=2))  # noqa: E731
        count = rng.randint(0, most)
        return [(rng.randint(1, 3), corners(), rng.choice(values)) for _ in range(count)]

    truth = [rows(6, [False, False, True]) for _ in range(10)]
    data = dataset(tmp_path, truth, difficult=("keep", "drop", "ignore")[seed % 3])
    indices = rng.choices(range(10), k=rng.randint(1, 12))
    found = [rows(12, [0.25, 0.5, 0.75, 1]) for _ in indices]
    for method, threshold in product(["all-point", "11-point"], [0.25, 0.5, 0.75]):
        options = {"iou_threshold": threshold, "method": method}
        result = voc.average_precision(pack(found), data, indices, **options)
        chosen = [truth[index] for index in indices]
        expected = [oracle(chosen, found, label, threshold, method) for label in (1, 2, 3)]
        assert list(result.per_class.values()) == pytest.approx(expected, nan_ok=True)
        assert result.mean == pytest.approx(np.nanmean(expected))


@pytest.fixture
def data(tmp_path):
    return dataset(tmp_path, [[(1, A, False), (2, B, False)], [(1, B, False), (1, A, True)]])


# Of the cats: a hit, a difficult one, a duplicate, a miss, a hit.
FOUND = [[(1, A, 0.9), (1, A, 0.7)], [(1, A, 0.8), (1, NOWHERE, 0.6), (1, B, 0.5)]]


@pytest.mark.parametrize(("method", "cat"), [("all-point", 0.75), ("11-point", 8.5 / 11)])
def test_worked_case(data, method, cat):
    result = voc.average_precision(pack(FOUND), data, [0, 1], method=method)
    assert result.per_class == pytest.approx({"cat": cat, "dog": 0, "cow": math.nan}, nan_ok=True)
    assert result.mean == pytest.approx(cat / 2)


def test_batches_of_any_width_and_single_images(data):
    single = Detections(*(column[0] for column in pack(FOUND[1:], width=5)))
    assert voc.average_precision([pack(FOUND[:1]), single], data, range(2)).mean == 0.375


def test_no_detections(data):
    assert voc.average_precision(pack([[], []], width=0), data, [0, 1]).mean == 0


@pytest.mark.parametrize(
    ("field", "factor", "message"),
    [
        ("boxes", 300, "in pixels"),
        ("boxes", np.array([1, 1, -1, 1]), "x2 < x1"),
        ("scores", np.nan, "NaN"),
        ("labels", 0, r"labels 1\.\.3"),
        ("counts", 9, "counts must lie"),
        ("boxes", np.ones((1, 1, 1, 1)), "expected boxes"),
    ],
)
def test_bad_detections(data, field, factor, message):
    good = pack(FOUND)
    with pytest.raises(ValueError, match=message):
        voc.average_precision(good._replace(**{field: getattr(good, field) * factor}), data, [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indices": [0]}, "1 indices for 2 images"),
        ({"indices": [0, 1], "method": "coco"}, "method must be"),
        ({"indices": [0, 1], "iou_threshold": 50}, "iou_threshold must be"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ValueError, match=message):
        voc.average_precision(pack(FOUND), data, **options)
