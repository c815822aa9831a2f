import math
import random
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest

from gpubox import Dataset, Detections, voc
from tests.data import devkit
from tests.voc.files import hard, obj, write_root, xml

CLASSES = ["cat", "dog", "cow"]
SIDE = 11  # a coarse grid, for many ties, on which float32 rounds every coordinate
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


def oracle(truth, found, label, threshold, method):
    own = [[(box, flag) for k, box, flag in objects if k == label] for objects in truth]
    ranked = [(s, i, box) for i, rows in enumerate(found) for k, box, s in rows if k == label]
    return devkit.average_precision(own, ranked, threshold, method)


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_the_oracle(tmp_path, seed):
    rng = random.Random(seed)

    def rows(most, values):
        corners = lambda: (*rng.choices(range(3), k=2), *rng.choices(range(2, 8), k=2))  # noqa: E731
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


@pytest.mark.parametrize("letterbox", [None, (300, 300), (384, 640)])
def test_an_overlap_of_exactly_a_half_is_a_hit(letterbox):
    rng = np.random.default_rng(0)
    shapes = rng.integers(500, 4000, (500, 2))
    corners, halves = rng.integers(0, 100, (500, 1, 2)), rng.integers(2, 90, (500, 1, 2))
    labels, images = np.ones((500, 1), int), range(500)
    truth, found = (
        Dataset.from_arrays(np.dstack([corners, corners + sides - 1]), labels, shapes, ["a"])
        for sides in (halves * 2, halves * (1, 2))
    )
    boxes, _ = found.batch(images, letterbox=letterbox)
    detections = Detections(boxes, np.ones((500, 1)), labels, labels[:, 0])
    assert voc.average_precision(detections, truth, images, letterbox=letterbox).mean == 1


@pytest.mark.filterwarnings("ignore::gpubox.AnnotationWarning")
@pytest.mark.parametrize("method", ["all-point", "11-point"])
def test_real_faces_score_as_in_the_kit(real_data, method):
    """Tiny boxes, of which some cross the border and one has no area."""
    folder, rng = real_data / "widerface/Annotations", np.random.default_rng(0)
    data = voc.load(folder, ["face"])
    indices = [*range(0, len(data), 6), data.ids.index(data.report.dropped[0].file[:-4])]
    truth, found, batches = [], [], []
    for place, index in enumerate(indices):
        objects = ElementTree.parse(folder / f"{data.ids[index]}.xml").findall("object")
        tags = ("xmin", "ymin", "xmax", "ymax")
        boxes = [[int(o.findtext(f"bndbox/{tag}")) for tag in tags] for o in objects]
        flags = [o.findtext("difficult") == "1" for o in objects]
        truth.append(list(zip(boxes, flags, strict=True)))
        moved = np.reshape(boxes, (-1, 4)) + np.tile(rng.integers(-3, 4, (len(boxes), 2)), 2)
        scores = rng.random(len(boxes))
        found += zip(scores, [place] * len(boxes), moved.tolist(), strict=True)
        unit = np.float32((moved - 1) / np.tile(data.image_shapes[index, ::-1], 2))
        batches.append(Detections(unit, scores, np.ones(len(boxes), int), np.array(len(boxes))))
    ours = voc.average_precision(batches, data, indices, method=method).mean
    assert 0.1 < ours < 0.95
    assert ours == pytest.approx(devkit.average_precision(truth, found, 0.5, method), abs=1e-12)
