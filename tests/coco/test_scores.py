import json
import sys

import numpy as np
import pytest

from gpubox import Dataset, Detections, coco, voc
from tests.coco.files import annotation, document, image, save
from tests.voc.files import hard, obj, write_root, xml


def detected(*boxes, label=2):
    count = len(boxes)
    scores = np.linspace(1, 0.5, count, dtype="f")
    return Detections(
        np.float32(boxes).reshape(-1, 4), scores, np.full(count, label), np.array(count)
    )


@pytest.fixture
def data(tmp_path):
    crowd = annotation(bbox=(60, 0, 40, 50), iscrowd=1)
    return coco.load(save(tmp_path / "a.json", document(annotation(), crowd)))


def test_results_have_the_original_pixels_and_ids(data):
    expected = [{"image_id": 7, "category_id": 18, "bbox": [10, 20, 40.37, 20], "score": 1}]
    stretched = coco.results(detected([0.1, 0.4, 0.5037, 0.8]), data, [0])
    letterboxed = coco.results(detected([0.1, 0.45, 0.5037, 0.65]), data, [0], letterbox=(64, 64))
    assert json.loads(json.dumps(stretched)) == letterboxed == expected


def test_results_refuse_what_has_no_id_of_its_own(tmp_path):
    for split in ("train", "val"):
        save(tmp_path / f"{split}.json", document(annotation(), images=[image(name=split)]))
    data, found = coco.load(tmp_path, ["dog", "cow"]), detected([0, 0, 1, 1])
    with pytest.raises(ValueError, match="share an id"):
        coco.results([found, found], data, [0, 1])
    with pytest.raises(ValueError, match="no category for 'cow'"):
        coco.results(found, data, [0])


def test_a_detection_in_a_crowd_is_no_error(data, capfd):
    pytest.importorskip("hotcoco")
    hit, in_crowd, miss = [0.1, 0.4, 0.5, 0.8], [0.7, 0.1, 0.8, 0.3], [0, 0, 0.1, 0.1]
    figures = coco.evaluate(detected(in_crowd, hit), data, [0])
    assert (figures.ap, figures.ap_small, figures.ap_large) == pytest.approx((1, 1, -1))
    assert coco.evaluate(detected(miss, hit), data, [0]).ap50 == pytest.approx(0.5)
    assert coco.evaluate(detected(), data, [0]).ap == 0
    assert capfd.readouterr() == ("", "")


def test_a_difficult_box_counts_neither_way(tmp_path):
    pytest.importorskip("hotcoco")
    data = voc.load(write_root(tmp_path, a=xml(obj(), hard(box=(61, 1, 101, 51)))), ["cat", "dog"])
    hit, difficult, inside = [0.1, 0.4, 0.5, 0.8], [0.6, 0, 1, 1], [0.7, 0.1, 0.8, 0.3]
    scores = [coco.evaluate(detected(*b, hit), data, [0]).ap for b in ([], [difficult], [inside])]
    assert scores == pytest.approx([1, 1, 0.5])


@pytest.mark.filterwarnings("error")
def test_more_objects_than_the_cap():
    pytest.importorskip("hotcoco")
    boxes = np.add.outer(np.arange(300) * 10, [0, 0, 8, 8])

    def perfect(labels, **options):
        data = Dataset.from_arrays([boxes], [labels], (3000, 3000), ["a", "b", "c"])
        found = detected(*boxes / 3000)._replace(labels=labels)
        return coco.evaluate(found, data, [0], **options)

    with pytest.warns(UserWarning, match="300 boxes of one class.*max_detections=300"):
        assert perfect(np.full(300, 2)).ap == pytest.approx(34 / 101)
    figures = perfect(np.full(300, 2), max_detections=300)
    assert (figures.ap, figures.ar10, figures.ar100) == pytest.approx((1, 1 / 30, 1))
    assert perfect(np.arange(300) % 3 + 1).ap == pytest.approx(1)
    with pytest.raises(ValueError, match="max_detections must be at least 1"):
        perfect(np.full(300, 2), max_detections=0)


def test_without_the_extra(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "hotcoco", None)
    with pytest.raises(ImportError, match="'coco' extra"):
        coco.evaluate(detected(), data, [0])
