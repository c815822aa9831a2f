import json
import math
import pickle

import pytest
from numpy.testing import assert_allclose
from PIL import Image

import gpubox
from gpubox import AnnotationError, AnnotationWarning, coco
from gpubox.coco import _json
from tests.coco.files import annotation, document, image, save
from tests.voc.files import write

pytestmark = pytest.mark.filterwarnings("error")

DOG = [0.1, 0.4, 0.5, 0.8]
CLEAN = document(annotation())
TEXT = json.dumps(CLEAN)


@pytest.fixture
def load(tmp_path):
    return lambda content, *args, **k: coco.load(save(tmp_path / "a.json", content), *args, **k)


def test_labels_ids_and_crowds(load):
    content = document(
        annotation(9, 3),
        annotation(7, 18, (0, 0, 50, 50), iscrowd=1, area=7.5),
        annotation(7, 18),
        annotation(7, 3, (50, 0, 50, 25)),
        images=[image(7), image(8, "b.png"), image(9, "c.jpg")],
    )
    data = pickle.loads(pickle.dumps(load(content)))
    assert (data.class_names, data.category_ids) == (["cat", "dog"], [3, 18])
    assert (data.ids, data.original_ids) == (["a", "b", "c"], [7, 8, 9])
    boxes, labels = data.batch(range(3))
    assert labels.tolist() == [[2, 1], [0, 0], [1, 0]]
    assert_allclose(boxes[0], [DOG, [0.5, 0, 1, 0.5]])
    assert data.ignore_regions([0, 1]).tolist() == [[[0, 0, 0.5, 1]], [[0] * 4]]
    truth = data.objects([0])
    assert (truth.crowd.tolist(), truth.areas.tolist()) == ([1, 0, 0], [7.5, 800, 1250])
    assert not data.report


SAME_AS_CLEAN = {
    "quoted numbers": document(
        annotation(bbox=["10", "20.0", 40, "2e1"], iscrowd="0"), images=[image(width="100")]
    ),
    "string ids in annotations": document(annotation("7", "18")),
    "string ids in images": document(annotation(), images=[image("7")]),
    "float ids": document(annotation(7.0, 18.0)),
    "names as ids": document(annotation("x1"), images=[image("x1")]),
    "repeated category": {**CLEAN, "categories": CLEAN["categories"] * 2},
    "repeated image": document(annotation(), images=[image()] * 2),
    "id to name": document(annotation(), categories={"18": "dog", "3": "cat"}),
    "name to id": document(annotation(), categories={"dog": 18, "cat": 3}),
    "id to record": document(
        annotation(), categories={"18": {"name": "dog"}, "3": {"name": "cat"}}
    ),
    "box as object": document(annotation(bbox={"x": 10, "y": 20, "width": 40, "height": 20})),
    "box as object with more": document(
        annotation(bbox={"cx": 30, "cy": 30, "x": 10, "y": 20, "w": 40, "h": 20})
    ),
    "an unused background": document(
        annotation(), categories={"_background_": 0, "cat": 3, "dog": 18}
    ),
    "nulls": document(annotation(area=None, iscrowd=None, attributes=None), info=None),
    "false": document(annotation(iscrowd=False, attributes=[])),
    "quarter turn": document(annotation(bbox=(20, 10, 20, 40), attributes={"rotation": 90.0})),
    "a user's attribute": document(annotation(attributes={"rotation": "left"})),
    "NaN elsewhere": document(annotation(area=math.nan, score=-math.inf)),
    "no file name": document(annotation(), images=[image(name=None, coco_url="http://x/v/a.jpg")]),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "indented": json.dumps(CLEAN, indent=2).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("kind", SAME_AS_CLEAN)
def test_harmless_oddities_read_as_the_clean_file(load, kind):
    data = load(SAME_AS_CLEAN[kind])
    boxes, labels = data.batch([0])
    assert (data.ids, data.class_names, labels.tolist()) == (["a"], ["cat", "dog"], [[2]])
    assert_allclose(boxes, [[DOG]])


@pytest.mark.parametrize(
    "bbox", [None, [], {}, [5, 5, -1, 9], [5, None, 9, 9], [math.inf] * 2 + [-math.inf] * 2]
)
def test_a_box_that_is_none_is_dropped_and_located(load, bbox):
    names = [{"id": 18, "name": 'say "NaN", -Infinity]'}]
    with pytest.warns(AnnotationWarning, match="1 box dropped"):
        data = load(document(annotation(), annotation(bbox=bbox), categories=names))
    assert (data.box_count, data.class_names) == (1, [names[0]["name"]])
    assert data.report.dropped[0][:2] == ("a.jpg", 2)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"annotations": [annotation(category_id=5)]}, "category_id 5 is not among"),
        ({"annotations": [annotation(bbox=[1, 2, 3, 4, 45])]}, "bbox .* is not x, y"),
        ({"annotations": [annotation(bbox={"cx": 1})]}, "bbox .* is not x, y"),
        ({"annotations": [annotation(bbox=[0.1, 0.1, 0.5, 0.5])]}, "look normalized"),
        ({"images": [image(), image(name="z.jpg")]}, "id 7 is also that of 'z.jpg'"),
        ({"images": [image(width=-1)]}, "size is missing"),
    ],
)
def test_a_bad_image_is_named_or_skipped(load, fault, cause):
    content = {**CLEAN, **fault}
    content["images"] = [*content["images"], image(8, "b.jpg")]
    content["annotations"] = [*content["annotations"], annotation(8)]
    with pytest.raises(AnnotationError, match=rf"a\.jpg: .*{cause}"):
        load(content)
    with pytest.warns(AnnotationWarning, match="1 bad file"):
        data = load(content, on_error="skip")
    assert (data.original_ids, data.batch([0])[1].tolist()) == ([8], [[2]])


