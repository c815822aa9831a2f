import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpubox
from gpubox import AnnotationError, Dataset, Detections
from tests.coco.files import annotation, document, save
from tests.support.processes import ROOT, run
from tests.voc.files import obj, write, xml

DOG = [0.1, 0.4, 0.5, 0.8]
ONE_DOG = {
    "voc": ("Annotations/a.xml", xml(obj())),
    "coco": ("annotations.json", document(annotation())),
    "yolo": ("labels/a.txt", "0 0.3 0.6 0.4 0.4"),
}


@pytest.mark.parametrize("kind", ONE_DOG)
def test_the_format_is_recognised_among_other_files(tmp_path, kind):
    name, content = ONE_DOG[kind]
    write(tmp_path / "README.txt", "1 dog, 2 cats")
    write(tmp_path / "project.xml", "<project/>")
    save(tmp_path / "notes.json", {"categories": [], "info": {}})
    for path in save(tmp_path / name, content), tmp_path:
        assert_allclose(gpubox.load(path).batch([0])[0], [[DOG]])


def test_two_formats_are_both_named(tmp_path):
    with pytest.raises(AnnotationError, match="no VOC"):
        gpubox.load(tmp_path)
    for kind in ("voc", "yolo"):
        save(tmp_path / ONE_DOG[kind][0], ONE_DOG[kind][1])
    with pytest.raises(AnnotationError, match=r"VOC \(.*a\.xml'\) or YOLO \(.*a\.txt'\).*format="):
        gpubox.load(tmp_path)
    assert gpubox.load(tmp_path, format="voc").class_names == ["dog"]
    with pytest.raises(ValueError, match="origin is for VOC"):
        gpubox.load(tmp_path, format="yolo", origin=1)
    with pytest.raises(ValueError, match="leave '__background__' out"):
        gpubox.load(tmp_path, ["__background__", "dog"], format="voc")


def test_parsers_are_loaded_only_for_their_format(tmp_path):
    script = (
        "import sys, gpubox\n"
        "new = lambda: {'xmltodict', 'msgspec', 'yaml', 'PIL', 'gpubox.data'} & set(sys.modules)\n"
        "assert not new()\n"
        "gpubox.load('examples/sample')\n"
        "assert new() == {'xmltodict', 'gpubox.data'}, new()"
    )
    run(sys.executable, "-c", script, cwd=ROOT)


@pytest.fixture
def data():
    boxes = [[[10, 20, 50, 40], [90, 0, 120, 50]], [], np.array([[0, 0, 25, 100]])]
    return Dataset.from_arrays(boxes, [[2, 1], [], [1]], [(50, 100), (9, 9), (100, 50)], ["a", "b"])


def test_from_arrays(data):
    boxes, labels = data.batch(range(3))
    assert labels.tolist() == [[2, 1], [0, 0], [1, 0]]
    assert_allclose(data.all_boxes(), [DOG, [0.9, 0, 1, 1], [0, 0, 0.5, 1]])
    assert data.report.clipped[0][:2] == ("image 0", 2)
    assert data.objects([2, 0]).boxes.tolist()[::2] == [[0, 0, 25, 100], [90, 0, 120, 50]]
    padded = Dataset.from_arrays(boxes * 640, labels, (640, 640, 3), {"b": 2, "a": 1})
    assert_allclose(padded.batch(range(3))[0], boxes, rtol=1e-6)


@pytest.mark.parametrize(
    ("boxes", "labels", "shapes", "message"),
    [
        ([[[9, 9, 5, 20]]], [[1]], (50, 100), "image 0, row 0.*not xyxy"),
        ([[], [[1, 1, np.nan, 5]]], [[], [1]], (50, 100), "image 1, row 0.*not finite"),
        ([[[1, 1, 5, 5]]], [[0]], (50, 100), r"labels are 1\.\.1"),
        ([[[1, 1, 5, 5]]], [[1, 1]], (50, 100), "expected boxes"),
        ([[[1, 1, 5, 5]]], [], (50, 100), "for each image"),
        ([[DOG]], [[1]], (50, 100), "look normalized"),
        ([[[1, 1, 5, 5]]], [[1]], (0, 100), "above 0"),
        ([[[1, 1, 5, 5]]], [[1]], (3, 50, 100), "channels-first"),
    ],
)
def test_bad_arrays(boxes, labels, shapes, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_arrays(boxes, labels, shapes, ["a"])


def test_letterboxed_there_and_back(data):
    boxes, labels = data.batch(range(3), letterbox=(64, 64))
    assert_allclose(boxes[:, 0], [[0.1, 0.45, 0.5, 0.65], [0] * 4, [0.25, 0, 0.5, 1]], atol=1e-7)
    boxes[2, 0, 0] = 0.1  # into the padding
    found = Detections(boxes, np.ones((3, 2), "f"), labels, (labels > 0).sum(axis=1))
    pixels = data.to_pixels(found, range(3), letterbox=(64, 64)).boxes
    assert pixels[:, 0].tolist() == [[10, 20, 50, 40], [0] * 4, [0, 0, 25, 100]]
    single = Detections(*(column[2] for column in found))
    assert data.to_pixels(single, [2]).boxes.tolist() == [[5, 0, 25, 100], [0] * 4]
    assert (
        gpubox.voc.average_precision(found, data, range(3), letterbox=(64, 64)).per_class["b"] == 1
    )
