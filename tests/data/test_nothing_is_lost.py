"""Every file that could hold annotations is read, or is in the report with its reason."""

import json
import os
from pathlib import Path

import pytest

import gpubox
from gpubox import AnnotationError, AnnotationWarning
from tests.coco.files import annotation, document, image, save
from tests.voc.files import obj, write, xml

pytestmark = pytest.mark.filterwarnings("error")

ROW = "0 0.3 0.6 0.4 0.4\n"
CLEAN = document(annotation())
ONE_BOX = {"labels/a.txt": ROW, "Annotations/a.xml": xml(obj()), "a.json": CLEAN}


def unread(root, **options):
    with pytest.warns(AnnotationWarning, match="left out unread"):
        data = gpubox.load(root, **options)
    return data, {finding.file: finding.detail for finding in data.report.unread}


@pytest.mark.parametrize("folder", ["", "labels", "ImageSets/labels"])
def test_labels_are_known_by_their_content(tmp_path, folder):
    names = ["LICENSE", "README", "classes", "labels", "license-plate", "notes (2)", "train"]
    for name in names:
        write(tmp_path / folder / f"{name}.txt", ROW)
    data = gpubox.load(tmp_path)
    assert (data.ids, data.box_count) == (names, len(names))


@pytest.mark.parametrize(
    "note", ["Exported on 3 May 2021, 10:15, by v1.2", "cat\ndog", "0\n1\n2", "x/1.jpg\nx/2.jpg"]
)
def test_and_so_are_notes_unless_they_have_a_picture(tmp_path, note):
    write(tmp_path / "labels/a.txt", ROW)
    write(tmp_path / "labels/0001.txt", note)
    assert gpubox.load(tmp_path).ids == ["a"]
    write(tmp_path / "images/0001.jpg", b"")
    with pytest.raises(AnnotationError, match=r"0001\.txt: line 1"):
        gpubox.load(tmp_path)


def test_stray_and_empty_text_files(tmp_path):
    for name, text in {"train/a.txt": ROW, "train/a.jpg": "", "train/val.txt": ""}.items():
        write(tmp_path / name, text)
    write(tmp_path / "log.txt", "loss 0.5 0.4 0.3 0.2")
    write(tmp_path / "README.txt", "Pets")
    data, reasons = unread(tmp_path)
    assert (data.ids, list(reasons)) == (["a"], ["log.txt", "train/val.txt"])


def test_another_programs_xml_does_not_hide_the_folders_below(tmp_path):
    write(tmp_path / "train/a.xml", xml(obj()))
    write(tmp_path / "project.xml", "<project/>")
    data, reasons = unread(tmp_path)
    assert (data.ids, list(reasons)) == (["a"], ["project.xml"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: write(path, ""),
        lambda path: write(path, b"\0" * 99),
        lambda path: write(path, "version https://git-lfs.github.com/spec/v1"),
        lambda path: write(path, json.dumps(CLEAN)[:40]),
        lambda path: save(path, document(annotation(), images=5)),
        lambda path: path.symlink_to("nowhere"),
        lambda path: path.symlink_to(path.name),
    ],
)
def test_an_unreadable_coco_split_is_a_bad_file(tmp_path, spoil):
    save(tmp_path / "instances_val.json", CLEAN)
    spoil(tmp_path / "instances_train.json")
    for split in None, "train":
        with pytest.raises(AnnotationError, match=r"instances_train\.json"):
            gpubox.load(tmp_path, split=split)
    with pytest.warns(AnnotationWarning, match="1 bad file"):
        assert len(gpubox.load(tmp_path, on_error="skip")) == 1
    assert len(gpubox.load(tmp_path, split="val")) == 1


def test_other_json_files(tmp_path):
    save(tmp_path / "stuff_train.json", CLEAN)
    save(tmp_path / "settings.json", {"rate": 0.1})
    save(tmp_path / "b.json", {"shapes": [{"points": [[1, 2], [3, 4]]}]})
    write(tmp_path / "log.json", "step 1")
    data, reasons = unread(tmp_path)
    assert (data.box_count, list(reasons)) == (1, ["b.json", "log.json"])
    assert "'shapes'" in reasons["b.json"]


@pytest.mark.parametrize(
    "lists",
    [
        {"annotations": [annotation(category_id=None)]},
        {"annotations": [annotation(bbox="1,2,3,4")]},
        {"annotations": [annotation(bbox=[[1, 2], [3, 4]], area="big")]},
        {"annotations": [{"image_id": "7"}]},
        {"images": [image(width="wide")]},
    ],
)
def test_one_bad_record_is_one_bad_image(tmp_path, lists):
    content = CLEAN | lists
    content["images"] = [*content["images"], image(8, "b.jpg")]
    content["annotations"] = [*content["annotations"], annotation(8)]
    with pytest.raises(AnnotationError, match=r"(?s)1 bad file.*(annotation|image) 1: "):
        gpubox.load(save(tmp_path / "a.json", content))
    with pytest.warns(AnnotationWarning, match="1 bad file"):
        data = gpubox.load(tmp_path, on_error="skip")
    assert (data.ids, data.box_count) == (["b"], 1)


