"""A picture is the file of its name whose path ends most like its annotation's."""

import pickle

import pytest

import gpubox
from gpubox import AnnotationError
from gpubox.data import _splits
from tests.coco.files import annotation, document, image, save
from tests.voc.files import obj, write, xml

pytestmark = pytest.mark.filterwarnings("ignore::gpubox.AnnotationWarning")

CONTENTS = {
    "xml": xml(obj(), filename="a.jpg"),
    "json": document(annotation()),
    "txt": "0 0.5 0.5 0.2 0.2",
}


def load(root, files, part="", **options):
    for file in files.split():
        save(root / file, CONTENTS.get(file.rpartition(".")[2], b""))
    return gpubox.load(root / part, **options)


@pytest.mark.parametrize(
    ("annotation", "picture", "others"),
    [
        ("Annotations/a.xml", "JPEGImages/a.jpg", "SegmentationClass/a.png drawn/a.jpg a.jpg"),
        ("Annotations/a.xml", "any/name/a.jpg", "masks/a.png"),
        ("annotations/xmls/a.xml", "images/a.jpg", "annotations/trimaps/a.png"),
        ("boxes/day1/a.xml", "photos/day1/a.png", "photos/day2/a.jpg photos/a.jpg"),
        ("seq1/gt/a.xml", "seq1/img/a.jpg", "seq2/img/a.jpg"),
        ("labels/train/a.txt", "images/train/A.PNG", "images/train2/a.png labels/train/a.png"),
        ("train/labels/a.txt", "train/frames/a.jpg", "valid/frames/a.jpg"),
        ("labels/a.jpg.txt", "images/a.jpg", "images/a.png"),
        ("annotations/custom_train.json", "train2017/a.jpg", "val2017/a.jpg train2017/a.png"),
        ("annotations/instances_val2017.json", "images/val2017/a.jpg", "images/val2014/a.jpg"),
        ("coco/train.json", "train/images/a.jpg", "train/labels/notes.md"),
        ("valid/_annotations.coco.json", "valid/a.jpg", "train/a.jpg"),
    ],
)
def test_the_longest_tail_wins(tmp_path, annotation, picture, others):
    assert load(tmp_path, f"{annotation} {picture} {others}").image_path(0) == tmp_path / picture


@pytest.mark.parametrize(
    ("annotation", "picture"),
    [
        ("Annotations/a.xml", "JPEGImages/a.jpg"),
        ("labels/train/a.txt", "images/train/a.jpg"),
        ("annotations/custom_train.json", "train2017/a.jpg"),
        ("annotations/all.json", "a.jpg"),
    ],
)
def test_from_a_part_of_the_dataset(tmp_path, annotation, picture):
    for part in annotation, annotation.rpartition("/")[0]:
        assert load(tmp_path, f"{annotation} {picture}", part).image_path(0) == tmp_path / picture


@pytest.mark.parametrize("files", ["a.xml one/a.jpg two/a.jpg", "a.txt a.jpg a.png"])
def test_two_equal_candidates_are_an_error(tmp_path, files):
    with pytest.raises(AnnotationError, match=r"could be any of \[.*a\.jpg', .*\].*images="):
        load(tmp_path, files).image_path(0)


def test_two_ways_to_one_file_are_not(tmp_path):
    (tmp_path / "images").symlink_to("JPEGImages")
    assert load(tmp_path, "Annotations/a.xml JPEGImages/a.jpg").image_path(0).name == "a.jpg"


@pytest.mark.parametrize(
    "files",
    [
        "labels/val/a.txt images/train/a.jpg",
        "day1/a.xml day1/b.jpg day2/a.jpg",
        "Annotations/a.xml JPEGImages/b.jpg SegmentationClass/a.png",
        "2007/Annotations/a.xml 2012/Annotations/a.xml 2012/JPEGImages/a.jpg",
        "annotations/instances_val.json train/a.jpg",
    ],
)
def test_a_namesake_does_not_stand_in_for_a_missing_picture(tmp_path, files):
    with pytest.raises(FileNotFoundError, match="no image 'a"):
        load(tmp_path, files).image_path(0)


def test_a_file_name_may_lead_out_of_the_dataset(tmp_path):
    picture = write(tmp_path / "store/a.gif", b"")
    write(tmp_path / "set/drawn/a.gif", b"")
    for name in str(picture), "../store/a.gif":
        save(tmp_path / "set/a.json", document(annotation(), images=[image(name=name)]))
        assert gpubox.load(tmp_path / "set").image_path(0) == picture


def test_the_index_is_not_pickled(tmp_path):
    data = load(tmp_path, "Annotations/a.xml JPEGImages/a.jpg JPEGImages/unrelated.jpg")
    assert data.image_path(0) == pickle.loads(stored := pickle.dumps(data)).image_path(0)
    assert b"unrelated" not in stored


def test_frames_of_one_name_cost_no_more_each_for_being_many(tmp_path, monkeypatch):
    calls, own_folders = [], _splits.own_folders
    monkeypatch.setattr(_splits, "own_folders", lambda file: calls.append(1) or own_folders(file))
    data = load(tmp_path, " ".join(f"labels/{k}/a.txt images/{k}/a.jpg" for k in range(200)))
    for index, own in enumerate(data.ids):
        assert data.image_path(index) == tmp_path / f"{own.replace('labels', 'images')}.jpg"
    assert len(calls) < 20 * len(data)