REFUSED = {
    "the file is empty": " ",
    "truncated": TEXT[:-9],
    "is a list, such as of results": [annotation(score=0.5)],
    "missing required field `images`": {"annotations": []},
    r"got `str` - at `\$\.annotations\[0\]\.bbox`": document(annotation(bbox="1,2,3,4")),
    "nested deeper": '{"info":' + "[" * 100_000,
    "cannot decode.*encoding=": TEXT.encode("utf-16"),
    "category 3 is both 'cat' and 'cow'": document(
        categories=[{"id": 3, "name": "cat"}, {"id": 3, "name": "cow"}]
    ),
    "image_id 6 is not among the images": document(annotation(), annotation(6)),
    "look like xyxy": document(*[annotation(bbox=(60, 20, 90, 40))] * 3),
    "has a bbox": document(annotation(bbox=None)),
    "no images": document(images=[]),
    r"'__background__' is no object.*classes=\['dog'\]": document(
        annotation(category_id=0), categories={"__background__": 0, "dog": 18}
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(load, cause):
    with pytest.raises(AnnotationError, match=cause):
        load(REFUSED[cause])


def test_one_category_an_ignore_flag_and_a_negative_size(load):
    annotations = annotation(), annotation(ignore=1), annotation(bbox=(60, 40, -40, -30))
    with pytest.warns(AnnotationWarning, match="1 box dropped"):
        data = load(document(*annotations, categories={"id": 18, "name": "dog", "skeleton": []}))
    assert (data.class_names, data.box_count) == (["dog"], 1)
    assert_allclose(data.ignore_regions([0]), [[DOG]])
    assert "width -40, height -30" in data.report.dropped[0].detail


def test_size_limit_and_encoding(load, monkeypatch):
    assert load(TEXT.replace("dog", "犬").encode("gbk"), encoding="gbk").class_names[1] == "犬"
    monkeypatch.setattr(_json, "MAX_BYTES", 10)
    with pytest.raises(AnnotationError, match="larger than the limit"):
        load(CLEAN)


def test_classes_choose_by_name_and_keep_the_ids(load):
    with pytest.warns(AnnotationWarning, match="1 object skipped.*cat"):
        data = load(document(annotation(), annotation(category_id=3)), ["cow", "Dog"])
    assert (data.batch([0])[1].tolist(), data.category_ids) == ([[2]], [None, 18])


def test_two_categories_of_one_name_and_none_at_all(load):
    cranes = [{"id": 3, "name": "crane"}, {"id": 18, "name": "crane"}]
    assert load(document(annotation(), categories=cranes)).class_names == [
        "crane (3)",
        "crane (18)",
    ]
    for categories in [], [{"id": 18, "name": None}]:
        with pytest.warns(AnnotationWarning, match="1 class without a name"):
            assert load(document(annotation(), categories=categories)).class_names == ["18"]


def test_the_official_layout(tmp_path):
    for split, own_id in (("train2017", 1), ("val2017", 2)):
        content = document(annotation(own_id), images=[image(own_id, f"{own_id}.jpg")])
        for task in ("instances", "person_keypoints", "captions"):
            save(tmp_path / f"annotations/{task}_{split}.json", content)
        write(tmp_path / f"{split}/{own_id}.jpg", b"")
    save(tmp_path / "results.json", [annotation(score=1)])
    save(tmp_path / "annotations/image_info_test2017.json", {"images": [image()], "categories": []})
    with pytest.warns(AnnotationWarning, match="6 files left out"):
        data = coco.load(tmp_path)
    assert data.original_ids == [1, 2]
    reasons = {finding.file: finding.detail for finding in data.report.unread}
    assert "instances_val2017.json" in reasons["annotations/person_keypoints_val2017.json"]
    assert "such as of results" in reasons["results.json"]
    assert not coco.load(tmp_path, split="instances_val2017").report
    for split in ("val", "valid", "val2017"):
        with pytest.warns(AnnotationWarning, match="2 files left out"):
            assert coco.load(tmp_path, split=split).image_path(0) == tmp_path / "val2017/2.jpg"
    with pytest.raises(FileNotFoundError, match=r"\['test2017', 'train2017', 'val2017'\]"):
        coco.load(tmp_path, split="other")
    save(tmp_path / "annotations/instances_val2014.json", CLEAN)
    with pytest.raises(AnnotationError, match=r"val2014.json', .*val2017.json'.*split="):
        coco.load(tmp_path, split="val")


def test_split_folders_whose_ids_overlap(tmp_path):
    for split, category in (("train", 18), ("valid", 3)):
        content = document(annotation(category_id=category), images=[image(name=f"{split}.jpg")])
        save(tmp_path / split / "_annotations.coco.json", content)
        write(tmp_path / split / f"{split}.jpg", b"")
    data = coco.load(tmp_path)
    assert data.batch([0, 1])[1].tolist() == [[2], [1]]
    assert data.image_path(1) == tmp_path / "valid/valid.jpg"


@pytest.mark.parametrize("pattern", ["annotations/instances_{}2017.json", "{}/_annotations.json"])
@pytest.mark.parametrize("loader", [coco.load, gpubox.load])
def test_a_label_means_the_same_in_every_split(tmp_path, pattern, loader):
    only_dogs = document(annotation(), categories=[{"id": 18, "name": "dog"}])
    save(tmp_path / pattern.format("train"), CLEAN)
    save(tmp_path / pattern.format("val"), only_dogs)
    save(tmp_path / pattern.format("test"), "{")
    for split in "train", "val":
        data = loader(tmp_path, split=split)
        assert (data.class_names, data.batch([0])[1].tolist()) == (["cat", "dog"], [[2]])


@pytest.mark.parametrize("order", ["cia", "iac", "ica"])
def test_the_categories_of_another_split_may_stand_anywhere(tmp_path, order):
    decoy = {"categories": [{"id": 1, "name": "decoy"}]}
    notes = {"note": "x" * 100_000, **decoy}
    lists = {
        "c": {"categories": CLEAN["categories"]},
        "i": {"images": [image(**notes)]},
        "a": {"annotations": [annotation(**notes)]},
    }
    save(tmp_path / "train.json", lists[order[0]] | lists[order[1]] | lists[order[2]])
    save(tmp_path / "val.json", document(annotation(), categories=[{"id": 18, "name": "dog"}]))
    assert gpubox.load(tmp_path, split="val").class_names == ["cat", "dog"]


def test_splits_that_number_their_categories_differently(tmp_path):
    save(tmp_path / "train.json", CLEAN)
    dogs = [{"id": 3, "name": "dog"}]
    save(tmp_path / "val.json", document(annotation(category_id=3), categories=dogs))
    with pytest.raises(AnnotationError, match=r"(?s)both 'dog' and 'cat'.*classes"):
        coco.load(tmp_path, split="val")
    assert coco.load(tmp_path, ["cat", "dog"], split="val").batch([0])[1].tolist() == [[2]]


def test_pictures_elsewhere_and_in_subfolders(load, tmp_path):
    content = document(annotation(), images=[image(name="day\\a.png", width=None)])
    with pytest.raises(AnnotationError, match="images="):
        load(content)
    (tmp_path / "store/day").mkdir(parents=True)
    Image.new("L", (100, 50)).save(tmp_path / "store/day/a.png")
    data = load(content, images=tmp_path / "store")
    assert data.ids == ["a"]
    assert_allclose(data.batch([0])[0], [[DOG]])