@pytest.mark.parametrize("file", ONE_BOX)
@pytest.mark.parametrize("target", ["more", "nowhere"])
def test_a_link_that_loops_or_dangles(tmp_path, file, target):
    save(tmp_path / file, ONE_BOX[file])
    (tmp_path / "more").symlink_to(target)
    data, reasons = unread(tmp_path)
    assert (data.box_count, list(reasons)) == (1, ["more/"])


@pytest.mark.parametrize("name", ["labels/b.txt", "data.yaml", "classes.txt"])
def test_a_yolo_file_that_loops(tmp_path, name):
    write(tmp_path / "labels/a.txt", ROW)
    (tmp_path / name).symlink_to(Path(name).name)
    with pytest.raises(AnnotationError, match=rf"{name}.*symbolic links"):
        gpubox.load(tmp_path)


def test_every_folder_that_a_yaml_file_lists(tmp_path):
    write(tmp_path / "data.yaml", "names: [a]\ntrain: [images/x, gone]\nval: images/y\ntest: /")
    write(tmp_path / "labels/x/a.txt", ROW)
    (tmp_path / "images/y").mkdir(parents=True)
    reasons = unread(tmp_path)[1]
    assert list(reasons) == ["gone", "images/y", "/"]
    assert "does not exist" in reasons["gone"]
    assert "no labels" in reasons["images/y"]


def test_listed_folders_cost_no_more_each_for_being_many(tmp_path, monkeypatch):
    for k in range(200):
        write(tmp_path / f"labels/{k}/a{k}.txt", ROW)
    write(tmp_path / "data.yaml", f"names: [a]\ntrain: {[f'images/{k}' for k in range(200)]}")
    calls, joined = [], Path.__truediv__
    monkeypatch.setattr(Path, "__truediv__", lambda *parts: calls.append(1) or joined(*parts))
    assert len(gpubox.load(tmp_path)) == len(gpubox.load(tmp_path, split="train")) == 200
    assert len(calls) < 2 * 200 * 40


def test_splits_need_no_folder_in_common(tmp_path, monkeypatch):
    """As on two Windows drives."""
    for drive in "cd":
        write(tmp_path / f"{drive}/labels/a.txt", ROW)
        write(tmp_path / f"{drive}/images/a.jpg", b"")
    config = f"names: [a]\ntrain: {tmp_path}/c/images\nval: {tmp_path}/d/images"
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    data = gpubox.load(write(tmp_path / "cfg/data.yaml", config))
    assert data.ids == ["c/labels/a", "d/labels/a"]
    assert data.image_path(1) == tmp_path / "d/images/a.jpg"
    assert tmp_path not in listed


def test_a_filesystem_without_inode_numbers(tmp_path, monkeypatch):
    for split in "one", "two":
        write(tmp_path / split / f"{split}.xml", xml(obj()))
    stat = os.stat

    def without_inode(*args, **options):
        mode, _, *rest = stat(*args, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(os, "stat", without_inode)
    assert gpubox.load(tmp_path).ids == ["one", "two"]


def test_a_listed_frame_without_objects_where_no_picture_was_exported(tmp_path):
    write(tmp_path / "labels/train/a.txt", ROW)
    write(tmp_path / "train.txt", "data/images/train/a.jpg\ndata/images/train/b.jpg")
    data = gpubox.load(write(tmp_path / "data.yaml", "names: [a]\ntrain: train.txt"))
    assert (data.ids, data.box_count) == (["a", "b"], 1)


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ({"a.json": document(annotation(), categories={3: "cat", 18: "cat"})}, None),
        ({"a.json": document(annotation(), categories={3: "Cat", 18: "cat"})}, None),
        ({"a.json": document(annotation(), categories={0: "_background_", 18: "cat"})}, None),
        ({"a.txt": "1" + ROW[1:], "a.yaml": "names: [cat, CAT]"}, None),
        ({"a.txt": "2" + ROW[1:]}, None),
        ({"a.xml": xml(obj())}, {"cat": 1, "dog": 4}),
    ],
)
def test_a_datasets_own_class_names_work_as_classes(tmp_path, files, classes):
    for name, content in files.items():
        save(tmp_path / name, content)
    first = gpubox.load(tmp_path, classes)
    again = gpubox.load(tmp_path, first.class_names)
    assert (again.class_names, again.category_ids) == (first.class_names, first.category_ids)
    assert (
        again.batch([0])[1].tolist() == first.batch([0])[1].tolist() == [[len(first.class_names)]]
    )


@pytest.mark.parametrize("used", [3, 18])
def test_a_shared_name_stands_for_the_category_in_use(tmp_path, used):
    content = document(annotation(category_id=used), categories={3: "cat", 18: "cat"})
    assert gpubox.load(save(tmp_path / "a.json", content), ["cat"]).category_ids == [used]
